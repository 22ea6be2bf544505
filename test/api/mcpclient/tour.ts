// Uses a server with the official MCP client, as a host that has roots, sampling and elicitation would.
// It lists all that the server has, makes the requests in STEPS, and prints one line of JSON for each.
//
//   tour.js STEPS COMMAND ARG...

import { pathToFileURL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import {
  CreateMessageRequestSchema,
  ElicitRequestSchema,
  ListRootsRequestSchema,
  ResultSchema,
} from "@modelcontextprotocol/sdk/types.js";

// A step calls a tool, or makes any other request.
type Step =
  | { tool: string; arguments?: Record<string, unknown>; asTask?: boolean }
  | { method: string; params: Record<string, unknown> };

const [steps, command, ...args] = process.argv.slice(2);

function print(step: string, seen: unknown): void {
  console.log(JSON.stringify({ step, seen }));
}

const client = new Client(
  { name: "writeproof-test", version: "1" },
  { capabilities: { roots: {}, sampling: {}, elicitation: {} } },
);
client.setRequestHandler(ListRootsRequestSchema, () => ({ roots: [{ uri: pathToFileURL(process.cwd()).href }] }));
client.setRequestHandler(CreateMessageRequestSchema, (request) => {
  print(request.method, request.params);
  return { role: "assistant", model: "test", content: { type: "text", text: "Hello" } };
});
client.setRequestHandler(ElicitRequestSchema, (request) => {
  print(request.method, request.params);
  return { action: "accept", content: { name: "Ada" } };
});

async function take(step: Step): Promise<unknown> {
  if ("method" in step) {
    return client.request(step, ResultSchema);
  }
  const call = { name: step.tool, arguments: step.arguments };
  if (!step.asTask) {
    return client.callTool(call);
  }
  let last: unknown;
  for await (const message of client.experimental.tasks.callToolStream(call, undefined, { task: {} })) {
    last = message.type === "result" ? message.result : message;
  }
  return last;
}

await client.connect(new StdioClientTransport({ command, args, env: process.env as Record<string, string> }));
const capabilities = client.getServerCapabilities();
print("initialize", { server: client.getServerVersion(), capabilities, instructions: client.getInstructions() });
await client.ping(); // some servers add tools once the session has begun

// Having listed the tools, the client holds each result against its tool's output schema.
print("tools/list", await client.listTools());
if (capabilities?.resources) {
  print("resources/list", await client.listResources());
  print("resources/templates/list", await client.listResourceTemplates());
}
if (capabilities?.prompts) {
  print("prompts/list", await client.listPrompts());
}
for (const step of JSON.parse(steps) as Step[]) {
  print("method" in step ? step.method : step.tool, await take(step));
}
await client.close();
