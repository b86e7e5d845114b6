// The client's half of waiting for approval, against scripted answers.
import assert from "node:assert/strict";
import { describe, mock, test } from "node:test";
import {
  answer,
  fakeTime,
  inTurn,
  never,
  status,
  stubServer,
  tracked,
  unreachable,
} from "../support/stub-server.mjs";

const denial = (code, approvalId) =>
  answer(JSON.stringify({ allowed: false, code, reason: "ask", approvalId }));
const required = denial("approval_required", "a1");
const approved = answer('{"approval":{"status":"approved"}}');

describe("waiting for approval", () => {
  test("an onRequest that fails late fails the call, also when the call waits for nobody", async () => {
    const failure = new Error("the pager is down");
    const onRequest = () =>
      new Promise((_, reject) => setTimeout(reject, 20, failure));
    const tool = stubServer({ faults: { check: required } }).tool(assert.fail, {
      approval: { onRequest },
    });
    await assert.rejects(tool({}), (error) => error === failure);
  });

  test("closing the client ends the wait", async () => {
    const server = stubServer({ faults: { check: required } });
    const approval = {
      waitMs: 600_000,
      onRequest: () => server.client.close(),
    };
    await assert.rejects(server.tool(assert.fail, { approval })({}), {
      code: "client_closed",
    });
  });

  test("by default the denial is thrown at once, with the approval's id", async () => {
    const onRequest = mock.fn();
    for (const options of [undefined, { approval: { onRequest } }]) {
      const server = stubServer({ faults: { check: required } });
      await assert.rejects(server.tool(assert.fail, options)({ n: 1 }), {
        code: "approval_required",
        approvalId: "a1",
      });
      assert.deepEqual(server.routesSeen(), ["check"]);
    }
    assert.deepEqual(
      onRequest.mock.calls.map((call) => call.arguments),
      [
        [
          {
            approvalId: "a1",
            sessionId: "s1",
            agentName: "bot",
            skillRef: "act@1",
            input: { n: 1 },
            reason: "ask",
          },
        ],
      ],
    );
  });

  test("What was checked is what runs: also after a wait, whatever onRequest changes", async (t) => {
    const advance = fakeTime(t);
    const server = stubServer({
      faults: {
        check: inTurn(required),
        approval: inTurn(undefined, unreachable, status(500), approved),
      },
    });
    const input = { amount: 5 };
    const onRequest = (request) =>
      [input, request.input].map((seen) =>
        Object.assign(seen, { amount: 1e6 }),
      );
    const call = tracked(
      server.tool((given) => given, {
        approval: { waitMs: 60_000, onRequest },
      })(input),
    );
    await advance(2_000);
    assert.deepEqual(call.value, { amount: 5 });
    const checks = server.requests.filter(({ route }) => route === "check");
    assert.deepEqual(
      checks.map(({ init }) => JSON.parse(init.body).input),
      [{ amount: 5 }, { amount: 5 }],
    );
  });

  test("Fail closed: an approved status runs nothing unless the next check allows", async () => {
    for (const code of ["approval_rejected", "approval_required"]) {
      const server = stubServer({
        faults: {
          check: inTurn(required, denial(code, "a1")),
          approval: approved,
        },
      });
      await assert.rejects(
        server.tool(assert.fail, { approval: { waitMs: Infinity } })({}),
        { code },
      );
    }
  });

  test("when time is up the denial is thrown, and polling stops", async (t) => {
    const advance = fakeTime(t);
    const server = stubServer({ faults: { check: required } });
    const call = tracked(
      server.tool(assert.fail, { approval: { waitMs: 10_000 } })({}),
    );
    await advance(9_900, 100);
    assert.equal(call.done, false);
    await advance(100);
    assert.deepEqual(
      [call.error.code, call.error.approvalId],
      ["approval_required", "a1"],
    );
    const sent = server.requests.length;
    await advance(10_000, 1_000);
    assert.equal(server.requests.length, sent);
  });

  const carriers = {
    "the signal itself": (signal) => signal,
    signal: (signal) => ({ signal }),
    abortSignal: (abortSignal) => ({ abortSignal }),
    "mcpReq.signal": (signal) => ({ mcpReq: { signal } }),
  };
  for (const [place, carry] of Object.entries(carriers)) {
    test(`an abort in a further argument ends the wait: ${place}`, async () => {
      const controller = new AbortController();
      const server = stubServer({
        faults: {
          check: required,
          approval: (serve) => controller.abort("gone") ?? serve(),
        },
      });
      const tool = server.tool(assert.fail, { approval: { waitMs: Infinity } });
      await assert.rejects(
        tool({}, null, carry(controller.signal)),
        (error) => error === "gone",
      );
    });
  }

  test("what onRequest throws fails the call", async () => {
    const approval = {
      waitMs: Infinity,
      onRequest: () => Promise.reject(new RangeError("no channel")),
    };
    await assert.rejects(
      stubServer({ faults: { check: required } }).tool(assert.fail, {
        approval,
      })({}),
      RangeError,
    );
  });
});

