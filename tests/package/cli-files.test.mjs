// Config and policy files: the forms they are saved in, and the places of their mistakes.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import {
  exits,
  gateWorkspace,
  KEYS,
  withKey,
  workspace,
} from "../support/command.mjs";

const YAML = `skills:
  read@1:
  pay@1: { description: "see https://example.com/* é" }
roles:
  clerk:
    grants: [read@1, pay@1]
    limits: { skills: { pay@1: { maxAmountPerInvocation: 100 } } }
agents:
  bot: { role: clerk }
`;
const SAME = {
  skills: {
    "read@1": {},
    "pay@1": { description: "see https://example.com/* é" },
  },
  roles: {
    clerk: {
      grants: ["read@1", "pay@1"],
      limits: { skills: { "pay@1": { maxAmountPerInvocation: 100 } } },
    },
  },
  agents: { bot: { role: "clerk" } },
};
const onWindows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;

test("a BOM, CRLF, comments, tabs and anchors change nothing", async (t) => {
  const json = JSON.stringify(SAME, null, "\t");
  const forms = {
    "plain.yaml": YAML,
    "windows.yml": onWindows(
      `---\n# about\n${YAML.replace("roles:", "roles: # who")}`,
    ),
    "cr.yaml": YAML.replace("roles:", "# who\nroles:").replaceAll("\n", "\r"),
    "anchors.yaml": YAML.replace(
      "{ role: clerk }",
      "{ <<: &base { role: clerk } }",
    ),
    "compact.json": JSON.stringify(SAME),
    "windows.json": onWindows(json),
    "comments.json": onWindows(
      `// about\n${json.replace('"roles"', '/* "who"\n */ "roles"')} // end`,
    ),
  };
  for (const [name, text] of Object.entries(forms)) {
    const { write, serve } = gateWorkspace(t, { policy: name });
    write(name, text);
    const server = await serve(["--memory"]);
    const { policy } = await server.client(KEYS.admin).gate.policy();
    assert.equal(
      policy.skills["pay@1"].description,
      SAME.skills["pay@1"].description,
      name,
    );
    assert.deepEqual(policy.roles.clerk.limits, SAME.roles.clerk.limits, name);
    assert.deepEqual(
      policy.roles.clerk.grants.toSorted(),
      ["pay@1", "read@1"],
      name,
    );
    assert.equal(policy.agents.bot.role, "clerk", name);
    await server.stop();
  }
});

const PAYMENTS = `version: 1
policy_id: p
default_decision: deny
agents: [{ agent_id: bot, status: active }]
budgets:
  - { agent_id: bot, scope: daily, cap_usd: "10.00" }
rules:
  - id: small
    effect: allow
    when: input.amount_usd <= 1
`;

const MISTAKES = [
  [
    "p.yaml",
    YAML.replace("pay@1]", "pay@2]"),
    /^p.yaml:6:22: roles.clerk.grants\[1\]: .*did you mean "pay@1"/,
  ],
  ["p.yaml", onWindows(YAML.replace("pay@1]", "pay@2]")), /^p.yaml:6:22: /],
  [
    "p.yaml",
    YAML.replace("grants", "grant"),
    /^p.yaml:6:5: roles.clerk.grant: unknown key.*"grants"/,
  ],
  [
    "p.yaml",
    YAML.replace("role: clerk", ""),
    /^p.yaml:9:3: agents.bot.role: is required/,
  ],
  [
    "p.yaml",
    YAML.replace("100", ""),
    /^p.yaml:7:34: .*maxAmountPerInvocation: must/,
  ],
  [
    "p.yaml",
    YAML.replace("100", ".inf"),
    /^p.yaml:7:58: a number must be finite/,
  ],
  ["p.yaml", `${YAML}roles: {}\n`, /^p.yaml:10:1: .*unique/],
  [
    "p.yaml",
    YAML.replace("  bot", "\tbot"),
    /^p.yaml:9:1: not valid YAML: Tabs/,
  ],
  [
    "p.yaml",
    `${YAML}---\nskills: {}\n`,
    /^p.yaml:10:1: the file must hold one document/,
  ],
  ["p.yaml", "roles: *missing\n", /^p.yaml:1:8: no anchor &missing/],
  [
    "p.yaml",
    "roles: &all { a: *all }\n",
    /^p.yaml:1:18: an alias cannot be inside/,
  ],
  ["p.yaml", "# nothing\n", /^p.yaml:1:1: the file is empty/],
  [
    "p.json",
    '{\n  /* a\n b */ "skills": {"Pay": {}}\n}',
    /^p.json:3:18: skills.Pay: must be a skill reference/,
  ],
  ["p.json", '{"skills": {}\n "roles": {}}', /^p.json:2:2: not valid JSON/],
  ["p.json", "[]", /^p.json:1:1: must be an object/],
  [
    "m.yaml",
    PAYMENTS.replace('"10.00"', "10.00"),
    /^m.yaml:6:36: budgets\[0\].cap_usd: .*put it in quotes/,
  ],
  ["m.yaml", PAYMENTS.replace("<=", "=<"), /^m.yaml:10:5: rules\[0\].when: /],
  [
    "c.yaml",
    "database: a.db\nserve:\n  port: 99999\n",
    /^c.yaml:3:3: serve.port: must be a whole number/,
  ],
  [
    "c.yaml",
    "serve:\n  allowedOrigins: ['*']\n",
    /^c.yaml:2:20: serve.allowedOrigins\[0\]: must be an origin/,
  ],
  ["c.yaml", "serve: {}\ndatabse: a.db\n", /^c.yaml:2:1: databse: unknown key/],
  ["c.yaml", "serve: {}\npolicy:\n", /^c.yaml:2:1: policy: has no value/],
  [
    "c.yaml",
    "keeperhub:\n  webhookUrl: example.com\n",
    /^c.yaml:2:3: keeperhub.webhookUrl: must be an http/,
  ],
  [
    "p.yaml",
    YAML.replace("roles:", "role:"),
    /^p.yaml:4:1: role: unknown key; did you mean "roles"/,
  ],
  [
    "c.yaml",
    "policy: good.yaml\nmcp:\n  agent: bot\n  tools: { read: read@1, pay: pay@2 }\n",
    /^c.yaml:4:26: mcp.tools.pay: "pay@2" is not declared[^\n]*\n$/,
  ],
  [
    "c.yaml",
    "policy: gone.yaml\n",
    /^c.yaml:1:1: policy: there is no file gone.yaml/,
  ],
  [
    "c.yaml",
    "users:\n  - email: a@example.com\n    admn: true\n",
    /^c.yaml:3:5: users\[0\].admn: unknown key/,
  ],
];

