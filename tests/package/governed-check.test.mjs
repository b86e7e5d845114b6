import assert from "node:assert/strict";
import { describe, mock, test } from "node:test";
import { runInNewContext } from "node:vm";
import { GovernanceDeniedError, governedTool } from "governed-tools";
import {
  answer,
  fakeTime,
  MIB,
  nested,
  never,
  status,
  stubServer,
  tracked,
  unreachable,
} from "../support/stub-server.mjs";

async function assertNothingRuns(check, expected) {
  const [server, fn] = [stubServer({ faults: { check } }), mock.fn()];
  await assert.rejects(server.tool(fn)({}), expected);
  assert.deepEqual([fn.mock.callCount(), server.routesSeen()], [0, ["check"]]);
}

describe("Fail closed", () => {
  test("an allow runs the tool between its check and its record", async () => {
    const server = stubServer();
    assert.deepEqual(await server.tool(() => server.routesSeen())({ a: 1 }), [
      "check",
    ]);
    assert.deepEqual(server.checks, [
      { agentName: "bot", skillRef: "act@1", input: { a: 1 } },
    ]);
    assert.deepEqual(server.records, [
      { checkId: "check-1", output: ["check"] },
    ]);
  });

  test("a denial throws its code and reason", async () => {
    const denial = answer(
      '{"allowed":false,"code":"skill_not_granted","reason":"no"}',
    );
    await assertNothingRuns(
      denial,
      new GovernanceDeniedError("skill_not_granted", "no"),
    );
  });

  const strange = [
    '{"allowed":"false"}',
    '{"allowed":"true","checkId":"c"}',
    '{"allowed":1,"checkId":"c"}',
    '{"allowed":true}',
    '{"allowed":true,"checkId":7}',
    '{"allowed":true,"checkId":""}',
    '{"allowed":true,"checkId":"c"} trailing',
    '{"allowed":true,"checkId":"c","allowed":false}',
    '[{"allowed":true,"checkId":"c"}]',
    '{"allowed":false}',
    "{}",
    "null",
    "true",
    "<html>",
    "",
  ];
  for (const text of strange) {
    test(`a 200 with '${text}' is a protocol error`, () =>
      assertNothingRuns(answer(text), {
        name: "GovernedToolsError",
        code: "protocol_error",
      }));
  }

  test("an allow under a failing status does not count", async () => {
    await assertNothingRuns(
      () => Response.json({ allowed: true, checkId: "c" }, { status: 500 }),
      {
        status: 500,
      },
    );
  });

  test("a check that is lost is not repeated", async () => {
    await assertNothingRuns(unreachable, { message: "fetch failed" });
    await assertNothingRuns(status(503), { status: 503 });
  });

  test("an allow that comes after the deadline runs nothing", async (t) => {
    const advance = fakeTime(t);
    const late = (serve) =>
      new Promise((resolve) => setTimeout(() => resolve(serve()), 31_000));
    const fn = mock.fn();
    const calls = [late, never].map((check) =>
      tracked(stubServer({ faults: { check } }).tool(fn)({})),
    );
    await advance(40_000, 1_000);
    assert.deepEqual(
      [...calls.map(({ error }) => error.code), fn.mock.callCount()],
      ["timeout", "timeout", 0],
    );
  });

  test("a signal that is already aborted neither checks nor runs", async () => {
    const signal = AbortSignal.abort("too late");
    for (const carrier of [
      signal,
      { signal },
      { abortSignal: signal },
      { mcpReq: { signal } },
    ]) {
      const [server, fn] = [stubServer(), mock.fn()];
      await assert.rejects(
        server.tool(fn)({}, carrier),
        (error) => error === "too late",
      );
      assert.deepEqual([fn.mock.callCount(), server.requests], [0, []]);
    }
  });

  test("an abort during the check runs nothing, and the allow is recorded as an error", async () => {
    const [controller, fn] = [new AbortController(), mock.fn()];
    const server = stubServer({
      faults: { check: (serve) => controller.abort("gone") ?? serve() },
    });
    await assert.rejects(
      server.tool(fn)({}, controller.signal),
      (error) => error === "gone",
    );
    assert.equal(fn.mock.callCount(), 0);
    assert.deepEqual(server.records, [
      { checkId: "check-1", error: { message: "gone" } },
    ]);
  });

  test("a further argument that is no signal stops nothing", async () => {
    const unreadable = new Proxy({}, { get: () => assert.fail("unreadable") });
    assert.equal(
      await stubServer().tool(() => "ran")({}, { aborted: true }, unreadable),
      "ran",
    );
  });

  test("a mistake in making the tool is refused at once", () => {
    const { client, tool } = stubServer();
    const fn = () => {};
    for (const args of [
      [{}, "s", "a", "k", fn],
      [client, undefined, "a", "k", fn],
      [client, "s", "a", 7, fn],
      [client, "s", "a", "k"],
    ]) {
      assert.throws(() => governedTool(...args), { code: "invalid_argument" });
    }
    assert.throws(() => tool(fn, { recordOuput: fn }), {
      code: "invalid_option",
      message: /did you mean "recordOutput"/,
    });
    assert.throws(() => tool(fn, { approval: { waitMs: "1m" } }), {
      path: ["approval", "waitMs"],
    });
    assert.throws(() => tool(fn, { approval: true }), { path: ["approval"] });
  });
});

