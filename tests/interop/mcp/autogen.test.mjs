import assert from "node:assert/strict";
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { verifyBundle } from "governed-tools";
import { pythonEnvironment } from "../../../scripts/tools.mjs";
import { sha256 } from "../../support/command.mjs";
import {
  cappedPolicy,
  keeperHubFor,
  payment,
} from "../../support/payments.mjs";
import { outputOf, scratchFolder } from "../../support/programs.mjs";
import { beside, CLI, configured, runCommand } from "./harness.mjs";

const python = pythonEnvironment(beside("requirements.txt"));

async function runAgent(cwd, args, calls, env) {
  const server = {
    command: process.execPath,
    args: [CLI, "mcp", ...args],
    cwd,
    env,
  };
  return JSON.parse(
    await outputOf(python, [
      beside("autogen_agent.py"),
      JSON.stringify({ server, calls }),
    ]),
  );
}

test("an AutoGen agent makes an allowed and a denied payment", async (t) => {
  const { hub } = await keeperHubFor(t);
  const folder = configured(t, {
    payments: cappedPolicy("5.00"),
    keeperhub: { webhookUrl: hub.webhookUrl },
  });
  const calls = ["0.50", "50.00"].map((value) => [
    "sbo3l_keeperhub_payment_request",
    { aprp_json: JSON.stringify(payment(value)) },
  ]);
  const { read } = await runAgent(folder, [], calls, {
    GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token,
  });
  const [allowed, denied] = read.map(({ text }) => JSON.parse(text));
  assert.deepEqual(
    [allowed.decision, denied.decision, denied.kh_execution_ref],
    ["allow", "deny", null],
  );
  assert.equal(hub.executions.length, 1);
  assert.ok(allowed.kh_execution_ref.endsWith(hub.executions[0].id));
});

test("an AutoGen agent uses the official filesystem server within a path scope", async (t) => {
  const files = realpathSync(
    scratchFolder(t, tmpdir(), {
      "open/note.txt": "hello",
      "private/key.txt": "secret",
    }),
  );
  const scoped = { pathScope: { field: "path", prefix: join(files, "open") } };
  const folder = configured(t, {
    users: [
      {
        email: "admin@example.com",
        admin: true,
        apiKeySha256: sha256("admin-key"),
      },
    ],
    policy: {
      skills: { "read@1": {}, "write@1": {} },
      roles: {
        writer: {
          grants: ["read@1", "write@1"],
          limits: { skills: { "read@1": scoped, "write@1": scoped } },
        },
      },
      agents: { bot: { role: "writer" } },
    },
    mcp: {
      agent: "bot",
      tools: { read_text_file: "read@1", write_file: "write@1" },
    },
  });
  const server = beside(
    "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
  );
  const { offered, read } = await runAgent(
    folder,
    ["--", process.execPath, server, files],
    [
      ["read_text_file", { path: `${files}/open/note.txt` }],
      ["write_file", { path: `${files}/open/reply.txt`, content: "thanks" }],
      ["read_text_file", { path: `${files}/private/key.txt` }],
      [
        "write_file",
        { path: `${files}/open/../private/new.txt`, content: "no" },
      ],
    ],
  );
  assert.deepEqual(offered, ["read_text_file", "write_file"]);
  assert.deepEqual(
    read.map(({ isError }) => isError),
    [false, false, true, true],
  );
  assert.equal(read[0].text, "hello");
  for (const { text } of read.slice(2))
    assert.match(text, /governance denied \(limit_path\)/);
  assert.equal(readFileSync(join(files, "open/reply.txt"), "utf8"), "thanks");
  assert.equal(existsSync(join(files, "private/new.txt")), false);

  const { stdout } = await runCommand(folder, ["export"], {
    env: { GOVERNED_TOOLS_API_KEY: "admin-key" },
  });
  assert.equal((await verifyBundle(stdout)).ok, true);
  const count = (type) =>
    JSON.parse(stdout).events.filter(({ event_type }) => event_type === type)
      .length;
  assert.deepEqual(
    [count("proxy.result.recorded"), count("proxy.session.closed")],
    [2, 1],
  );
});
