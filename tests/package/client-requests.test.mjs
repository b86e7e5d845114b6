import assert from "node:assert/strict";
import { getEventListeners, once } from "node:events";
import { createServer } from "node:http";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import {
  ApiError,
  createClient,
  GovernanceDeniedError,
  GovernedToolsError,
} from "governed-tools";
import { fakeTime, MIB, never, tracked } from "../support/stub-server.mjs";

const baseUrl = "http://stub.test";
const answering = (respond, options) =>
  createClient({ baseUrl, fetch: async () => respond(), ...options });

function listening(options) {
  const calls = [];
  function fetch(url, init, ...more) {
    calls.push({ url, init, receiver: this, more });
    return Response.json({});
  }
  return { calls, client: createClient({ baseUrl, fetch, ...options }) };
}

describe("like the official SDK", () => {
  test("the error classes have its fields and messages", () => {
    const [api, denied] = [
      new ApiError(404, "{}"),
      new GovernanceDeniedError("no_grant", "not yours"),
    ];
    assert.deepEqual({ ...api }, { name: "ApiError", status: 404, body: "{}" });
    assert.equal(api.message, "API request failed with status 404");
    assert.deepEqual(
      { ...denied },
      { name: "GovernanceDeniedError", code: "no_grant", reason: "not yours" },
    );
    assert.equal(denied.message, "governance denied (no_grant): not yours");
  });

  test("fetch gets a URL and an init, and no receiver or signal", async () => {
    const { calls, client } = listening({
      baseUrl: "http://stub.test/base//",
      apiKey: "",
    });
    const { check } = client.proxy;
    await check("s1", {
      input: { a: 1 },
      extra: true,
      skillRef: "act@1",
      agentName: "bot",
    });
    const claim = calls[0].init.headers["idempotency-key"];
    assert.match(claim, /^[0-9A-Z]{26}$/);
    const headers = {
      authorization: "Bearer ",
      "content-type": "application/json",
      "idempotency-key": claim,
    };
    const body = '{"agentName":"bot","skillRef":"act@1","input":{"a":1}}';
    const url = "http://stub.test/base/api/proxy/sessions/s1/check";
    assert.deepEqual(calls, [
      {
        url,
        init: { method: "POST", headers, body },
        receiver: undefined,
        more: [],
      },
    ]);
  });

  test("the global fetch is the one of the moment the client was made", async (t) => {
    const stub = t.mock.method(globalThis, "fetch", async () =>
      Response.json({ status: "ok" }),
    );
    const client = createClient({ baseUrl });
    stub.mock.restore();
    assert.deepEqual(await client.health(), { status: "ok" });
  });

  test("a method can be handed to map", async () => {
    const { calls, client } = listening();
    await Promise.all(["a", "b"].map(client.runs.get));
    assert.deepEqual(
      calls.map(({ url }) => url),
      [`${baseUrl}/api/runs/a`, `${baseUrl}/api/runs/b`],
    );
  });

  test("an answer is handed on unchecked, with every field", async () => {
    const text = '{"allowed":"false","__proto__":{"a":1},"lone":"\\ud800"}';
    const result = await answering(() => new Response(text)).proxy.check(
      "s1",
      {},
    );
    assert.equal(JSON.stringify(result), text);
  });

  test("an answer that is not JSON is a SyntaxError, which also has a code", async () => {
    await assert.rejects(answering(() => new Response("<html>")).health(), {
      name: "SyntaxError",
      code: "protocol_error",
    });
  });

  test("a network error passes through as the same object", async () => {
    const failure = new TypeError("fetch failed");
    for (const fetch of [
      () => Promise.reject(failure),
      () => assert.fail(failure),
    ]) {
      await assert.rejects(
        createClient({ baseUrl, fetch, retries: 0 }).health(),
        (error) => error === failure,
      );
    }
  });

  test("a mock response needs only what the official SDK reads", async () => {
    const json = async () => ({ status: "ok" });
    for (const mock of [
      { ok: true, json },
      { ok: true, status: 200, text: async () => "", json },
    ]) {
      assert.deepEqual(await answering(() => mock).health(), { status: "ok" });
    }
    const refusal = { ok: false, status: 403, text: async () => "no" };
    await assert.rejects(
      answering(() => refusal).health(),
      new ApiError(403, "no"),
    );
    await assert.rejects(answering(() => undefined).health(), {
      code: "protocol_error",
    });
  });
});

