// The JSON Schemas are generated from the types. This checks that they also agree with the rules beyond the types.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import Ajv from "ajv";
import { parse } from "yaml";
import { exits, sha256, workspace } from "../support/command.mjs";

const schemaFile = (name) =>
  JSON.parse(
    readFileSync(
      new URL(import.meta.resolve(`governed-tools/schemas/${name}`)),
      "utf8",
    ),
  );
const SCHEMAS = Object.fromEntries(
  ["config.json", "policy.json", "payments.json"].map((name) => [
    name,
    schemaFile(name),
  ]),
);
const validate = new Ajv({ schemas: SCHEMAS, allowUnionTypes: true }).getSchema(
  "config.json",
);

const approval = () => ({
  minApprovals: 1,
  approverEmails: ["approver@example.com"],
  forbidRequester: true,
  expiresInMs: 1000,
});

/** Uses every key that the schemas know. */
const FULL = {
  $schema: "config.json",
  name: "office",
  database: "gate.db",
  signingKeyFile: "key.pem",
  rateLimit: { requestsPerSecond: 100, bytesPerMinute: 1_000_000 },
  serve: {
    host: "127.0.0.1",
    port: 1,
    allowedOrigins: ["https://app.example.com"],
  },
  users: [
    {
      email: "agent@example.com",
      admin: false,
      approver: false,
      auditor: false,
      caller: true,
      apiKeySha256: sha256("key"),
      agents: ["bot"],
    },
    { email: "approver@example.com", approver: true },
  ],
  policy: {
    $schema: "policy.json",
    skills: {
      "pay@1": {
        description: "Pays",
        riskTier: "high",
        approval: { ...approval(), above: { field: "amount", value: 5 } },
        keep: { input: "private", output: "hash" },
      },
    },
    roles: {
      clerk: {
        description: "Pays",
        grants: ["pay@1"],
        limits: {
          run: { maxSkillInvocations: 1, maxTokens: 1 },
          skills: {
            "pay@1": {
              maxInvocationsPerRun: 1,
              maxAmountPerInvocation: 1,
              amountField: "amount",
              allowlist: { field: "to", values: ["a"] },
              pathScope: { field: "path", prefix: "/data" },
              quotas: [
                { key: "spend", field: "amount", max: 1, window: "day" },
              ],
            },
          },
        },
      },
      auditor: {},
    },
    agents: { bot: { role: "clerk", description: "Pays" } },
    conflicts: [{ roles: ["clerk", "auditor"], description: "Apart" }],
    values: {},
    rules: [
      {
        id: "daily",
        skills: ["pay@1"],
        roles: ["clerk"],
        when: "args.amount > 1",
        unless: "args.amount > 9",
        over: { sum: "args.amount", per: "args.to", max: 5, window: "day" },
        effect: "ask",
        approval: approval(),
        reason: "Too much",
        observe: true,
      },
    ],
  },
  payments: {
    $schema: "payments.json",
    version: 1,
    policy_id: "full",
    description: "All keys",
    default_decision: "deny",
    agents: [{ agent_id: "bot", status: "active", policy_role: "buyer" }],
    budgets: [
      {
        agent_id: "bot",
        scope: "per_provider",
        scope_key: "api",
        cap_usd: "1",
        soft_cap_usd: "1",
      },
    ],
    providers: [
      {
        id: "api",
        url: "https://api.example.com",
        status: "trusted",
        cert_pin_sha256: null,
      },
    ],
    recipients: [
      {
        address: `0x${"1".repeat(40)}`,
        chain: "base",
        status: "allowed",
        label: "Vendor",
      },
    ],
    rules: [
      {
        id: "small",
        effect: "allow",
        deny_code: "none",
        when: "input.amount_usd <= 1",
      },
    ],
    emergency: { freeze_all: false, paused_agents: ["bot"] },
  },
  paymentApproval: approval(),
  keeperhub: {
    webhookUrl: "https://example.com/webhook",
    timeoutMs: 1000,
    retries: 1,
  },
  jwtPublicKey:
    "ea4a6c63e29c520abef5507b132ec5f9954776aebebe7b92421eea691446d22c",
  memoryLimit: 1_000_000,
  keep: { input: "hash", output: "chain" },
  deniedInput: "none",
  retention: { keepFor: "90d", archiveTo: "archive" },
  notify: [
    {
      urlEnv: "URL",
      secretEnv: "SECRET",
      format: "standard",
      on: ["call.denied"],
      includeInput: true,
    },
  ],
  publicUrl: "https://gate.example.com",
  hook: {
    agent: "bot",
    tools: { Pay: "pay@1" },
    unmapped: "pass",
    approvalWaitMs: 1,
  },
  mcp: {
    agent: "bot",
    tools: { pay: "pay@1" },
    approvalWaitMs: 1,
    servers: {
      local: {
        command: ["server"],
        env: ["HOME"],
        prefix: "local_",
        tools: { pay: "pay@1" },
      },
      remote: {
        url: "https://example.com/mcp",
        tokenEnv: "TOKEN",
        headersEnv: { "X-API-Key": "API_KEY" },
        tools: { charge: "pay@1" },
      },
    },
  },
};

