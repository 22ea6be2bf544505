// Node loads this before the guide's program for the AI SDK. Every model then writes one file, and repeats what the tool said.
import { customProvider } from "ai";
import { MockLanguageModelV3 } from "ai/test";

const input = JSON.stringify({ path: process.env.FILE, content: "Buy milk." });

const model = new MockLanguageModelV3({
  doGenerate: async ({ prompt }) => {
    const answer = prompt.find((message) => message.role === "tool");
    const part = answer
      ? { type: "text", text: JSON.stringify(answer.content) }
      : { type: "tool-call", toolCallId: "1", toolName: "write_file", input };
    return {
      content: [part],
      finishReason: { unified: answer ? "stop" : "tool-calls" },
      usage: { inputTokens: {}, outputTokens: {} },
      warnings: [],
    };
  },
});

globalThis.AI_SDK_DEFAULT_PROVIDER = customProvider({ fallbackProvider: { specificationVersion: "v3", languageModel: () => model } });
