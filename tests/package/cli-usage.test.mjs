import assert from "node:assert/strict";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { test } from "node:test";
import { checksBy, exits, sha256, workspace } from "../support/command.mjs";

const COMMANDS = [
  "init",
  "serve",
  "policy",
  "policy check",
  "policy test",
  "policy replay",
  "policy apply",
  "approvals",
  "approvals list",
  "approvals approve",
  "approvals reject",
  "payments",
  "payments settle",
  "calls",
  "sessions list",
  "sessions close",
  "events",
  "export",
  "verify",
  "hook",
];

test("every command has --help, and the manual names each of its flags", async (t) => {
  const { run } = workspace(t);
  const manual = readFileSync(
    new URL("../../docs/command.md", import.meta.url),
    "utf8",
  );
  assert.match(
    exits(0, await run(["--help"])).stdout,
    /^Usage: governed-tools COMMAND/,
  );
  for (const command of COMMANDS) {
    const { stdout } = exits(0, await run([...command.split(" "), "--help"]));
    assert.ok(stdout.includes(`governed-tools ${command}`), command);
    for (const flag of stdout.match(/--[a-z-]+/g))
      assert.ok(manual.includes(flag), `${command} ${flag}`);
  }
});

test("--version is the package's", async (t) => {
  const { version } = JSON.parse(
    readFileSync(new URL("../../package.json", import.meta.url), "utf8"),
  );
  assert.equal(
    exits(0, await workspace(t).run(["--version"])).stdout,
    `${version}\n`,
  );
});

test("wrong usage exits 2, names the cause and prints nothing on standard output", async (t) => {
  const { run } = workspace(t);
  const cases = [
    [[], /a command is needed/],
    [["constructor"], /unknown command "constructor"/],
    [["policy", "chek"], /expected one of: check, apply, test, replay/],
    [["serve", "--prot", "1"], /--prot/],
    [["serve", "now"], /unexpected argument "now"/],
    [["serve"], /no governed-tools.yaml here.*init/],
    [["approvals", "approve"], /approval's id/],
    [["approvals", "list"], /--url/],
    [
      ["approvals", "list", "--url", "http://127.0.0.1:8740"],
      /set GOVERNED_TOOLS_API_KEY/,
    ],
    [["export", "--url", "localhost:8740"], /URL must be like/],
    [["verify"], /name the file/],
  ];
  for (const [args, message] of cases) {
    const { stdout, stderr } = exits(2, await run(args));
    assert.match(stderr, message);
    assert.equal(stdout, "");
  }
});

test("a password in a URL, or a malformed key, is refused without being shown", async (t) => {
  const { run } = workspace(t);
  const inUrl = await run([
    "export",
    "--url",
    "http://me:hunter2@127.0.0.1:8740",
  ]);
  const inKey = await run(["export", "--url", "http://127.0.0.1:8740"], {
    env: { GOVERNED_TOOLS_API_KEY: "hunter2\nmore" },
  });
  for (const result of [inUrl, inKey])
    assert.doesNotMatch(exits(2, result).stderr, /hunter2/);
});

test("what init writes passes the check, serves, and gives each key its own powers", async (t) => {
  const { run, serve, read, path } = workspace(t);
  const [admin, agent, approver] = exits(0, await run(["init"])).stdout.match(
    /mk_[0-9a-f]{32}/g,
  );
  assert.equal(statSync(path("signing-key.pem")).mode & 0o777, 0o600);
  for (const key of [admin, agent, approver]) {
    assert.ok(read("governed-tools.yaml").includes(sha256(key)));
    assert.ok(!read("governed-tools.yaml").includes(key));
  }
  exits(0, await run(["policy", "check"]));

  const server = await serve();
  const check = await checksBy(server.client(agent), "example-agent");
  const { approvalId } = await check("pay-invoice@1", { amount: 20 });
  await assert.rejects(
    server.client(agent).approvals.decide(approvalId, "approved"),
    { status: 403 },
  );
  await server.client(approver).approvals.decide(approvalId, "approved");
  assert.equal((await check("pay-invoice@1", { amount: 20 })).allowed, true);

  const env = { GOVERNED_TOOLS_URL: server.url, GOVERNED_TOOLS_API_KEY: admin };
  const input = exits(0, await run(["export"], { env })).stdout;
  exits(0, await run(["verify", "-", "--key", "public-key.pem"], { input }));
});

test("init overwrites nothing, and writes nothing if one file is in the way", async (t) => {
  for (const name of [
    "governed-tools.yaml",
    "governed-tools.json",
    "signing-key.pem",
    "governed-tools.db",
  ]) {
    const { run, read, path } = workspace(t, { [name]: "mine" });
    const { stdout, stderr } = exits(1, await run(["init"]));
    assert.ok(stderr.includes(name));
    assert.deepEqual(
      [stdout, readdirSync(path(".")), read(name)],
      ["", [name], "mine"],
    );
  }
});

test("init makes a folder, whose config works from elsewhere", async (t) => {
  const { run, serve, path } = workspace(t);
  const { files, users } = JSON.parse(
    exits(0, await run(["init", "my gate/one", "--json"])).stdout,
  );
  const server = await serve(["--config", files[0]]);
  assert.equal((await server.client(users[0].apiKey).gate.me()).admin, true);
  assert.equal(
    statSync(path("my gate/one/governed-tools.db")).mode & 0o777,
    0o600,
  );
});
