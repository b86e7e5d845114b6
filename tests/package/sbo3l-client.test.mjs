import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { getEventListeners } from "node:events";
import { describe, test } from "node:test";
import { inspect } from "node:util";
import * as sbo3l from "governed-tools/sbo3l";
import {
  answering,
  DAEMON_KEY,
  payment,
  recording,
} from "../support/payments.mjs";

const {
  SBO3LClient,
  SBO3LError,
  SBO3LTransportError,
  paymentRequest,
  verifyReceipt,
  VERSION,
} = sbo3l;
const endpoint = "http://127.0.0.1:8730";
const [allowed, otherAllowed] = recording("allow").steps;
const [denied] = recording("deny-default-policy").steps;
const never = () => new Promise(() => {});

const submitTo = (fetch, options) =>
  new SBO3LClient({ endpoint, fetch, ...options }).submit(allowed.body);

function spied(options, answer = JSON.stringify(allowed.response)) {
  const calls = [];
  const fetch = async (url, init) => {
    calls.push({ url, ...init });
    return { status: 200, text: async () => answer };
  };
  return { calls, client: new SBO3LClient({ endpoint, fetch, ...options }) };
}

test("exports every name of the official SDK but uniswap, also by subpath", async () => {
  const missing = recording("oracles/ts-sdk").exports.filter(
    (name) => !(name in sbo3l),
  );
  assert.deepEqual(missing, ["uniswap"]);
  const subpaths = {
    passport: "verifyOrThrow",
    auth: "authHeader",
    types: "isCapsuleV2",
    "cross-agent": "signChallenge",
  };
  for (const [subpath, name] of Object.entries(subpaths)) {
    assert.equal(
      (await import(`governed-tools/sbo3l/${subpath}`))[name],
      Reflect.get(sbo3l, name),
    );
  }
  assert.equal(
    (await import("governed-tools/sbo3l/cross-agent")).jcsBytes,
    sbo3l.crossAgentJcsBytes,
  );
});

describe("requests", () => {
  test("submit posts once, as the official SDK does, under this package's name", async () => {
    const { calls, client } = spied({
      endpoint: `${endpoint}/`,
      auth: "secret",
      userAgent: "app/2",
    });
    assert.deepEqual(
      await client.submit(allowed.body, {
        idempotencyKey: "key-0000000000000001",
      }),
      allowed.response,
    );
    const [{ signal, ...call }, ...later] = calls;
    assert.deepEqual(call, {
      url: `${endpoint}/v1/payment-requests`,
      method: "POST",
      body: JSON.stringify(allowed.body),
      headers: {
        "Content-Type": "application/json",
        Accept: "application/json",
        "User-Agent": `governed-tools/${VERSION} app/2`,
        Authorization: "Bearer secret",
        "Idempotency-Key": "key-0000000000000001",
      },
    });
    assert.ok(signal instanceof AbortSignal);
    assert.deepEqual(later, []);
    assert.equal(client.endpoint, endpoint);
    assert.equal(client.passport.verify, sbo3l.verify);
    assert.doesNotMatch(
      inspect(client, { depth: null, showHidden: true }),
      /secret/,
    );
  });

  test("health sends no token and no body", async () => {
    const { calls, client } = spied({ auth: "secret" }, "ok\n");
    assert.equal(await client.health(), true);
    assert.deepEqual(calls[0].headers, {
      Accept: "text/plain",
      "User-Agent": `governed-tools/${VERSION}`,
    });
    assert.equal("body" in calls[0], false);
    assert.equal(
      await new SBO3LClient({ endpoint, fetch: answering(503, "ok") }).health(),
      false,
    );
  });

  test("a JWT supplier is asked on each submit, and its error is not wrapped", async () => {
    const failure = new Error("vault is down");
    const tokens = ["one", "two"];
    const supplier = async () => tokens.shift() ?? Promise.reject(failure);
    const { calls, client } = spied({
      auth: { kind: "jwt-supplier", supplier },
    });
    await client.submit(allowed.body);
    await client.submit(allowed.body);
    await assert.rejects(
      client.submit(allowed.body),
      (error) => error === failure,
    );
    assert.deepEqual(
      calls.map((call) => call.headers.Authorization),
      ["Bearer one", "Bearer two"],
    );
  });

  test("calls started together keep their own async context", async () => {
    const context = new AsyncLocalStorage();
    const fetch = async (_url, { body }) => {
      assert.equal(context.getStore(), JSON.parse(body).task_id);
      return Response.json(allowed.response);
    };
    const client = new SBO3LClient({
      endpoint,
      fetch,
      auth: { kind: "jwt-supplier", supplier: async () => "jwt" },
    });
    const tool = sbo3l.sbo3lKeeperHubTool({ client });
    const tasks = Array.from({ length: 50 }, (_, index) => `task-${index}`);
    const outputs = await Promise.all(
      tasks.map((task_id) => context.run(task_id, tool.func, { task_id })),
    );
    assert.ok(
      outputs.every((output) => JSON.parse(output).decision === "allow"),
    );
  });

  test("bad options and arguments are refused before anything is sent, without quoting a token", async () => {
    const mistakes = [
      { endpoint: undefined },
      { endpoint: "localhost:8730" },
      { publicKey: "" },
      { timeoutMs: -1 },
    ];
    for (const options of [
      ...mistakes,
      { auth: { kind: "basic" } },
      { auth: { kind: "bearer" } },
      { auth: "secret\r\nX-Injected: 1" },
    ]) {
      const isClear = ({ code, message }) =>
        code === "invalid_option" && !message.includes("secret");
      assert.throws(() => spied(options), isClear, JSON.stringify(options));
    }
    const { calls, client } = spied();
    await assert.rejects(
      client.submit(allowed.body, { idempotencyKey: "a\nb" }),
      { code: "invalid_option" },
    );
    await assert.rejects(client.submit({ task_id: "x".repeat(2 << 20) }), {
      code: "input_too_large",
    });
    await assert.rejects(client.submit({ amount: 1n }), {
      code: "invalid_argument",
    });
    assert.deepEqual(calls, []);
  });
});

