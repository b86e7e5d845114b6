// The AI SDK's fake model, which Mastra takes too.
import { simulateReadableStream } from "ai";
import { MockLanguageModelV3 } from "ai/test";

const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };

/** Makes the calls, one a turn, and then says that it is done. */
export function modelThatCalls(calls, Model = MockLanguageModelV3) {
  let turn = 0;
  const next = () => {
    const [toolName, input] = calls[turn++] ?? [];
    const call = {
      type: "tool-call",
      toolCallId: `call-${turn}`,
      toolName,
      input: JSON.stringify(input),
    };
    const content = toolName ? [call] : [];
    return {
      content,
      finishReason: { unified: toolName ? "tool-calls" : "stop" },
      usage,
      warnings: [],
    };
  };
  const doStream = async () => {
    const { content, finishReason } = next();
    return {
      stream: simulateReadableStream({
        chunks: [...content, { type: "finish", finishReason, usage }],
      }),
    };
  };
  return new Model({ doGenerate: async () => next(), doStream });
}

/** The tool results in the model's last prompt, as text. */
export function readBy(model) {
  const { prompt } = [...model.doGenerateCalls, ...model.doStreamCalls].at(-1);
  const results = prompt
    .filter(({ role }) => role === "tool")
    .flatMap(({ content }) => content);
  return results.map(({ output: { value } }) =>
    typeof value === "string" ? value : JSON.stringify(value),
  );
}
