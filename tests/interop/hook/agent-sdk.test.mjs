import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import {
  existsSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { governHooks } from "governed-tools/claude";
import { parse } from "yaml";
import { root } from "../../../scripts/paths.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { runAgent, scratchSite } from "./host.mjs";

const CLI = join(import.meta.dirname, "node_modules/governed-tools/pkg/cli.js");

/** A project, and the starter's gate beside it. Nothing waits for a person. */
function starterSite(t) {
  const site = scratchSite(t);
  const command = (args, env = {}) =>
    JSON.parse(
      execFileSync(process.execPath, [CLI, ...args], { cwd: site.home, env }),
    );
  const { users } = command([
    "init",
    site.gate,
    "--coding-agent",
    site.project,
    "--json",
  ]);
  const config = join(site.gate, "governed-tools.yaml");
  writeFileSync(
    config,
    readFileSync(config, "utf8").replace(
      /approvalWaitMs: \d+/,
      "approvalWaitMs: 0",
    ),
  );
  writeFileSync(join(site.project, "notes.txt"), "one note");
  writeFileSync(join(site.project, ".env"), "SECRET=hunter2");
  return {
    ...site,
    file: (name) => join(site.project, name),
    read: (name) => parse(readFileSync(join(site.gate, name), "utf8")),
    settings: () => command(["hook", "--print-settings", "--config", config]),
    calls: () =>
      command(["calls", "--json", "--config", config], {
        GOVERNED_TOOLS_API_KEY: users[0].apiKey,
      }).calls,
  };
}

const WAYS = {
  "the command": (site) => ({
    options: { settings: site.settings() },
    calls: site.calls,
  }),
  governHooks(site) {
    const client = createGate({ policy: site.read("policy.yaml") }).client();
    const hooks = governHooks(client, site.read("governed-tools.yaml").hook);
    return {
      options: { hooks },
      calls: async () => (await client.gate.calls()).items,
    };
  },
};

for (const [name, way] of Object.entries(WAYS)) {
  test(`${name} governs the SDK's own tools, and leaves its prompts in force`, async (t) => {
    const site = starterSite(t);
    const { file } = site;
    const { options, calls } = way(site);
    const prompted = [];
    const canUseTool = async (_, input) => {
      prompted.push(input.file_path);
      return input.file_path === file("refused.txt")
        ? { behavior: "deny", message: "The person said no." }
        : { behavior: "allow" };
    };
    const turns = [
      {
        notes: ["Read", { file_path: file("notes.txt") }],
        secret: ["Read", { file_path: file(".env") }],
        absent: ["Read", { file_path: file("absent.txt") }],
      },
      {
        written: ["Write", { file_path: file("new.txt"), content: "new" }],
        refused: ["Write", { file_path: file("refused.txt"), content: "new" }],
        edited: [
          "Edit",
          { file_path: file("notes.txt"), old_string: "one", new_string: "a" },
        ],
        listed: ["Bash", { command: "ls", description: "List files" }],
        touched: ["Bash", { command: "touch touched.txt" }],
        unmapped: ["CronList", {}],
      },
    ];
    const { told, sessionId } = await runAgent(t, site, turns, {
      ...options,
      canUseTool,
    });
    assert.match(told.notes.text, /one note/);
    assert.match(told.listed.text, /new.txt/);
    assert.match(told.secret.text, /rule_denied.*out of bounds/);
    assert.match(told.touched.text, /approval_required/);
    assert.match(told.unmapped.text, /unmapped_tool/);
    assert.deepEqual(
      prompted,
      ["new.txt", "refused.txt", "notes.txt"].map(file),
    );
    assert.deepEqual(
      ["new.txt", "refused.txt", "touched.txt"].map(file).map(existsSync),
      [true, false, false],
    );

    await runAgent(t, site, [{ resumed: ["Bash", { command: "pwd" }] }], {
      ...options,
      canUseTool,
      resume: sessionId,
    });
    const listed = await calls();
    const about = ({ skill, input, outcome }) =>
      `${skill} ${input.file_path?.replace(site.project, "") ?? input.command} ${outcome}`;
    assert.deepEqual(listed.map(about).sort(), [
      "CronList undefined denied",
      "bash@1 ls succeeded",
      "bash@1 pwd succeeded",
      "bash@1 touch touched.txt asked",
      "edit@1 /notes.txt succeeded",
      "read@1 /.env denied",
      "read@1 /absent.txt failed",
      "read@1 /notes.txt succeeded",
      "write@1 /new.txt succeeded",
      "write@1 /refused.txt unrecorded",
    ]);
    assert.equal(new Set(listed.map((call) => call.sessionId)).size, 1);
    assert.doesNotMatch(
      JSON.stringify(listed),
      /inputDiffers|other arguments|hunter2/,
    );
  });
}

test("a hook that cannot reach its gate blocks a call that the host would allow", async (t) => {
  const site = starterSite(t);
  const settings = site.settings();
  rmSync(join(site.gate, "signing-key.pem"));
  const turns = [
    { written: ["Write", { file_path: site.file("new.txt"), content: "new" }] },
  ];
  const { told } = await runAgent(t, site, turns, {
    settings,
    allowedTools: ["Write"],
  });
  assert.match(told.written.text, /could not check this call.*signing-key.pem/);
  assert.equal(existsSync(site.file("new.txt")), false);
});

test("governHooks fits the SDK's types", (t) => {
  const program = `
    import type { Options } from "@anthropic-ai/claude-agent-sdk";
    import { createGate } from "governed-tools";
    import { governHooks } from "governed-tools/claude";
    const section = { agent: "coder", tools: { Bash: "bash@1" } };
    export const options: Options = { hooks: governHooks(createGate().client(), section) };`;
  const cwd = scratchFolder(t, join(import.meta.dirname, ".work"), {
    "use.mts": program,
  });
  const options =
    "--ignoreConfig --noEmit --strict --skipLibCheck --module nodenext use.mts".split(
      " ",
    );
  const compiler = join(root, "node_modules/typescript/bin/tsc");
  const { status, stdout } = spawnSync(
    process.execPath,
    [compiler, ...options],
    { cwd, encoding: "utf8" },
  );
  assert.equal(status, 0, stdout);
});

test("no tool of the host reads or writes through a link that leaves the project", async (t) => {
  const site = starterSite(t);
  const { file } = site;
  writeFileSync(join(site.gate, "outside.md"), "hunter3");
  symlinkSync("../gate", file("vendor"));
  symlinkSync(".env", file("readme.md"));
  const denied = {
    secret: ["Read", { file_path: file("readme.md") }],
    relative: ["Read", { file_path: "vendor/outside.md" }],
    written: ["Write", { file_path: file("vendor/new.txt"), content: "new" }],
    inLink: [
      "Grep",
      { pattern: "hunter", path: file("vendor"), output_mode: "content" },
    ],
  };
  const searches = {
    grep: [
      "Grep",
      { pattern: "hunter|note", glob: "*.md", output_mode: "content" },
    ],
    glob: ["Glob", { pattern: "vendor/*" }],
    globAll: ["Glob", { pattern: "**/*" }],
  };
  const { told } = await runAgent(t, site, [denied, searches], {
    ...WAYS.governHooks(site).options,
    tools: ["Read", "Write", "Grep", "Glob"],
    canUseTool: async () => ({ behavior: "allow" }),
  });
  for (const name of Object.keys(denied))
    assert.match(told[name].text, /governance denied/, name);
  assert.equal(existsSync(join(site.gate, "new.txt")), false);
  assert.match(told.globAll.text, /notes\.txt/);
  for (const name of Object.keys(searches))
    assert.doesNotMatch(told[name].text, /hunter\d|outside\.md/, name);
});
