import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import {
  DEFAULT_KH_WORKFLOW_ID,
  paymentRequest,
  registerSbo3lKeeperHubTool,
  SBO3LClient,
  sbo3lKeeperHubTool,
} from "governed-tools/sbo3l";
import {
  answering,
  ask,
  cappedPolicy,
  DAEMON_KEY,
  defaultPolicy,
  payment,
  recording,
} from "../support/payments.mjs";

const endpoint = "http://127.0.0.1:8730";
const [allowed] = recording("allow").steps;
const [denied] = recording("deny-default-policy").steps;
const alwaysAllows = { submit: async () => allowed.response };

const fetching = (fetch, options) =>
  new SBO3LClient({ endpoint, fetch, ...options });
const gateClient = (payments) => createGate({ payments }).paymentClient();
const withReference = ({ response }) => ({
  ...response,
  receipt: { ...response.receipt, execution_ref: "kh-example123" },
});

describe("the official tools' recorded envelopes", () => {
  const shared = gateClient(defaultPolicy());
  const CLIENTS = {
    "deny-budget": gateClient(cappedPolicy("0")),
    "requires-human": gateClient({
      ...defaultPolicy(),
      default_decision: "requires_human",
    }),
    "auth-required": fetching(
      createGate({ users: [{ email: "agent@example.test", apiKey: "unsent" }] })
        .fetch,
    ),
    "sub-cent": fetching(
      answering(500, recording("sub-cent-amount").steps[0].response),
    ),
    "connection-refused": fetching(() =>
      Promise.reject(new TypeError("fetch failed")),
    ),
    timeout: fetching(() => new Promise(() => {}), { timeoutMs: 20 }),
    "non-json-error": fetching(answering(502, "<html>Bad Gateway</html>")),
    "non-problem-error": fetching(answering(500, '{"message":"boom"}')),
    "non-json-200": fetching(answering(200, "hello")),
    "empty-200": fetching(answering(200, "{}")),
    "extra-field-200": fetching(
      answering(200, { ...allowed.response, new_field: 1 }),
    ),
    "execution-ref-on-allow": fetching(answering(200, withReference(allowed))),
    "execution-ref-on-deny": fetching(answering(200, withReference(denied))),
  };
  const EXEMPT = {
    "async-client": "Python only: every JavaScript client is async",
    "decision-flipped":
      "the official tools report this forgery as an allow; see the test below",
  };
  /** Where the two official tools disagree we follow Python's, except for JavaScript's own type names and leniency. */
  const AS_TYPESCRIPT = /^(input-|extra-field-200)/;
  /** These cases' recorded requests or policies are not available, so their hashes and rule names cannot repeat. */
  const OTHER_HASHES = /^(deny-budget|extra-field-200|execution-ref)/;

  for (const {
    name,
    input,
    options = {},
    output,
    typescriptOutput,
  } of recording("tool-envelopes").cases) {
    if (name in EXEMPT) continue;
    test(name, async (t) => {
      Object.assign(process.env, options.env);
      t.after(() => delete process.env.SBO3L_KEEPERHUB_WORKFLOW_ID);
      const key = options.idempotency_key_raises
        ? () => Promise.reject(new Error("nope"))
        : options.idempotency_key && (() => options.idempotency_key);
      const tool = sbo3lKeeperHubTool({
        client: CLIENTS[name] ?? shared,
        workflowId: options.workflow_id,
        idempotencyKey: key,
      });
      const { approval_id: _approval, ...envelope } = await ask(tool, input);
      const official = JSON.parse(
        AS_TYPESCRIPT.test(name) ? typescriptOutput : output,
      );
      const varying = [
        "audit_event_id",
        "detail",
        ...(OTHER_HASHES.test(name)
          ? ["request_hash", "policy_hash", "matched_rule_id", "deny_code"]
          : []),
      ];
      const comparable = (given) =>
        Object.entries(given).map(([field, value]) => [
          field,
          varying.includes(field) || value,
        ]);
      const expected = official.decision
        ? {
            decision: null,
            kh_workflow_id_advisory: null,
            kh_execution_ref: null,
            ...official,
          }
        : official;
      assert.deepEqual(comparable(envelope), comparable(expected));
    });
  }
});

test("an outer decision that disagrees with its receipt is an error", async () => {
  const tool = sbo3lKeeperHubTool({
    client: { submit: async () => ({ ...denied.response, decision: "allow" }) },
  });
  assert.equal((await ask(tool, denied.body)).error, "invalid_receipt");
});

test("with publicKey, an invented execution_ref is an error", async () => {
  const tool = sbo3lKeeperHubTool({
    client: { submit: async () => withReference(allowed) },
    publicKey: DAEMON_KEY,
  });
  assert.equal((await ask(tool, allowed.body)).error, "invalid_receipt");
});