/** Every place in `value`, with the schema that describes it. */
function* places(value, schema, file, path = []) {
  const reference = (schema.oneOf?.at(-1) ?? schema).$ref;
  if (reference) {
    const [name, ...pointer] = reference.split(/#?\//);
    const target = pointer.reduce(
      (parent, key) => parent[key],
      SCHEMAS[name || file],
    );
    return yield* places(value, target, name || file, path);
  }
  yield { path, value, schema };
  for (const [key, child] of typeof value === "object"
    ? Object.entries(value ?? {})
    : []) {
    yield* places(
      child,
      schema.items ?? schema.properties?.[key] ?? schema.additionalProperties,
      file,
      [...path, key],
    );
  }
}
const PLACES = [...places(FULL, SCHEMAS["config.json"], "config.json")];

function changed(path, value) {
  const config = structuredClone(FULL);
  path.slice(0, -1).reduce((parent, key) => parent[key], config)[path.at(-1)] =
    value;
  return JSON.parse(JSON.stringify(config));
}

/** What `policy check` says of each config, all in one run: a problem, or undefined. */
async function problemsOf(t, configs) {
  const files = Object.fromEntries(
    configs.map((config, index) => [`${index}.json`, config]),
  );
  const { stdout } = await workspace(t, files).run([
    "policy",
    "check",
    "--json",
    ...Object.keys(files),
  ]);
  const { problems } = JSON.parse(stdout);
  return Object.keys(files).map((file) =>
    problems.find((problem) => problem.startsWith(`${file}:`)),
  );
}

test("a config that uses every key of the schemas is accepted by both", async (t) => {
  assert.ok(validate(FULL), JSON.stringify(validate.errors));
  assert.deepEqual(await problemsOf(t, [FULL]), [undefined]);
  for (const { schema, path } of PLACES) {
    const used = PLACES.filter((other) => other.schema === schema).flatMap(
      ({ value }) => Object.keys(value ?? {}),
    );
    for (const key of Object.keys(schema.properties ?? {}))
      assert.ok(used.includes(key), `${path}: ${key}`);
  }
});

/** The core takes these, but a file may not hold them, or may not use this choice here. */
const NOT_IN_FILES = {
  "users.0": ["apiKey"],
  "users.1": ["apiKey"],
  keeperhub: ["token"],
  paymentApproval: ["above"],
  "policy.rules.0.approval": ["above"],
  "payments.default_decision": ["allow"],
};

test("the schemas have the same keys and choices as the core", async (t) => {
  // Far from every real name, so that the answer lists them all.
  const stranger = "9".repeat(40);
  const closed = PLACES.filter(
    ({ schema }) => schema.enum || schema.properties,
  );
  const configs = closed.map(({ path, schema }) =>
    schema.enum ? changed(path, stranger) : changed([...path, stranger], 1),
  );
  for (const [index, problem] of (await problemsOf(t, configs)).entries()) {
    const { path, schema } = closed[index];
    const skipped = ["$schema", ...(NOT_IN_FILES[path.join(".")] ?? [])];
    const comparable = (names) =>
      names.filter((name) => !skipped.includes(name)).sort();
    const listed =
      /expected one of: (.*)$/.exec(problem)?.[1].split(", ") ?? [];
    assert.deepEqual(
      comparable(listed),
      comparable(schema.enum ?? Object.keys(schema.properties)),
      path.join("."),
    );
  }
});

/** Mistakes between two places, which no schema can see. */
const CROSS_REFERENCE =
  /is not declared|is not granted|at least minApprovals|is not in (agents|providers)/;

test("the schemas and the core agree on missing keys, wrong types and numbers out of range", async (t) => {
  const cases = PLACES.filter(
    ({ path }) => path.length > 0 && path.at(-1) !== "$schema",
  ).flatMap(({ path, value }) => {
    const numbers = typeof value === "number" ? [-1, 0, 1.5, "1"] : [7];
    const emptied = Array.isArray(value) ? [[]] : [];
    return [undefined, null, ...numbers, ...emptied].map((wrong) => ({
      path,
      wrong,
      config: changed(path, wrong),
    }));
  });
  const problems = await problemsOf(
    t,
    cases.map(({ config }) => config),
  );
  const disagreements = cases.flatMap(({ path, wrong, config }, index) => {
    const problem = problems[index];
    const agree = validate(config)
      ? !problem || CROSS_REFERENCE.test(problem)
      : problem;
    return agree
      ? []
      : `${path.join(".")} = ${JSON.stringify(wrong)}: ${problem ?? "only the schema refuses it"}`;
  });
  assert.ok(cases.length > 400);
  assert.deepEqual(disagreements, []);
});

test("the starter config fits the schema that it names", async (t) => {
  const { run, read } = workspace(t);
  exits(0, await run(["init"]));
  const text = read("governed-tools.yaml");
  const [, named] = /\$schema=\.\/node_modules\/governed-tools\/(\S+)/.exec(
    text,
  );
  assert.deepEqual(
    JSON.parse(
      readFileSync(new URL(`../../${named}`, import.meta.url), "utf8"),
    ),
    SCHEMAS["config.json"],
  );
  assert.ok(validate(parse(text)), JSON.stringify(validate.errors));
});
