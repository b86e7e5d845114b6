// A governed tool tells the gate of the symbolic links in its input's paths, so none leads past a limit or a rule.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, renameSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, mock, test } from "node:test";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { createClient, createGate, governedTool } from "governed-tools";
import * as small from "governed-tools/client";
import { CallText, govern } from "../../pkg/internal.js";
import { workspace } from "../support/command.mjs";
import { linkedProject } from "../support/linked-project.mjs";
import { stubServer } from "../support/stub-server.mjs";

const projectOf = (t) => linkedProject(workspace(t).path("."));

function policyOf(prefix) {
  const scope = { pathScope: { field: "path", prefix } };
  return {
    skills: {
      "scoped@1": {},
      "ruled@1": {},
      "free@1": {},
      "held@1": { approval: {} },
    },
    roles: {
      coder: {
        grants: ["scoped@1", "ruled@1", "free@1", "held@1"],
        limits: { skills: { "scoped@1": scope, "held@1": scope } },
      },
    },
    agents: { bot: { role: "coder" } },
    values: { prefix },
    rules: [
      {
        id: "inside",
        skills: ["ruled"],
        unless:
          'args.files.all(f, path(f.path).within(values.prefix) && !path(f.path).glob("**/.env"))',
        effect: "deny",
      },
    ],
  };
}

const overHttp = (gate, create) =>
  create({
    baseUrl: "http://gate.test",
    apiKey: "key",
    fetch: (url, init) => gate.fetch(new Request(url, init)),
  });

const WAYS = {
  "in process": (gate) => [gate.client({ as: "runner" }), governedTool],
  "over HTTP": (gate) => [overHttp(gate, createClient), governedTool],
  "from the small entry": (gate) => [
    overHttp(gate, small.createClient),
    small.governedTool,
  ],
  "through a wrapper": (gate) => {
    const { proxy, approvals } = overHttp(gate, createClient);
    return [
      {
        proxy: { ...proxy, check: (...args) => proxy.check(...args) },
        approvals,
      },
      governedTool,
    ];
  },
};

async function open(prefix, way = "in process") {
  const users = [
    { email: "runner", apiKey: "key" },
    { email: "lead", approver: true },
  ];
  const gate = createGate({ policy: policyOf(prefix), users });
  const [client, wrap] = WAYS[way](gate);
  const { session } = await client.proxy.openSession({ label: "work" });
  const tool = (skill, options) =>
    wrap(client, session.id, "bot", `${skill}@1`, () => "ran", options);
  const outcome = (skill, input, options) =>
    tool(skill, options)(input).catch(({ code }) => code);
  const approve = ({ approvalId }) =>
    gate.client({ as: "lead" }).approvals.decide(approvalId, "approved");
  return { gate, client, sessionId: session.id, tool, outcome, approve };
}

const LEAVING = [
  "vendor",
  "vendor/secret.txt",
  "vendor/new/file",
  "dangling",
  "chain/a",
  "loop/a",
];
// The kernel takes `..` after a link, and many tools take it before.
const CLIMBING = ["vendor/../app2", "absent/../vendor/secret.txt"];
const STAYING = [
  "src/main.js",
  "lib/main.js",
  "lib/new/file",
  "new",
  "src/main.js/below",
  "x".repeat(300),
];

for (const way of Object.keys(WAYS)) {
  test(`${way}, a path passes only if it also leads inside`, async (t) => {
    const { project, alias } = projectOf(t);
    for (const prefix of [project, alias]) {
      const { outcome } = await open(prefix, way);
      const ruled = (path) =>
        outcome("ruled", { files: [{ path: `${prefix}/src` }, { path }] });
      for (const path of [...LEAVING, ...CLIMBING].map(
        (name) => `${prefix}/${name}`,
      )) {
        assert.equal(await outcome("scoped", { path }), "limit_path", path);
        assert.match(await ruled(path), /^rule_/, path);
        assert.equal(await outcome("free", { path }), "ran", path);
      }
      for (const path of STAYING.map((name) => `${prefix}/${name}`))
        assert.deepEqual(
          [await outcome("scoped", { path }), await ruled(path)],
          ["ran", "ran"],
          path,
        );
      assert.equal(await ruled(`${prefix}/notes.txt`), "rule_denied");
    }
  });
}

test("an approved call on a path through a link runs, whether it waits or is resumed", async (t) => {
  const { alias } = projectOf(t);
  const { tool, approve } = await open(alias, "over HTTP");
  const input = { path: `${alias}/lib/main.js` };
  assert.equal(
    await tool("held", { approval: { waitMs: 600_000, onRequest: approve } })(
      input,
    ),
    "ran",
  );
  const denial = await tool("held")(input).catch((error) => error);
  await approve(denial);
  assert.equal(await tool("held").resume(denial.approvalId), "ran");
});

describe("a link that appears while a call waits for its approval", () => {
  function swap({ project, outside }) {
    renameSync(join(project, "src"), join(project, "old"));
    symlinkSync(outside, join(project, "src"));
  }

  test("stops the waiting call", async (t) => {
    const files = projectOf(t);
    const { outcome, approve } = await open(files.project);
    const onRequest = (request) => {
      swap(files);
      return approve(request);
    };
    const approval = { waitMs: 600_000, onRequest };
    assert.equal(
      await outcome("held", { path: `${files.project}/src/a` }, { approval }),
      "limit_path",
    );
  });

  test("stops its resumption", async (t) => {
    const files = projectOf(t);
    const { tool, approve } = await open(files.project);
    const denial = await tool("held")({ path: `${files.project}/src/a` }).catch(
      (error) => error,
    );
    await approve(denial);
    swap(files);
    await assert.rejects(tool("held").resume(denial.approvalId), {
      code: "limit_path",
    });
  });
});