test("the descriptor has its defaults, and a description whose example is a valid request", () => {
  const { name, description, parameters } = sbo3lKeeperHubTool({
    client: alwaysAllows,
  });
  assert.equal(name, "sbo3l_keeperhub_payment_request");
  assert.equal(DEFAULT_KH_WORKFLOW_ID, "m4t4cnpmhv8qquce3bv3c");
  assert.deepEqual(
    [parameters.required, parameters.properties.aprp_json.type],
    [["aprp_json"], "string"],
  );
  const example = JSON.parse(description.split("Example: ")[1]);
  assert.deepEqual(paymentRequest(example), example);
  assert.match(description, /no money has moved/);
  const renamed = sbo3lKeeperHubTool({
    client: alwaysAllows,
    name: "pay",
    description: "Pays.",
  });
  assert.deepEqual([renamed.name, renamed.description], ["pay", "Pays."]);
});

test("func takes text, an object or { aprp_json }, and hands the client an object", async () => {
  const seen = [];
  const { func } = sbo3lKeeperHubTool({
    client: {
      submit: async (request) => seen.push(request) && allowed.response,
    },
  });
  const text = JSON.stringify(allowed.body);
  const inputs = [
    text,
    allowed.body,
    { aprp_json: text },
    JSON.stringify({ aprp_json: text }),
    { aprp_json: allowed.body },
  ];
  for (const input of inputs)
    assert.equal(JSON.parse(await func(input)).decision, "allow");
  assert.deepEqual(seen, Array(inputs.length).fill(allowed.body));
});

test("func never throws at a model", async () => {
  const cycle = {};
  cycle.self = cycle;
  const tool = sbo3lKeeperHubTool({ client: alwaysAllows });
  for (const input of [
    undefined,
    null,
    1n,
    cycle,
    "[".repeat(100_000),
    '{"a":"\uD800"}',
    '{"a":1e999}',
    `"${"x".repeat(3 << 20)}"`,
  ]) {
    assert.equal(typeof (await ask(tool, input)).error, "string");
  }
  const coded = Object.assign(new Error("slow down"), {
    code: "rate_limited",
    status: 429,
  });
  const submits = [
    () => Promise.reject(coded),
    () => assert.fail("at once"),
    async () => undefined,
    async () => cycle,
  ];
  const envelopes = await Promise.all(
    submits.map((submit) =>
      ask(sbo3lKeeperHubTool({ client: { submit } }), "{}"),
    ),
  );
  assert.deepEqual(envelopes[0], {
    error: "rate_limited",
    status: 429,
    detail: "slow down",
  });
  assert.ok(envelopes.every(({ error }) => typeof error === "string"));
});

test("mistakes in the options show at set-up", () => {
  const keeperhub = {
    webhookUrl: "http://127.0.0.1:1/webhook",
    token: "wfb_secret",
  };
  const mistakes = [
    [{ client: {} }, /submit/],
    [{ keeperhub }, /publicKey/],
    [
      {
        keeperhub: { ...keeperhub, token: "kh_secret" },
        publicKey: DAEMON_KEY,
      },
      /kh_ key only reads/,
    ],
    [{ keeperHub: keeperhub }, /keeperhub/],
    [{ idempotencyKey: "fixed" }, /idempotencyKey/],
  ];
  for (const [options, named] of mistakes) {
    const isClear = ({ code, message }) =>
      code === "invalid_option" &&
      named.test(message) &&
      !message.includes("secret");
    assert.throws(
      () => sbo3lKeeperHubTool({ client: alwaysAllows, ...options }),
      isClear,
    );
  }
});

test("a gate's approval id reaches the caller, beside the daemon's shape", async () => {
  const client = gateClient(cappedPolicy("100"));
  const answer = await client.submit(payment("5"));
  assert.equal(typeof answer.approvalId, "string");
  assert.equal(Object.keys(answer).includes("approvalId"), false);
  const { decision, approval_id } = await ask(
    sbo3lKeeperHubTool({ client }),
    payment("6"),
  );
  assert.deepEqual(
    [decision, typeof approval_id],
    ["requires_human", "string"],
  );
});

describe("registerSbo3lKeeperHubTool", () => {
  const options = { client: alwaysAllows };

  for (const method of ["registerFunction", "register_function"]) {
    test(`calls ${method} with a function map`, () => {
      const agent = {
        [method](functions) {
          this.registered = functions;
        },
      };
      const { name, func } = registerSbo3lKeeperHubTool(agent, options);
      assert.deepEqual(agent.registered, { [name]: func });
    });
  }

  for (const property of ["functionMap", "function_map"]) {
    test(`adds to ${property}, as an object or a Map`, () => {
      const [plain, map] = [{ other: 1 }, new Map()];
      const { name, func } = registerSbo3lKeeperHubTool(
        { [property]: plain },
        options,
      );
      assert.deepEqual(plain, { other: 1, [name]: func });
      assert.equal(
        registerSbo3lKeeperHubTool({ [property]: map }, options).func,
        map.get(name),
      );
    });
  }

  test("otherwise says what it looked for", () => {
    for (const agent of [{}, null]) {
      const message =
        /registerFunction.*register_function.*functionMap.*function_map/;
      assert.throws(() => registerSbo3lKeeperHubTool(agent, options), {
        code: "unsupported_agent",
        message,
      });
    }
  });
});
