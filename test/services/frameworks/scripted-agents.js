// Node loads this before the guide's program for the Agents SDK. Every model then writes one file, and repeats what the tool said.
import { setDefaultModelProvider, setTracingDisabled } from "@openai/agents";
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents/testing";

const model = new ScriptedModel([
  [functionCall("write_file", { path: process.env.FILE, content: "Buy milk." }, { callId: "1" })],
  modelResponder(({ request }) => [assistantMessage(JSON.stringify(request.input.at(-1)))]),
]);

setDefaultModelProvider({ getModel: () => model });
setTracingDisabled(true);