test("a name is also found by its Unicode normal form", async (t) => {
  const { project, outside } = projectOf(t);
  symlinkSync(outside, `${project}/caf\u00e9`);
  mkdirSync(`${project}/\u212aey`);
  symlinkSync(outside, `${project}/\u212aey/out`);
  const { outcome } = await open(project);
  for (const name of ["cafe\u0301/a", "Key/out/a"])
    assert.equal(
      await outcome("scoped", { path: `${project}/${name}` }),
      "limit_path",
      name,
    );
  assert.equal(
    await outcome("scoped", { path: `${project}/Key/th\u00e9` }),
    "ran",
  );
});

test("a path whose links cannot be read is in no folder", {
  skip: process.platform !== "linux",
}, async (t) => {
  const { project, outside } = projectOf(t);
  const notUtf8 = Buffer.from([0xff]);
  symlinkSync(outside, Buffer.concat([Buffer.from(`${project}/`), notUtf8]));
  symlinkSync(notUtf8, `${project}/odd`);
  const { outcome } = await open(project);
  assert.equal(
    await outcome("scoped", { path: `${project}/odd/secret.txt` }),
    "limit_path",
  );
  assert.equal(
    await outcome("free", { path: `${project}/odd/secret.txt` }),
    "ran",
  );
});

test("so is every path of a process that may not read the folders", async (t) => {
  const { project } = projectOf(t);
  const root = fileURLToPath(new URL("../..", import.meta.url));
  const program = `
    const { createGate, governedTool } = require("governed-tools");
    const client = createGate({ policy: ${JSON.stringify(policyOf(project))} }).client();
    client.proxy.openSession({ label: "work" }).then(async ({ session }) => {
      for (const skill of ["scoped@1", "free@1"]) {
        const tool = governedTool(client, session.id, "bot", skill, () => "ran");
        console.log(await tool({ path: process.argv[1] }).catch(({ code }) => code));
      }
    });`;
  const flags = [
    "--permission",
    `--allow-fs-read=${root}`,
    "-e",
    program,
    `${project}/src/main.js`,
  ];
  const { stdout } = await promisify(execFile)(process.execPath, flags, {
    cwd: root,
  });
  assert.equal(stdout, "limit_path\nran\n");
});

test("a call given as text is read with its escapes, unless its tool is remote", async (t) => {
  const { project } = projectOf(t);
  const { client, sessionId } = await open(project);
  const tool = govern(
    client,
    { sessionId, agentName: "bot", skillRef: "scoped@1" },
    () => "ran",
  );
  const plain = JSON.stringify({ path: `${project}/vendor/a` });
  for (const text of [
    plain,
    plain.replaceAll("/", "\\/"),
    plain.replaceAll("/", "\\u002f"),
  ])
    await assert.rejects(tool(new CallText(text)), { code: "limit_path" });
  assert.equal(await tool(new CallText(plain, undefined, "remote")), "ran");
});

describe("the check", () => {
  const refusing =
    (message, headers) =>
    (serve, { init }) =>
      "links" in JSON.parse(init.body)
        ? Response.json({ statusCode: 400, message }, { status: 400, headers })
        : serve();

  test("carries only the links that its paths pass through", async (t) => {
    const { project } = projectOf(t);
    const server = stubServer();
    const tool = server.tool(() => {});
    await tool({
      path: `${project}/src/main.js`,
      relative: "vendor/a",
      code: `// ${"comment ".repeat(9_000)}`,
    });
    await tool({ files: { [`${project}/chain/a`]: "text" } });
    assert.deepEqual(
      server.checks.map(({ links }) => links),
      [
        undefined,
        { [`${project}/chain`]: "vendor", [`${project}/vendor`]: "../outside" },
      ],
    );
  });

  const SERVER_REFUSAL = "body must NOT have additional properties";

  test("goes without them to a MakerChecker server", async (t) => {
    const input = { path: `${projectOf(t).alias}/src/main.js` };
    const server = stubServer({ faults: { check: refusing(SERVER_REFUSAL) } });
    const tool = server.tool(() => "ran");
    assert.deepEqual([await tool(input), await tool(input)], ["ran", "ran"]);
    assert.deepEqual(
      server.checks,
      Array(2).fill({ agentName: "bot", skillRef: "act@1", input }),
    );
    assert.equal(
      server.routesSeen().filter((route) => route === "check").length,
      3,
    );
  });

  const complaints = {
    "any other complaint about them": refusing(
      `body/links/${SERVER_REFUSAL} must be a string`,
    ),
    "an older gate's refusal": refusing(
      "body/links unknown key; expected one of agentName, skillRef",
    ),
    "a gate's refusal, whatever its words": refusing(SERVER_REFUSAL, {
      "governed-tools-gate": "1",
    }),
  };
  for (const [name, check] of Object.entries(complaints)) {
    test(`is not sent again after ${name}`, async (t) => {
      const server = stubServer({ faults: { check } });
      const run = mock.fn();
      await assert.rejects(
        server.tool(run)({ path: `${projectOf(t).project}/vendor` }),
        { status: 400 },
      );
      assert.deepEqual(
        [server.routesSeen(), run.mock.callCount()],
        [["check"], 0],
      );
    });
  }
});