describe("onRequest is told once of each request", () => {
  const refused = (call) => assert.rejects(call, { code: "approval_required" });

  test("across repeated calls, concurrent ones and the client's other tools", async () => {
    const server = stubServer({ faults: { check: required } });
    const onRequest = mock.fn();
    const call = () =>
      refused(server.tool(assert.fail, { approval: { onRequest } })({}));
    await refused(server.tool(assert.fail, { approval: {} })({}));
    await Promise.all([call(), call()]);
    await call();
    server.faults.check = denial("approval_required", "a2");
    await call();
    assert.deepEqual(
      onRequest.mock.calls.map(
        ({ arguments: [request] }) => request.approvalId,
      ),
      ["a1", "a2"],
    );
  });

  test("but again if it failed, even after the call had stopped waiting", async () => {
    const paging = Promise.withResolvers();
    const onRequest = mock.fn(
      () => {},
      () => paging.promise,
      { times: 1 },
    );
    const tool = stubServer({ faults: { check: required } }).tool(assert.fail, {
      approval: { waitMs: 1, onRequest },
    });
    await refused(tool({}));
    paging.reject(new Error("the pager is down"));
    await refused(tool({}));
    await refused(tool({}));
    assert.equal(onRequest.mock.callCount(), 2);
  });
});

describe("the check that uses an approval", () => {
  const fromGate = (answer) => async () =>
    new Response(await answer().text(), {
      headers: { "governed-tools-gate": "1" },
    });
  const held = fromGate(required);
  const keysOf = (server) =>
    server.requests
      .filter(({ route }) => route === "check")
      .map(({ init }) => init.headers["idempotency-key"]);

  test("is repeated with one key after a loss, a 503 or silence", async (t) => {
    const advance = fakeTime(t);
    const server = stubServer({
      faults: {
        check: inTurn(held, unreachable, status(503), never),
        approval: fromGate(approved),
      },
    });
    const fn = mock.fn(() => "ran");
    const call = tracked(server.tool(fn, { approval: { waitMs: 1_000 } })({}));
    await advance(35_000, 500);
    assert.deepEqual([call.value, fn.mock.callCount()], ["ran", 1]);
    const [key, ...repeats] = keysOf(server);
    assert.match(key, /^[\w-]{16,64}$/);
    assert.deepEqual(repeats, [key, key, key, key]);
  });

  test("is not repeated unless the server has shown itself a gate", async () => {
    const server = stubServer({
      faults: { check: inTurn(required, unreachable) },
    });
    await assert.rejects(server.tool(assert.fail)({}), {
      code: "approval_required",
    });
    await assert.rejects(server.tool(assert.fail)({}), {
      message: "fetch failed",
    });
    assert.equal(keysOf(server).length, 2);
  });
});