describe("ids and queries", () => {
  test("no id reaches another route", async () => {
    const { calls, client } = listening();
    for (const id of [
      "../roles",
      "..",
      ".",
      "",
      "a/b",
      "a\\b",
      undefined,
      null,
      7,
      {},
    ]) {
      await assert.rejects(client.runs.get(id), { code: "invalid_id" });
      await assert.rejects(client.proxy.check(id, {}), { code: "invalid_id" });
    }
    assert.deepEqual(calls, []);
  });

  test("an id stays one segment of the path", async () => {
    const { calls, client } = listening();
    const ids = ["%2e%2e", "a?b=1", "a#b", ".\t.", "päy run", "😀"];
    for (const id of ids) await client.flows.trigger(id);
    const paths = calls.map(({ url }) => new URL(url).pathname);
    assert.deepEqual(
      paths,
      ids.map((id) => `/api/flows/${encodeURIComponent(id)}/runs`),
    );
  });

  test("a filter stays text in the query, and unset fields are left out", async () => {
    const { calls, client } = listening();
    await client.gate.sessions({
      agent: "a&outcome=denied#",
      limit: 5,
      cursor: null,
      skill: undefined,
    });
    assert.deepEqual(
      [...new URL(calls[0].url).searchParams],
      [
        ["agent", "a&outcome=denied#"],
        ["limit", "5"],
      ],
    );
    assert.deepEqual(calls[0].init, { method: "GET", headers: {} });
  });

  test("metrics are text", async () => {
    assert.equal(
      await answering(() => new Response("up 1\n")).metrics(),
      "up 1\n",
    );
  });

  test("a body with no JSON form is refused unsent", async () => {
    const { calls, client } = listening();
    await assert.rejects(client.roles.create({ name: 1n }), {
      code: "invalid_argument",
      message: /BigInt/,
    });
    await assert.rejects(client.roles.create({ name: "x".repeat(16 * MIB) }), {
      code: "input_too_large",
    });
    assert.deepEqual(calls, []);
  });
});

describe("createClient refuses at once", () => {
  const mistakes = [
    [
      "baseUrl",
      [
        undefined,
        7,
        "",
        "localhost:3000",
        "ftp://stub.test",
        "http://stub.test?a",
        "http://stub.test\n",
      ],
    ],
    ["baseUrl", ["http://user:secret@stub.test"]],
    ["apiKey", ["secret\n", "secret€", 7]],
    ["fetch", ["secret"]],
    ["timeoutMs", [-1, Number.NaN, "5"]],
    ["retries", [-1]],
    ["record", ["later", true]],
    ["onRecordError", [{}]],
    ["waitUntil", [1]],
  ];
  for (const [option, values] of mistakes) {
    test(`a bad ${option}, by name and without quoting a secret`, () => {
      for (const value of values) {
        assert.throws(
          () => createClient({ baseUrl, [option]: value }),
          (error) => {
            assert.ok(error instanceof GovernedToolsError);
            assert.deepEqual(
              [error.code, error.path],
              ["invalid_option", [option]],
            );
            assert.match(error.message, new RegExp(option));
            return !inspect(error).includes("secret");
          },
        );
      }
    });
  }

  test("no options at all", () => {
    assert.throws(() => createClient(), {
      code: "invalid_option",
      message: /baseUrl/,
    });
    assert.throws(() => createClient(baseUrl), {
      code: "invalid_option",
      message: /must be an object/,
    });
  });
});

describe("deadlines and signals", () => {
  test("the default deadline is 30 seconds, and holds though fetch has no signal", async (t) => {
    const advance = fakeTime(t);
    const call = tracked(answering(never).health());
    await advance(29_999, 10_000);
    assert.equal(call.done, false);
    await advance(1);
    assert.equal(call.error.code, "timeout");
  });

  test("a deadline longer than a timer's range does not fire early", async (t) => {
    const advance = fakeTime(t);
    const call = tracked(
      answering(never).health({ timeoutMs: 2 ** 31 + 1_000 }),
    );
    await advance(2 ** 31 - 1, 2 ** 31);
    assert.equal(call.done, false);
    await advance(1_001, 1_001);
    assert.equal(call.error.code, "timeout");
  });

  test("a chosen deadline aborts the request, and only one that is unfinished", async () => {
    const signals = [];
    const fetch = (_, { signal }) =>
      signals.push(signal) === 1 ? Response.json({}) : never();
    const client = createClient({ baseUrl, fetch });
    await client.health({ timeoutMs: 60_000 });
    await assert.rejects(client.health({ timeoutMs: 5 }), { code: "timeout" });
    assert.deepEqual(
      signals.map(({ aborted }) => aborted),
      [false, true],
    );
  });

  test("the deadline covers a body that stalls, and closes its connection", async (t) => {
    const server = createServer((_, response) => response.write('{"status":'));
    await once(server.listen(0, "127.0.0.1"), "listening");
    t.after(() => server.close().closeAllConnections());
    const advance = fakeTime(t);
    const headersRead = Promise.withResolvers();
    const client = createClient({
      baseUrl: `http://127.0.0.1:${server.address().port}`,
      fetch: (url, init) => fetch(url, init).finally(headersRead.resolve),
    });
    const call = tracked(client.health());
    const [, response] = await once(server, "request");
    const closed = once(response, "close");
    await headersRead.promise;
    await advance(30_000, 30_000);
    assert.equal(call.error.code, "timeout");
    await closed;
  });

  test("an abort rejects with its reason, and leaves no listener behind", async () => {
    const controller = new AbortController();
    const { signal } = controller;
    await answering(() => Response.json({})).health({ signal });
    assert.deepEqual(getEventListeners(signal, "abort"), []);
    const call = answering(never).health({ signal });
    controller.abort("enough");
    await assert.rejects(call, (error) => error === "enough");
    assert.deepEqual(getEventListeners(signal, "abort"), []);
  });

  test("a signal that is already aborted sends nothing", async () => {
    const { calls, client } = listening();
    await assert.rejects(client.health({ signal: AbortSignal.abort() }), {
      name: "AbortError",
    });
    await assert.rejects(client.health({ signal: "soon" }), {
      code: "invalid_option",
      path: ["signal"],
    });
    assert.deepEqual(calls, []);
  });
});