describe("errors", () => {
  test("an error body that is no problem document still gives an SBO3LError", async () => {
    await assert.rejects(submitTo(answering(502, "x".repeat(600))), {
      name: "SBO3LError",
      code: "transport.unparseable_error",
      status: 502,
      message: `transport.unparseable_error: Daemon returned non-JSON error body — ${"x".repeat(512)}`,
    });
    await assert.rejects(submitTo(answering(201, '{ "a": 1 }')), (error) => {
      assert.ok(
        error instanceof SBO3LError && sbo3l.isProblemDetail(error.problem),
      );
      assert.deepEqual(
        [error.code, error.problem.detail],
        ["transport.unexpected_error_shape", '{"a":1}'],
      );
      return true;
    });
  });

  test("a failed fetch gives an SBO3LTransportError with its cause", async () => {
    const cause = new TypeError("socket hang up");
    await assert.rejects(
      submitTo(() => Promise.reject(cause)),
      { name: "SBO3LTransportError", message: cause.message, cause },
    );
    await assert.rejects(
      submitTo(() => Promise.reject(7)),
      { message: "fetch failed", cause: 7 },
    );
  });

  for (const body of [
    "hello",
    "{}",
    "null",
    '{"decision":"allow"}',
    '{"decision":"maybe","receipt":{}}',
  ]) {
    test(`a 200 of ${body} is no decision`, () =>
      assert.rejects(submitTo(answering(200, body)), SBO3LTransportError));
  }

  const stalls = {
    "a fetch that ignores its signal": { fetch: never },
    "a body that stalls": {
      fetch: async () => new Response(new ReadableStream()),
    },
    "a token supplier that stalls": {
      fetch: never,
      auth: { kind: "jwt-supplier", supplier: never },
    },
  };
  for (const [name, options] of Object.entries(stalls)) {
    test(`the timeout covers ${name}`, async () => {
      const submitted = new SBO3LClient({
        endpoint,
        timeoutMs: 20,
        ...options,
      }).submit(allowed.body);
      await assert.rejects(submitted, {
        name: "SBO3LTransportError",
        message: "sbo3l: timeout",
      });
    });
  }

  test("aborting stops the request, and no call leaves a listener on the signal", async () => {
    const controller = new AbortController();
    const { signal } = controller;
    await spied().client.submit(allowed.body, { signal });
    await spied().client.health({ signal });
    assert.deepEqual(getEventListeners(signal, "abort"), []);

    const sent = Promise.withResolvers();
    const fetch = (_url, init) => never(sent.resolve(init.signal));
    const submitted = new SBO3LClient({ endpoint, fetch }).submit(
      allowed.body,
      { signal },
    );
    const fetchSignal = await sent.promise;
    const cause = new Error("user left");
    controller.abort(cause);
    await assert.rejects(submitted, {
      name: "SBO3LTransportError",
      message: "user left",
      cause,
    });
    assert.equal(fetchSignal.aborted, true);
    assert.deepEqual(getEventListeners(signal, "abort"), []);
  });
});

