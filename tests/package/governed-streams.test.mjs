import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { isGeneratorFunction } from "node:util/types";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { answer, settled, stubServer } from "../support/stub-server.mjs";

const outcomes = ({ records }) =>
  records.map(({ checkId, ...outcome }) => outcome);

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
    const server = stubServer({
      faults: { check: answer('{"allowed":false,"code":"no","reason":"no"}') },
    });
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
      await assert.rejects(Array.fromAsync(await tool({ failure: "midway" })), {
        message: "midway",
      });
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
    assert.deepEqual(
      [seen, outcomes(server)],
      [["extra", "reply", 0], [{ error: { message: "stop" } }]],
    );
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
    for await (const _ of server.tool(counting, {
      recordOutput: (count) => `#${count}`,
    })({}))
      break;
    assert.deepEqual(outcomes(server), [
      { output: { stoppedEarly: true, last: "#1" } },
    ]);
  });
});

describe("The record is true: abandoned generators", () => {
  const closers = {
    client: (client) => client.close(),
    session: (client) => client.proxy.closeSession("s1"),
  };
  for (const [closed, close] of Object.entries(closers)) {
    test(`closing the ${closed} records one as stopped early, and it cannot go on`, async () => {
      const [server, seen] = [stubServer(), []];
      const tool = async function* () {
        try {
          yield 1;
          seen.push("went on");
        } finally {
          seen.push("cleaned up");
        }
      };
      const stream = server.tool(tool, {
        recordOutput: async (count) => `#${count}`,
      })({});
      await stream.next();
      await close(server.client);
      assert.deepEqual(server.routesSeen().slice(0, 2), ["check", "record"]);
      await assert.rejects(stream.next(), { code: "client_closed" });
      await server.client.flush();
      assert.deepEqual(
        [seen, outcomes(server)],
        [["cleaned up"], [{ output: { stoppedEarly: true, last: "#1" } }]],
      );
    });
  }

  test("a synchronous one too", async () => {
    const server = stubServer();
    const stream = await server.tool(function* () {
      yield* [1, 2];
    })({});
    stream.next();
    await server.client.close();
    assert.throws(() => stream.next(), { code: "client_closed" });
    assert.deepEqual(outcomes(server), [
      { output: { stoppedEarly: true, last: 1 } },
    ]);
  });

  test("a flush, or closing another session, leaves it alone", async () => {
    const server = stubServer();
    const stream = server.tool(counting)({});
    await stream.next();
    await server.client.flush();
    await server.client.proxy.closeSession("s2");
    assert.deepEqual(
      [await Array.fromAsync(stream), outcomes(server)],
      [[2], [{ output: 2 }]],
    );
  });

  test("one that is running at the close is stopped at its next yield", async () => {
    const [server, work] = [stubServer(), Promise.withResolvers()];
    const stream = server.tool(async function* () {
      yield await work.promise;
    })({});
    const step = stream.next();
    await settled();
    await server.client.close();
    assert.deepEqual(server.records, []);
    work.resolve("late");
    assert.equal((await step).value, "late");
    await server.client.flush();
    assert.deepEqual(outcomes(server), [
      { output: { stoppedEarly: true, last: "late" } },
    ]);
  });

  test("one that is garbage collected is recorded without a close", async () => {
    setFlagsFromString("--expose-gc");
    const server = stubServer();
    await server.tool(counting)({}).next();
    for (let round = 0; round < 100 && server.records.length === 0; round++) {
      runInNewContext("gc()");
      await settled();
    }
    assert.deepEqual(outcomes(server), [
      { output: { stoppedEarly: true, last: 1 } },
    ]);
  });
});