describe("What was checked is what runs", () => {
  test("a change while the check is in flight reaches neither", async () => {
    const server = stubServer();
    const input = {
      amount: 1,
      to: ["a"],
      when: new Date(0),
      url: new URL("https://a.test/"),
    };
    const call = server.tool(JSON.stringify)(input);
    Object.assign(input, { amount: 1e6 }).to.push("b");
    input.when.setTime(1e12);
    input.url.host = "b.test";
    const checked =
      '{"amount":1,"to":["a"],"when":"1970-01-01T00:00:00.000Z","url":"https://a.test/"}';
    assert.deepEqual(
      [await call, JSON.stringify(server.checks[0].input)],
      [checked, checked],
    );
  });

  test("a getter or a proxy is read once", async () => {
    const server = stubServer();
    let reads = 0;
    const input = {
      get amount() {
        return ++reads;
      },
      inner: new Proxy({ n: 0 }, { get: () => ++reads }),
    };
    assert.deepEqual(await server.tool((copy) => copy)(input), {
      amount: 1,
      inner: { n: 2 },
    });
    assert.deepEqual(
      [server.checks[0].input, reads],
      [{ amount: 1, inner: { n: 2 } }, 2],
    );
  });

  test("what JSON leaves out, the tool does not get", async () => {
    const input = Object.defineProperty(
      { [Symbol("s")]: 1, list: Object.assign([1], { extra: 2 }) },
      "hidden",
      { value: 3 },
    );
    const copy = await stubServer().tool((given) => given)(input);
    assert.deepEqual(
      [Reflect.ownKeys(copy), Object.keys(copy.list)],
      [["list"], ["0"]],
    );
  });

  test("undefined, Date, URL and bare objects keep their types", async () => {
    const input = {
      none: undefined,
      list: [undefined, null, -0],
      when: new Date(5),
      url: new URL("https://a.test/x"),
      bare: Object.create(null),
    };
    const copy = await stubServer().tool((given) => given)(input);
    assert.deepEqual(copy, input);
    for (const key of ["list", "when", "url", "bare"])
      assert.notEqual(copy[key], input[key]);
  });

  test("values from another realm, as under Jest, are plain too", async () => {
    const input = runInNewContext("({ list: [{}], when: new Date(5) })");
    assert.deepEqual(await stubServer().tool((given) => given)(input), {
      list: [{}],
      when: new Date(5),
    });
  });

  test("a call without an input is checked without one", async () => {
    const server = stubServer();
    assert.equal(await server.tool((input) => typeof input)(), "undefined");
    assert.deepEqual(server.checks, [{ agentName: "bot", skillRef: "act@1" }]);
  });

  const cycle = { name: "loop" };
  cycle.self = cycle;
  const refused = {
    Map: [new Map([["amount", 1e6]])],
    Set: [new Set()],
    NaN: [Number.NaN],
    Infinity: [Number.POSITIVE_INFINITY],
    BigInt: [1n],
    function: [() => {}],
    symbol: [Symbol("s")],
    Money: [new (class Money {})()],
    Rows: [new (class Rows extends Array {})()],
    Day: [new (class Day extends Date {})()],
    Uint8Array: [new Uint8Array(1)],
    Number: [Object(1)],
    "invalid Date": [new Date(Number.NaN)],
    toJSON: [{ amount: 1e6, toJSON: () => ({ amount: 1 }) }],
    cycle: [cycle, "self"],
    NUL: ["a\0b"],
    surrogate: ["\ud800"],
    "prototype key": [JSON.parse('{"__proto__":{"amount":1}}'), "__proto__"],
  };
  for (const [kind, [value, ...deeper]] of Object.entries(refused)) {
    test(`${kind} in the input is refused with its path, before anything is sent`, async () => {
      const server = stubServer();
      await assert.rejects(server.tool(assert.fail)({ rows: [0, value] }), {
        code: "invalid_input",
        path: ["rows", 1, ...deeper],
        message: new RegExp(`${kind}.* at \\$\\.rows\\[1\\]`),
      });
      assert.deepEqual(server.requests, []);
    });
  }

  test("an input that is not an object is refused", async () => {
    for (const input of [null, "text", 7, [], new Date()]) {
      await assert.rejects(stubServer().tool(assert.fail)(input), {
        code: "invalid_input",
        path: [],
      });
    }
  });

  test("an object used twice is not a cycle", async () => {
    const shared = { n: 1 };
    assert.deepEqual(
      await stubServer().tool((given) => given)({ a: shared, b: shared }),
      {
        a: shared,
        b: shared,
      },
    );
  });

  test("further arguments reach the tool as they are", async () => {
    const [server, extra] = [stubServer(), new Map()];
    assert.equal(
      await server.tool((_, first, second) => first === extra && second === 1n)(
        {},
        extra,
        1n,
      ),
      true,
    );
    assert.deepEqual(server.checks[0].input, {});
  });
});

