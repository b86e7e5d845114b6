import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { describe, mock, test } from "node:test";
import { promisify } from "node:util";
import {
  answer,
  fakeTime,
  inTurn,
  lostAnswer,
  MIB,
  nested,
  never,
  settled,
  status,
  stubServer,
  tracked,
  unreachable,
} from "../support/stub-server.mjs";

const throwing = (thrown) => () => Promise.reject(thrown);
const PAID = [{ checkId: "check-1", output: "paid" }];

describe("The record is true", () => {
  test("nothing, and falsy outputs, are recorded as they are", async () => {
    const server = stubServer();
    for (const output of [undefined, null, 0, false, ""])
      await server.tool(() => output)({});
    assert.deepEqual(
      server.records.map(({ checkId, ...outcome }) => outcome),
      [{}, { output: null }, { output: 0 }, { output: false }, { output: "" }],
    );
  });

  test("whatever the tool throws is recorded, and rethrown as the same value", async () => {
    const cases = [
      [new RangeError("too far"), "too far"],
      ["text", "text"],
      [undefined, "undefined"],
      [Symbol("s"), "Symbol(s)"],
      [Object.create(null), "a value with no string form was thrown"],
      [new Error("a\0b\ud800"), "a\ufffdb\ufffd", "its message holds NUL"],
      [
        new Error("x".repeat(2 * MIB)),
        "x".repeat(65_536),
        "its message is over 65,536 characters",
      ],
    ];
    for (const [thrown, message, reason] of cases) {
      const server = stubServer();
      await assert.rejects(
        server.tool(throwing(thrown))({}),
        (error) => error === thrown,
      );
      const error = { message, ...(reason && { unrecorded: true, reason }) };
      assert.deepEqual(server.records, [{ checkId: "check-1", error }]);
    }
  });

  const failures = {
    "a network error": unreachable,
    "a 500": status(500),
    "a 429": status(429),
    "a 401": status(401),
    "a gateway's page": answer("<html>"),
  };
  for (const [name, failure] of Object.entries(failures)) {
    test(`after ${name} the caller has the result, and the record follows by itself`, async (t) => {
      const advance = fakeTime(t);
      const server = stubServer({ faults: { record: inTurn(failure) } });
      assert.equal(await server.tool(() => "paid")({}), "paid");
      await advance(200);
      assert.deepEqual(server.records, PAID);
      const [{ code, checkId, willRetry, cause }] = server.recordErrors;
      assert.deepEqual(
        [code, checkId, willRetry, cause instanceof Error],
        ["record_failed", "check-1", true, true],
      );
    });
  }

  test("a failing record does not hide the tool's own error", async () => {
    const [server, thrown] = [
      stubServer({ faults: { record: inTurn(unreachable) } }),
      new Error("declined"),
    ];
    await assert.rejects(
      server.tool(throwing(thrown))({}),
      (error) => error === thrown,
    );
    await server.client.flush();
    assert.deepEqual(server.records, [
      { checkId: "check-1", error: { message: "declined" } },
    ]);
  });

  test("a record whose answer was lost is looked up, not sent again", async () => {
    const server = stubServer({ faults: { record: inTurn(lostAnswer) } });
    await server.tool(() => "paid")({});
    await server.client.flush();
    assert.deepEqual(
      [server.records, server.routesSeen()],
      [PAID, ["check", "record", "session"]],
    );
  });

  test("while the session cannot be read, a record in doubt waits", async () => {
    const server = stubServer({
      faults: {
        record: inTurn(lostAnswer),
        session: inTurn(unreachable, status(503)),
      },
    });
    await server.tool(() => "paid")({});
    await server.client.flush();
    assert.deepEqual(server.records, PAID);
  });

  test("a record that hangs delays the result by the deadline and no more", async (t) => {
    const advance = fakeTime(t);
    const server = stubServer({ faults: { record: inTurn(never) } });
    const call = tracked(server.tool(() => "paid")({}));
    await advance(31_000, 500);
    assert.deepEqual([call.value, server.records], ["paid", PAID]);
  });

  test("a record waits out retry-after", async (t) => {
    const advance = fakeTime(t);
    const server = stubServer({
      faults: { record: inTurn(status(429, { "retry-after": "60" })) },
    });
    assert.equal(await server.tool(() => "paid")({}), "paid");
    await advance(59_000, 1_000);
    assert.deepEqual(server.records, []);
    await advance(1_000);
    assert.deepEqual(
      [server.records, server.routesSeen()],
      [PAID, ["check", "record", "record"]],
    );
  });

  test("a record outlasts an outage of many minutes", async (t) => {
    const advance = fakeTime(t);
    const faults = { record: unreachable, session: unreachable };
    const server = stubServer({ faults });
    await server.tool(() => "paid")({});
    await advance(600_000, 5_000);
    Object.assign(faults, { record: undefined, session: undefined });
    await advance(30_000, 5_000);
    assert.deepEqual([server.records, server.recordErrors.length], [PAID, 1]);
  });

  test("100 calls over a flaky network each get exactly one record", async () => {
    const faults = Array.from(
      { length: 100 },
      (_, n) => [lostAnswer, unreachable, status(502), undefined][n % 4],
    );
    const server = stubServer({ faults: { record: inTurn(...faults) } });
    await Promise.all(faults.map((_, n) => server.tool(({ n }) => n)({ n })));
    await Promise.all([server.client.flush(), server.client.flush()]);
    const expected = server.checks.map(({ input }, index) => ({
      checkId: `check-${index + 1}`,
      output: input.n,
    }));
    assert.deepEqual(
      server.records.toSorted((a, b) => a.output - b.output),
      expected,
    );
  });

  test("a listener that fails changes nothing, and a warning is the default", async (t) => {
    const warn = t.mock.method(console, "warn", () => {});
    for (const onRecordError of [
      undefined,
      throwing(new Error("listener\x1b[2J")),
    ]) {
      const server = stubServer({
        faults: { record: inTurn(unreachable) },
        onRecordError,
      });
      assert.equal(await server.tool(() => "paid")({}), "paid");
      await server.client.flush();
    }
    assert.deepEqual(
      warn.mock.calls.map((call) => call.arguments[0]),
      [
        "governed-tools: the record of check check-1 will be tried again: fetch failed",
        "governed-tools: a callback failed: listener [2J",
      ],
    );
  });
});

