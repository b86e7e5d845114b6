// Runs the adapters' contract on an earlier major version of the AI SDK, installed under an alias.
import { registerHooks } from "node:module";
import { z } from "zod";
import { testContract } from "./contract.mjs";

/** Call it once in a process: from then on `ai` is `alias`, for the adapter too. */
export async function testOlderSdk(alias, createModel) {
  registerHooks({
    resolve: (specifier, context, next) =>
      next(specifier === "ai" ? alias : specifier, context),
  });
  const { generateText, stepCountIs, tool } = await import("ai");
  const inputSchema = z.object({ amount: z.number() });

  async function converse(tools, calls, abortSignal) {
    let [turn, lastPrompt] = [0];
    const model = createModel((prompt) => {
      lastPrompt = prompt;
      const [toolName, input] = calls[turn++] ?? [];
      return toolName
        ? [
            {
              type: "tool-call",
              toolCallId: `call-${turn}`,
              toolName,
              input: JSON.stringify(input),
            },
          ]
        : [];
    });
    await generateText({
      model,
      tools,
      prompt: "go",
      stopWhen: stepCountIs(9),
      abortSignal,
    });
    const results = lastPrompt
      .filter(({ role }) => role === "tool")
      .flatMap(({ content }) => content);
    return results.map(({ output: { value } }) =>
      typeof value === "string" ? value : JSON.stringify(value),
    );
  }

  testContract(alias, {
    adapter: await import("governed-tools/ai"),
    define: (_name, run) =>
      tool({
        inputSchema,
        execute: async (input, { abortSignal }) => run(input, abortSignal),
      }),
    converse,
  });
}