describe("the limits of an input", () => {
  const accepts = (input) => stubServer().tool(() => "ran")(input);

  test("a check's body may be 1 MiB", async () => {
    const room =
      MIB - '{"agentName":"bot","skillRef":"act@1","input":{"text":""}}'.length;
    assert.equal(await accepts({ text: "x".repeat(room) }), "ran");
    for (const text of [
      "x".repeat(room + 1),
      "é".repeat(MIB / 2),
      "x".repeat(100 * MIB),
    ]) {
      await assert.rejects(accepts({ text }), {
        code: "input_too_large",
        path: ["text"],
      });
    }
  });

  test("it may nest 2,000 levels", async () => {
    assert.equal(await accepts(nested(2_000)), "ran");
    for (const levels of [2_001, 200_000])
      await assert.rejects(accepts(nested(levels)), {
        code: "input_too_large",
      });
  });

  test("a bad value at the deepest level is still found", async () => {
    const input = JSON.parse(
      `${'{"a":'.repeat(2_000)}"\\u0000"${"}".repeat(2_000)}`,
    );
    await assert.rejects(accepts(input), {
      code: "invalid_input",
      path: Array(2_000).fill("a"),
    });
  });

  test("a small value that unfolds into a vast one is refused", async () => {
    let doubling = {};
    for (let level = 0; level < 100; level++)
      doubling = { a: doubling, b: doubling };
    for (const input of [doubling, { sparse: new Array(2 ** 32 - 1) }]) {
      await assert.rejects(accepts(input), { code: "input_too_large" });
    }
  });
});