describe("receipts", () => {
  const { receipt } = allowed.response;
  const publicKey = DAEMON_KEY;

  test("verifyReceipt checks the signature, and the request when given one", () => {
    assert.deepEqual(verifyReceipt(receipt, { publicKey }), { ok: true });
    assert.deepEqual(
      verifyReceipt(JSON.stringify(receipt), {
        publicKey,
        request: allowed.body,
      }),
      {
        ok: true,
      },
    );
    assert.equal(
      verifyReceipt(receipt, { publicKey, request: otherAllowed.body }).code,
      "request_mismatch",
    );
    assert.equal(
      verifyReceipt(receipt, { publicKey: "ab".repeat(32) }).code,
      "signature_invalid",
    );
    for (const change of [
      { decision: "deny" },
      { execution_ref: "kh-1" },
      { policy_version: 2 },
    ]) {
      assert.equal(
        verifyReceipt({ ...receipt, ...change }, { publicKey }).code,
        "signature_invalid",
      );
    }
    for (const malformed of [
      undefined,
      null,
      "{",
      [],
      { ...receipt, extra: 1 },
      { ...receipt, version: 1n },
      { ...receipt, version: 2 },
      { ...receipt, receipt_type: "sbo3l.policy_receipt.v2" },
      { ...receipt, signature: { ...receipt.signature, algorithm: "rsa" } },
      `{"decision":"deny",${JSON.stringify(receipt).slice(1)}`,
    ]) {
      assert.equal(verifyReceipt(malformed, { publicKey }).code, "malformed");
    }
    for (const options of [
      undefined,
      {},
      { publicKey: "12" },
      { publicKey, requets: allowed.body },
    ]) {
      assert.throws(() => verifyReceipt(receipt, options), {
        code: "invalid_option",
      });
    }
  });

  const forgeries = [
    [
      "signature_invalid",
      {
        ...allowed.response,
        receipt: { ...receipt, execution_ref: "kh-invented" },
      },
    ],
    ["request_mismatch", otherAllowed.response],
    ["answer_mismatch", { ...allowed.response, status: "rejected" }],
    ["answer_mismatch", { ...allowed.response, deny_code: "policy.invented" }],
    ["answer_mismatch", { ...allowed.response, policy_hash: "0".repeat(64) }],
    ["answer_mismatch", { ...denied.response, decision: "allow" }, denied.body],
  ];
  for (const [reason, answer, request = allowed.body] of forgeries) {
    test(`with publicKey, submit refuses an answer for ${reason}`, async () => {
      const client = new SBO3LClient({
        endpoint,
        publicKey,
        fetch: answering(200, answer),
      });
      await assert.rejects(client.submit(request), {
        code: "invalid_receipt",
        reason,
      });
    });
  }
});

describe("paymentRequest", () => {
  test("adds a new ULID nonce and a near expiry, and keeps given ones", () => {
    const [first, second] = [payment(), payment()];
    assert.match(first.nonce, /^[0-7][0-9A-HJKMNP-TV-Z]{25}$/);
    assert.notEqual(first.nonce, second.nonce);
    assert.equal(
      Math.round((Date.parse(first.expiry) - Date.now()) / 60_000),
      5,
    );
    assert.deepEqual(paymentRequest(allowed.body), allowed.body);
  });

  test("names the field at fault", () => {
    assert.throws(() => payment(0.05), {
      code: "invalid_payment_request",
      path: ["amount", "value"],
    });
    assert.throws(() => payment("1", { memo: "hi" }), {
      reason: "schema.unknown_field",
      message: /memo/,
    });
    assert.throws(() => paymentRequest(null), {
      code: "invalid_payment_request",
    });
  });
});
