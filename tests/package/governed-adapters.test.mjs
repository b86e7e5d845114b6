// `govern` is what every framework adapter is built on.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { govern } from "../../pkg/internal.js";
import { stubServer } from "../support/stub-server.mjs";

const context = { sessionId: "s1", agentName: "bot", skillRef: "act@1" };

describe("govern", () => {
  test("What was checked is what runs: a string or a list is checked under `input`", async () => {
    const server = stubServer();
    const tool = govern(server.client, context, (input) => input);
    const inputs = ["rm -rf", [1, 2], null, 7];
    for (const input of inputs) assert.deepEqual(await tool(input), input);
    assert.deepEqual(
      server.checks.map(({ input }) => input),
      inputs.map((input) => ({ input })),
    );
    await assert.rejects(tool(new Map()), { code: "invalid_input" });
  });

  test("classify changes the record, and not what the caller gets", async () => {
    const server = stubServer();
    const classify = ({ ok, value }) =>
      ok ? value.isError && { error: value.text } : { output: "interrupted" };
    const options = { classify, recordOutput: (output) => [output] };
    const [failed, interrupt] = [
      { isError: true, text: "no such file" },
      new Error("interrupt"),
    ];
    assert.equal(
      await govern(server.client, context, () => failed, options)({}),
      failed,
    );
    await assert.rejects(
      govern(server.client, context, () => assert.fail(interrupt), options)({}),
      interrupt,
    );
    await govern(server.client, context, () => "fine", options)({});
    assert.deepEqual(server.records, [
      { checkId: "check-1", error: { message: "no such file" } },
      { checkId: "check-2", output: ["interrupted"] },
      { checkId: "check-3", output: ["fine"] },
    ]);
  });
});
