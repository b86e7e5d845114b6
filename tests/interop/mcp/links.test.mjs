// The real filesystem server, in a project whose symbolic links lead out of it.
import assert from "node:assert/strict";
import {
  existsSync,
  mkdirSync,
  realpathSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { scratchFolder } from "../../support/programs.mjs";
import { mapped, POLICY, serveGateway } from "./gateway-harness.mjs";
import { beside, configured, connect } from "./harness.mjs";
import { serveScript, textOf } from "./scripted-server.mjs";

const it = (name, body) =>
  test(name, { timeout: 120_000, skip: process.platform === "win32" }, body);
const FILESYSTEM = [
  process.execPath,
  beside("node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"),
];
const DENIED = /^governance denied \((limit_path|rule_denied|rule_unreadable)/;

/** The server may read all of this folder, and the policy only its `project`. */
function home(t) {
  const root = realpathSync(scratchFolder(t, tmpdir()));
  for (const folder of ["project", "outside"]) mkdirSync(join(root, folder));
  const files = {
    "project/plan.txt": "plan",
    "project/.env": "secret",
    "outside/key.txt": "secret",
  };
  for (const [name, text] of Object.entries(files))
    writeFileSync(join(root, name), text);
  const links = {
    "project/vendor": "../outside",
    "project/caf\u00e9": "../outside",
    "project/notes.txt": ".env",
    "project/same.txt": "plan.txt",
    "project/dangling.txt": "../outside/new.txt",
    shortcut: "project",
  };
  for (const [name, target] of Object.entries(links))
    symlinkSync(target, join(root, name));
  return root;
}

const POLICIES = {
  pathScope: (prefix) => {
    const limits = {
      skills: { "use@1": { pathScope: { field: "path", prefix } } },
    };
    return { ...POLICY, roles: { clerk: { ...POLICY.roles.clerk, limits } } };
  },
  "within()": (prefix) => {
    const unless = `path(args.path).within(${JSON.stringify(prefix)}) && !path(args.path).glob("**/.env")`;
    return {
      ...POLICY,
      rules: [
        { id: "in-the-project", skills: ["use"], unless, effect: "deny" },
      ],
    };
  },
};
const tools = mapped(["read_text_file", "write_file"]);

for (const [name, policyFor] of Object.entries(POLICIES)) {
  it(`${name} holds where a path leads, however the server is given it`, async (t) => {
    const root = home(t);
    const folder = configured(t, {
      policy: policyFor(`${root}/project`),
      mcp: { agent: "bot", tools },
    });
    const { say } = await connect(t, folder, ["--", ...FILESYSTEM, root], {
      env: { HOME: root },
    });
    const read = (path) => say("read_text_file", { path });
    for (const path of ["plan.txt", "same.txt"])
      assert.equal(await read(`${root}/project/${path}`), "plan");
    for (const path of [
      `${root}/project/vendor/key.txt`,
      `${root}/project/absent/../vendor/key.txt`,
      // The server takes a name that it cannot find for one that Unicode makes equal.
      `${root}/project/cafe\u0301/key.txt`,
      "project/vendor/key.txt",
      "outside/key.txt",
      "~/project/vendor/key.txt",
      "~/outside/key.txt",
    ])
      assert.match(await read(path), DENIED, path);
    if (name === "within()")
      assert.match(await read(`${root}/project/notes.txt`), DENIED);
    for (const path of ["vendor/new.txt", "dangling.txt"])
      assert.match(
        await say("write_file", {
          path: `${root}/project/${path}`,
          content: "x",
        }),
        DENIED,
        path,
      );
    assert.equal(existsSync(`${root}/outside/new.txt`), false);
  });

  it(`${name} with a prefix that is itself a link, for a server under mcp.servers`, async (t) => {
    const root = home(t);
    const servers = { files: { command: [...FILESYSTEM, root], tools } };
    const gateway = await serveGateway(
      t,
      { servers },
      { policy: policyFor(`${root}/shortcut`) },
    );
    const { say } = await gateway.connect();
    assert.equal(
      await say("read_text_file", { path: `${root}/shortcut/plan.txt` }),
      "plan",
    );
    assert.match(
      await say("read_text_file", { path: `${root}/shortcut/vendor/key.txt` }),
      DENIED,
    );
  });
}

it("this machine's links have no bearing on a server that is reached by URL", async (t) => {
  const root = home(t);
  const servers = {
    remote: { url: (await serveScript(t)).url, tools: mapped(["work"]) },
  };
  const gateway = await serveGateway(
    t,
    { servers },
    { policy: POLICIES.pathScope(`${root}/project`) },
  );
  const call = {
    name: "work",
    arguments: { path: `${root}/project/vendor/key.txt` },
  };
  assert.equal(await textOf(gateway.post("tools/call", call)), "done");
});
