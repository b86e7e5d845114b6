// All calls share one wasm instance. None may see or harm another.
import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { describe, test } from "node:test";
import { applyPolicy, createClient } from "governed-tools";
import { seeded } from "../support/seeded.mjs";
import { answer, MIB, nested, stubServer } from "../support/stub-server.mjs";

const hundred = Array.from({ length: 100 }, (_, n) => n);

describe("each call keeps its AsyncLocalStorage store", () => {
  const storage = new AsyncLocalStorage();

  for (const record of ["wait", "background"]) {
    test(`100 calls in one tick, in the tool and in fetch, with record: ${record}`, async () => {
      const stores = { check: [], record: [] };
      const note = (serve, { route, init }) => {
        const { input, output } = JSON.parse(init.body);
        stores[route][input?.n ?? output] = storage.getStore();
        return serve();
      };
      const server = stubServer({
        faults: { check: note, record: note },
        record,
      });
      const tool = server.tool(() => storage.getStore());
      assert.deepEqual(
        await Promise.all(hundred.map((n) => storage.run(n, tool, { n }))),
        hundred,
      );
      await server.client.flush();
      assert.deepEqual(stores, { check: hundred, record: hundred });
    });
  }

  test("a call that another call's record wakes", async () => {
    const [reply, stores] = [Promise.withResolvers(), []];
    const close = (serve) => stores.push(storage.getStore()) && serve();
    const server = stubServer({
      faults: { record: (serve) => reply.promise.then(serve), close },
      record: "background",
    });
    await storage.run(
      "recorder",
      server.tool(() => {}),
      {},
    );
    const closing = hundred.map((n) =>
      storage.run(n, server.client.proxy.closeSession, "s1"),
    );
    reply.resolve();
    await Promise.all(closing);
    assert.deepEqual(stores, hundred);
  });
});

describe("the instance stays sound", () => {
  async function assertWorks(server) {
    assert.equal(await server.tool(({ n }) => n + 1)({ n: 1 }), 2);
    assert.equal(server.records.at(-1).output, 2);
  }

  test("a governed tool may call another, 3,000 deep", async () => {
    const server = stubServer();
    const descend = server.tool(async ({ n }) =>
      n === 0 ? 0 : 1 + (await descend({ n: n - 1 })),
    );
    assert.equal(await descend({ n: 3_000 }), 3_000);
    assert.deepEqual(
      server.records.map(({ output }) => output),
      Array.from({ length: 3_001 }, (_, n) => n),
    );
  });

  test("a getter, a fetch and a listener may use the client", async () => {
    const inner = [];
    const reenter = () =>
      inner.push(server.client.proxy.getSession("s1"), server.client.flush());
    const server = stubServer({
      faults: { check: (serve) => reenter() && serve() },
    });
    await server.tool(reenter, { recordOutput: reenter })({
      get n() {
        return reenter();
      },
    });
    assert.equal((await Promise.all(inner)).length, 8);
  });

  test("after a stack overflow in a tool or a getter", async () => {
    const server = stubServer();
    const overflow = () => overflow();
    for (let round = 0; round < 50; round++) {
      await assert.rejects(server.tool(overflow)({}), RangeError);
      await assert.rejects(
        server.tool(assert.fail)(
          Object.defineProperty({}, "n", { get: overflow, enumerable: true }),
        ),
        RangeError,
      );
    }
    await assertWorks(server);
  });

  test("after 10,000 malformed, oversized and too-deep inputs", async () => {
    const random = seeded(2);
    const cycle = { a: [] };
    cycle.a.push(cycle);
    const deepText = "[".repeat(100_000);
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const values = [
      cycle,
      nested(2_001),
      "x".repeat(MIB),
      1n,
      Symbol("s"),
      new Map(),
      Number.NaN,
      "\ud800",
      "\0",
      () => {},
      revoked.proxy,
    ];
    const server = stubServer();
    const allowText = '{"allowed":true,"checkId":"c"}';
    const attempts = [
      (value) => server.tool(assert.fail)({ value }),
      (value) => applyPolicy(server.client, { skills: value }),
      (value) => server.client.health({ timeoutMs: value }),
      (value) => server.client.runs.wait("..", { signal: value }),
      (value) => createClient({ baseUrl: value }),
      () => {
        const text = random.pick([
          deepText,
          allowText.slice(0, random.below(allowText.length)),
          random.text('{}[]":,\\u0e-é', 12),
        ]);
        server.faults.check = answer(text);
        return server.tool(assert.fail)({});
      },
    ];
    for (let count = 0; count < 10_000; count++) {
      const [attempt, value] = [random.pick(attempts), random.pick(values)];
      await assert.rejects(
        async () => attempt(value),
        (error) =>
          error.name === "GovernedToolsError" ||
          (value === revoked.proxy && error.name === "TypeError"),
      );
    }
    server.faults.check = undefined;
    assert.deepEqual(server.records, []);
    await assertWorks(server);
  });
});
