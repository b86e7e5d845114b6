import { MockLanguageModelV3 } from "ai-6/test";
import { testOlderSdk } from "./ai-older.mjs";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

await testOlderSdk("ai-6", (answer) => {
  async function doGenerate({ prompt }) {
    const content = answer(prompt);
    return {
      content,
      finishReason: { unified: content.length > 0 ? "tool-calls" : "stop" },
      usage,
      warnings: [],
    };
  }
  return new MockLanguageModelV3({ doGenerate });
});