describe("an answer may be 64 MiB", () => {
  test("just under and just over", async () => {
    const sized = (bytes) =>
      answering(() => new Response("x".repeat(bytes))).metrics();
    assert.equal((await sized(64 * MIB)).length, 64 * MIB);
    await assert.rejects(sized(64 * MIB + 1), { code: "answer_too_large" });
  });

  test("an endless one is cancelled", async () => {
    const stream = Promise.withResolvers();
    const pull = (controller) => controller.enqueue(new Uint8Array(MIB));
    const endless = () =>
      new Response(new ReadableStream({ pull, cancel: stream.resolve }));
    await assert.rejects(answering(endless).health(), {
      code: "answer_too_large",
    });
    await stream.promise;
  });

  test("a character split between chunks is read whole", async () => {
    const bytes = [...new TextEncoder().encode('\ufeff"é😀"')].map((byte) =>
      Uint8Array.of(byte),
    );
    assert.equal(
      await answering(() => new Response(ReadableStream.from(bytes))).health(),
      "é😀",
    );
  });
});

describe("the methods that need a gate", () => {
  const methods = [
    (client, options) => client.approvals.withdraw("a1", "not needed", options),
    (client, options) =>
      client.gate.approvals({ status: "pending", text: "a b" }, options),
    (client, options) => client.gate.calls({ ruleId: "r1" }, options),
    (client, options) =>
      client.gate.settlePayment(
        "h1",
        { executed: false },
        "nothing ran",
        options,
      ),
  ];

  test("use routes under /api/gate/", async () => {
    const { calls, client } = listening();
    for (const method of methods) await method(client);
    assert.deepEqual(
      calls.map(({ url, init }) => [
        init.method,
        url.slice(baseUrl.length),
        init.body,
      ]),
      [
        ["POST", "/api/gate/approvals/a1/withdraw", '{"reason":"not needed"}'],
        ["GET", "/api/gate/approvals?status=pending&text=a+b", undefined],
        ["GET", "/api/gate/calls?ruleId=r1", undefined],
        [
          "POST",
          "/api/gate/payments/h1/settle",
          '{"executed":false,"reason":"nothing ran"}',
        ],
      ],
    );
  });

  test("say so after any 404 but a gate's", async () => {
    const noRoute =
      '{"message":"Route GET:/api/gate/calls not found","error":"Not Found","statusCode":404}';
    const notFound = (body, headers) =>
      answering(() => new Response(body, { status: 404, headers }));
    for (const method of methods) {
      for (const body of [noRoute, '{"error":"not found"}', "<html>", null])
        await assert.rejects(method(notFound(body)), {
          code: "gate_required",
          message: /needs a gate/,
        });
      await assert.rejects(
        method(
          notFound('{"error":"approval not found"}', {
            "governed-tools-gate": "1",
          }),
        ),
        { status: 404 },
      );
      await assert.rejects(method(answering(() => new Response(null))), {
        code: "protocol_error",
      });
    }
  });

  test("refuse an unknown filter or option unsent", async () => {
    const { calls, client } = listening();
    const refused = (call, key) =>
      assert.rejects(call, { code: "invalid_option", path: [key] });
    for (const method of methods)
      await refused(method(client, { timeout: 5 }), "timeout");
    await refused(client.gate.approvals({ state: "pending" }), "state");
    await refused(client.gate.calls({ session: "s1" }), "session");
    await refused(
      client.gate.settlePayment("h1", { executionId: "e1" }, "it ran"),
      "executionId",
    );
    assert.deepEqual(calls, []);
  });
});