describe("The record is true: an output that cannot be stored", () => {
  async function standInFor(output, options) {
    const server = stubServer(options);
    assert.ok((await server.tool(() => output)({})) === output);
    assert.deepEqual([server.records.length, server.recordErrors], [1, []]);
    return server.records[0].output;
  }
  const measure = (output) => {
    const text = JSON.stringify(output);
    return {
      bytes: Buffer.byteLength(text),
      sha256: createHash("sha256").update(text).digest("hex"),
    };
  };

  const cycle = [];
  cycle.push(cycle);
  const textless = {
    BigInt: { n: 1n },
    circular: cycle,
    broken: { toJSON: () => assert.fail("broken") },
  };
  for (const [cause, output] of Object.entries(textless)) {
    test(`${cause}: the stand-in says why`, async () => {
      const { reason, ...rest } = await standInFor(output);
      assert.match(reason, new RegExp(`no JSON form: .*${cause}`));
      assert.deepEqual(rest, { unrecorded: true });
    });
  }

  const measurable = [
    ["it holds a NUL character at $.a", { a: "\0" }],
    ["it holds an unpaired surrogate at $[0]", ["\udc00"]],
    ["it holds a prototype key at $.__proto__", JSON.parse('{"__proto__":1}')],
    ["it nests deeper than 2000 levels", nested(2_001)],
    ["it is over 1 MiB", "😀".repeat(MIB)],
  ];
  for (const [reason, output] of measurable) {
    test(`${reason}: the stand-in also has its size and hash`, async () => {
      assert.deepEqual(await standInFor(output), {
        unrecorded: true,
        reason,
        ...measure(output),
      });
    });
  }

  test("a record's body may be 1 MiB and 2,000 levels", async () => {
    const room = MIB - '{"checkId":"check-1","output":""}'.length;
    assert.equal((await standInFor("x".repeat(room))).length, room);
    assert.equal(
      (await standInFor("x".repeat(room + 1))).reason,
      "it is over 1 MiB",
    );
    assert.deepEqual(
      measure(await standInFor(nested(2_000))),
      measure(nested(2_000)),
    );
  });

  test("a server with a lower limit gets a stand-in too", async () => {
    assert.deepEqual(
      await standInFor("long", { faults: { record: inTurn(status(413)) } }),
      {
        unrecorded: true,
        reason: "the server refused it with status 413",
        ...measure("long"),
      },
    );
  });
});

describe("recordOutput", () => {
  const secret = { id: 7, token: "secret" };

  test("chooses what is kept, at once or later, and the caller gets it all", async () => {
    for (const recordOutput of [
      ({ id }) => ({ id }),
      async ({ id }) => ({ id }),
    ]) {
      const server = stubServer();
      assert.equal(
        await server.tool(() => secret, { recordOutput })({}),
        secret,
      );
      assert.deepEqual(server.records[0].output, { id: 7 });
    }
  });

  test("if it fails, the call is a success and nothing of the output is kept", async () => {
    for (const recordOutput of [
      ({ token }) => assert.fail(token),
      throwing(new Error("secret")),
    ]) {
      const server = stubServer();
      assert.equal(
        await server.tool(() => secret, { recordOutput })({}),
        secret,
      );
      assert.equal(server.records[0].output.unrecorded, true);
      assert.doesNotMatch(JSON.stringify(server.records), /secret/);
    }
  });
});