test("policy check names the file, line and column of a mistake, and exits 1", async (t) => {
  const { write, run } = workspace(t, {
    "good.yaml": YAML,
    "payments.yaml": PAYMENTS,
  });
  exits(0, await run(["policy", "check", "good.yaml", "payments.yaml"]));
  for (const [name, text, message] of MISTAKES) {
    write(name, text);
    assert.match(
      exits(1, await run(["policy", "check", name])).stdout,
      message,
    );
  }
});

test("a variable in a file name, host or URL is refused by name, and no file is made for it", async (t) => {
  const { write, run, config, path } = gateWorkspace(t);
  const places = {
    database: (text) => ({ database: `${text}gate.db` }),
    signingKeyFile: (text) => ({ signingKeyFile: `${text}key.pem` }),
    policy: (text) => ({ policy: `${text}policy.yaml` }),
    payments: (text) => ({ payments: `${text}payments.yaml` }),
    "keeperhub.webhookUrl": (text) => ({
      keeperhub: { webhookUrl: `https://example.com/${text}webhook` },
    }),
    "serve.host": (text) => ({ serve: { host: text } }),
    "serve.allowedOrigins[0]": (text) => ({
      serve: { allowedOrigins: [`https://${text}example.com`] },
    }),
  };
  const cases = Object.keys(places).flatMap((place) =>
    [`\${STATE_DIR}`, "$STATE_DIR", "%STATE_DIR%"].map((variable) => ({
      place,
      variable,
    })),
  );
  const files = cases.map(({ place, variable }, index) => {
    write(`${index}.json`, { ...config, ...places[place](`${variable}.`) });
    return `${index}.json`;
  });
  write("escapes.json", {
    ...config,
    ...places["keeperhub.webhookUrl"]("caf%C3%A9"),
  });
  const { stdout } = exits(
    1,
    await run(["policy", "check", "--json", ...files, "escapes.json"]),
  );
  assert.deepEqual(
    JSON.parse(stdout).problems.map(
      (problem) => problem.replace(/^\S+ /, "").split(",")[0],
    ),
    cases.map(
      ({ place, variable }) => `${place}: holds the variable ${variable}`,
    ),
  );

  const before = readdirSync(path("."));
  assert.match(
    exits(2, await run(["serve", "--config", files[0]])).stderr,
    /variable \$\{STATE_DIR\}/,
  );
  write("0.json", { ...config, database: "~/gate.db" });
  assert.match(
    exits(2, await run(["serve", "--config", "0.json"])).stderr,
    /variable ~/,
  );
  assert.deepEqual(readdirSync(path(".")), before);
});

