import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { isGeneratorFunction } from "node:util/types";
import { answer, stubServer } from "../support/stub-server.mjs";

const outcomes = ({ records }) => records.map(({ checkId, ...outcome }) => outcome);

async function* counting({ upTo = 2, result, failure }) {
  for (let count = 1; count <= upTo; count++) yield count;
  if (failure) throw new Error(failure);
  return result;
}

describe("The record is true: generators", () => {
  test("an async generator function stays one, and nothing is recorded until it ends", async () => {
    const server = stubServer();
    const tool = server.tool(counting);
    assert.ok(isGeneratorFunction(tool));
    const stream = tool({ upTo: 1, result: "done" });
    assert.deepEqual(await stream.next(), { done: false, value: 1 });
    assert.deepEqual(server.routesSeen(), ["check"]);
    assert.deepEqual(await stream.next(), { done: true, value: "done" });
    await stream.return();
    assert.deepEqual(outcomes(server), [{ output: "done" }]);
  });

  test("a denied one yields nothing and never starts", async () => {
    const server = stubServer({ faults: { check: answer('{"allowed":false,"code":"no","reason":"no"}') } });
    const tool = server.tool(async function* () {
      yield assert.fail("started");
    });
    await assert.rejects(tool({}).next(), { name: "GovernanceDeniedError" });
  });

  test("one that is never read is never checked", async () => {
    const server = stubServer();
    await server.tool(counting)({}).return();
    assert.deepEqual(server.requests, []);
  });

  const makers = {
    "an async generator function": counting,
    "a function that returns an async generator": (input) => counting(input),
  };
  for (const [kind, fn] of Object.entries(makers)) {
    test(`${kind} records its last yield, its error or its early end`, async () => {
      const server = stubServer();
      const tool = server.tool(fn);
      assert.deepEqual(await Array.fromAsync(await tool({})), [1, 2]);
      await assert.rejects(Array.fromAsync(await tool({ failure: "midway" })), { message: "midway" });
      for await (const count of await tool({ upTo: 9 })) if (count === 3) break;
      assert.deepEqual(outcomes(server), [
        { output: 2 },
        { error: { message: "midway" } },
        { output: { stoppedEarly: true, last: 3 } },
      ]);
    });
  }

  test("a returned generator that is closed unread still gets its outcome", async () => {
    const server = stubServer();
    await (await server.tool((input) => counting(input))({})).return();
    assert.deepEqual(outcomes(server), [{ output: { stoppedEarly: true } }]);
  });

  test("values and errors sent in reach the generator, and its cleanup runs before the record", async () => {
    const [server, seen] = [stubServer(), []];
    const tool = server.tool(async function* (_, extra) {
      try {
        seen.push(extra, yield "first");
        yield "second";
      } finally {
        seen.push(server.records.length);
      }
    });
    const stream = tool({}, "extra");
    await stream.next();
    await stream.next("reply");
    await assert.rejects(stream.throw(new Error("stop")), { message: "stop" });
    assert.deepEqual([seen, outcomes(server)], [["extra", "reply", 0], [{ error: { message: "stop" } }]]);
  });

  test("a synchronous generator is followed too", async () => {
    const server = stubServer();
    const tool = server.tool(function* () {
      yield* [1, 2];
    });
    assert.deepEqual([...(await tool({}))], [1, 2]);
    await server.client.flush();
    assert.deepEqual(outcomes(server), [{ output: 2 }]);
  });

  test("recordOutput also covers the last yield of an early end", async () => {
    const server = stubServer();
    for await (const _ of server.tool(counting, { recordOutput: (count) => `#${count}` })({})) break;
    assert.deepEqual(outcomes(server), [{ output: { stoppedEarly: true, last: "#1" } }]);
  });
});