describe("the outbox", () => {
  test("closeSession delivers what waits before it closes", async () => {
    const server = stubServer({ faults: { record: inTurn(status(429)) } });
    await server.tool(() => "paid")({});
    await server.client.proxy.closeSession("s1");
    assert.deepEqual(server.routesSeen(), [
      "check",
      "record",
      "record",
      "close",
    ]);
  });

  test("close lists what it could not deliver, refuses new calls, and flush can try again", async () => {
    const server = stubServer({ faults: { record: unreachable }, retries: 0 });
    await server.tool(() => "paid")({});
    const records = [
      { sessionId: "s1", checkId: "check-1", reason: "fetch failed" },
    ];
    await assert.rejects(server.client.close(), {
      code: "records_undelivered",
      records,
    });
    await assert.rejects(server.tool(assert.fail)({}), {
      code: "client_closed",
    });
    server.faults.record = undefined;
    await server.client.flush();
    assert.deepEqual(server.records, PAID);
  });

  test("the record of a tool that outlives close is still retried", async () => {
    const stored = Promise.withResolvers();
    const accept = (serve) => Promise.resolve(serve()).finally(stored.resolve);
    const server = stubServer({
      faults: { record: inTurn(status(503), accept) },
    });
    await server.tool(() => server.client.close().then(() => "paid"))({});
    await stored.promise;
    assert.deepEqual(server.records, PAID);
  });

  test("a record refused for good is dropped, and the next flush says so", async () => {
    const server = stubServer({ faults: { record: status(404) } });
    assert.equal(await server.tool(() => "paid")({}), "paid");
    assert.equal(server.recordErrors[0].willRetry, false);
    await assert.rejects(server.client.flush(), {
      code: "records_undelivered",
      message: /check-1.*404/,
    });
    await server.client.flush();
    assert.deepEqual(server.routesSeen(), ["check", "record"]);
  });

  test("in the background, the call does not wait, while waitUntil and flush do", async () => {
    const [reply, waitUntil] = [Promise.withResolvers(), mock.fn()];
    const server = stubServer({
      faults: { record: (serve) => reply.promise.then(serve) },
      record: "background",
      waitUntil,
    });
    assert.equal(await server.tool(() => "paid")({}), "paid");
    const waits = [waitUntil.mock.calls[0].arguments[0], server.client.flush()];
    const states = waits.map(tracked);
    await assert.rejects(server.client.flush({ timeoutMs: 5 }), {
      code: "timeout",
    });
    assert.deepEqual(states, [{ done: false }, { done: false }]);
    reply.resolve();
    await Promise.all(waits);
    assert.deepEqual(server.records, PAID);
  });

  const bounds = {
    "10,000 records": [10_000, ""],
    "64 MiB": [64, "x".repeat(MIB - 40)],
  };
  for (const [bound, [count, output]] of Object.entries(bounds)) {
    test(`at ${bound} new calls are refused before their check, and nothing is lost`, async (t) => {
      const advance = fakeTime(t);
      const server = stubServer({
        faults: { record: () => ({ ok: false, status: 429 }) },
      });
      const tool = server.tool(() => output);
      // The last record to enter may take the total past the bound.
      const admitted = output ? count + 1 : count;
      for (let call = 0; call < admitted; call++) await tool({});
      await assert.rejects(tool({}), { code: "outbox_full" });
      assert.equal(server.checks.length, admitted);
      server.faults.record = undefined;
      const flushed = server.client.flush();
      await advance(50);
      await flushed;
      await settled();
      assert.equal(
        new Set(server.records.map(({ checkId }) => checkId)).size,
        admitted,
      );
      assert.equal(server.records.length, admitted);
      assert.ok((await tool({})) === output);
    });
  }

  test("a process lives until a waiting record is delivered, and then exits", async () => {
    const program = `
      import { inTurn, stubServer, unreachable } from "${new URL("../support/stub-server.mjs", import.meta.url)}";
      const server = stubServer({ faults: { record: inTurn(unreachable, unreachable) }, timeoutMs: 3_600_000 });
      await server.tool(() => "paid")({});
      process.on("exit", () => console.log(JSON.stringify(server.records)));`;
    const { stdout } = await promisify(execFile)(
      process.execPath,
      ["--input-type=module", "-e", program],
      {
        timeout: 60_000,
      },
    );
    assert.deepEqual(JSON.parse(stdout), PAID);
  });
});