test("a file pasted with a Markdown fence or no-break spaces gets an error that names the cause", async (t) => {
  const json = JSON.stringify(SAME, null, 2);
  const indented = (text) =>
    text.replace(/^ +/gm, (spaces) => "\u00a0".repeat(spaces.length));
  const cases = [
    [
      "fence.yaml",
      `\`\`\`yaml\n${YAML}\`\`\`\n`,
      /:1:1: this is a Markdown code fence/,
    ],
    [
      "prose.yaml",
      `Here it is\n\n~~~\n${YAML}~~~\n`,
      /:3:1: this is a Markdown code fence/,
    ],
    [
      "fence.json",
      `\`\`\`json\n${json}\n\`\`\`\n`,
      /:1:1: this is a Markdown code fence/,
    ],
    [
      "indent.yaml",
      indented(YAML),
      /:2:1: this is a no-break space \(U\+00A0\)/,
    ],
    ["indent.json", indented(json), /:2:1: this is a no-break space/],
    [
      "mixed.yaml",
      YAML.replace("  bot", " \u2003bot"),
      /:9:2: this is an unusual space \(U\+2003\)/,
    ],
    [
      "item.yaml",
      YAML.replace(", pay", ",\u00a0pay"),
      /:6:21: this is a no-break space/,
    ],
    [
      "colon.yaml",
      "serve:\n  port:\u00a08740\n",
      /:1:1: serve: must be an object. It holds a no-break space/,
    ],
  ];
  const { run } = workspace(t, {
    ...Object.fromEntries(cases),
    "text.yaml":
      "skills:\n  a@1:\n    description: |\n      ```\n      \u00a0x\n  b@1: { description: 10\u00a0EUR }\n",
  });
  const { stdout } = exits(
    1,
    await run(["policy", "check", "--json", ...cases.map(([name]) => name)]),
  );
  const { problems } = JSON.parse(stdout);
  for (const [index, [, , message]] of cases.entries())
    assert.match(problems[index], message);
  exits(0, await run(["policy", "check", "text.yaml"]));
});

test("policy check places advice and still exits 0, while a rule that cannot be met fails it", async (t) => {
  const limits = `{ amountField: refund.amount, maxAmountPerInvocation: 1,
      allowlist: { field: to, values: ["*@example.com"] } }`;
  const { write, run, config } = gateWorkspace(t, { policy: "policy.yaml" });
  // The space and the dot in the role's name are no part of the path's syntax.
  write(
    "policy.yaml",
    YAML.replace("{ maxAmountPerInvocation: 100 }", limits).replaceAll(
      "clerk",
      "a.b c",
    ),
  );
  const lines = exits(0, await run(["policy", "check"])).stdout.split("\n");
  assert.match(
    lines[0],
    /^warning: policy.yaml:7:34: .*amountField: a dot does not descend/,
  );
  assert.match(
    lines[1],
    /^warning: policy.yaml:8:40: .*values\[0\]: an allowlist has no wildcards/,
  );
  assert.match(lines[2], /^Policy hash of policy.yaml: [0-9a-f]{64}$/);
  assert.deepEqual(lines.slice(3), ["No problems found.", ""]);

  write("governed-tools.json", {
    ...config,
    paymentApproval: { minApprovals: 2 },
  });
  const { ok, problems, warnings } = JSON.parse(
    exits(1, await run(["policy", "check", "--json"])).stdout,
  );
  assert.deepEqual([ok, problems.length, warnings.length], [false, 1, 2]);
  assert.match(
    problems[0],
    /^governed-tools.json:\d+:3: paymentApproval: needs 2 approvals/,
  );
});

test("a mistake in the mcp section does not stop serve, which has no use for it", async (t) => {
  for (const mcp of [null, { agent: "bot" }]) {
    const { run, serve } = gateWorkspace(t, { mcp });
    assert.match(exits(1, await run(["policy", "check"])).stdout, /: mcp/);
    exits(0, await (await serve(["--memory"])).stop());
  }
});

test("a mistake in a file that the config names is placed in that file, by every command", async (t) => {
  const { write, run } = gateWorkspace(t, { policy: "policy.yaml" });
  write("policy.yaml", YAML.replace("role: clerk", "role: clerc"));
  const { ok, problems } = JSON.parse(
    exits(1, await run(["policy", "check", "--json"])).stdout,
  );
  assert.equal(ok, false);
  assert.match(problems[0], /^policy.yaml:9:10: agents.bot.role: /);
  for (const args of [["serve"], ["policy", "apply"]]) {
    assert.equal(
      exits(2, await run(args, withKey(KEYS.admin))).stderr,
      `error: ${problems[0]}\n`,
    );
  }
});

test("a secret in the config is refused, and never shown", async (t) => {
  const { write, run } = workspace(t);
  const configs = [
    "users: [{ email: a@example.com, apiKey: hunter2 }]",
    "users: [{ email: a@example.com, apiKeySha256: hunter2 }]",
    "keeperhub: { webhookUrl: 'https://example.com', token: hunter2 }",
    "signingKey: hunter2",
    "users: [hunter2",
  ];
  for (const config of configs) {
    write("governed-tools.yaml", config);
    const { stdout, stderr } = exits(1, await run(["policy", "check"]));
    assert.match(stdout, /^governed-tools.yaml:1:\d+: /);
    assert.doesNotMatch(stdout + stderr, /hunter2/);
  }
});

test("a file that is missing, is not UTF-8, or is one of two configs exits 2", async (t) => {
  const { run } = workspace(t, {
    "wide.yaml": Buffer.from(`\ufeff${YAML}`, "utf16le"),
    "governed-tools.yaml": "{}",
    "governed-tools.json": "{}",
  });
  assert.match(
    exits(2, await run(["policy", "check", "gone.yaml"])).stderr,
    /gone.yaml: there is no such file/,
  );
  assert.match(
    exits(2, await run(["policy", "check", "wide.yaml"])).stderr,
    /save it as UTF-8/,
  );
  assert.match(
    exits(2, await run(["policy", "check"])).stderr,
    /both here; choose with --config/,
  );
});
