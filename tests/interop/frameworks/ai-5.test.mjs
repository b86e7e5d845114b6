import { testOlderSdk } from "./ai-older.mjs";

// This version's own fake model needs a test runner that is not installed.
await testOlderSdk("ai-5", (answer) => ({
  specificationVersion: "v2",
  provider: "test",
  modelId: "scripted",
  supportedUrls: {},
  async doGenerate({ prompt }) {
    const content = answer(prompt);
    return {
      content,
      finishReason: content.length > 0 ? "tool-calls" : "stop",
      usage: {},
      warnings: [],
    };
  },
}));
