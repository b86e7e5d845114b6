// A record that the hook or a gateway on stdio cannot deliver waits in a private file, for a later process.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  chmodSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  statSync,
  truncateSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { createGate } from "governed-tools";
import {
  CLI,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  sha256,
  USERS,
  withKey,
} from "../support/command.mjs";
import { revealedEventsOf } from "../support/gate.mjs";
import { before, failed, succeeded } from "../support/hook.mjs";
import { serveFetch } from "../support/serve-fetch.mjs";

const HOOK = { agent: "bot", tools: { Read: "read@1" } };
const read = (id) => before("Read", { file_path: `/${id}` }, id);
const OTHER_KEY = "mk_other_test_key";
const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;

function filesIn(folder) {
  if (!existsSync(folder)) return [];
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  return entries
    .filter((entry) => entry.isFile())
    .map((entry) => join(entry.parentPath, entry.name));
}

/** As if this much time had passed since each file was last touched. */
function age(files, ms) {
  for (const file of files) {
    const [madeAt, id, heldUntil, kind] = basename(file).split(".");
    renameSync(
      file,
      join(
        dirname(file),
        [madeAt - ms, id, Math.max(0, heldUntil - ms), kind].join("."),
      ),
    );
  }
}

/** A gate at a URL. While `front.answer` is set, it answers in the gate's place. */
async function remote(t, changes, policy = POLICY) {
  const users = [
    ...USERS,
    {
      email: "other@example.com",
      apiKeySha256: sha256(OTHER_KEY),
    },
  ];
  const gate = createGate({ policy, users });
  const front = {};
  const url = await serveFetch(
    t,
    (request) => front.answer?.(request) ?? gate.fetch(request),
  );
  const space = gateWorkspace(t, { hook: HOOK, ...changes });
  const env = {
    XDG_STATE_HOME: space.path("state"),
    GOVERNED_TOOLS_API_KEY: KEYS.agent,
  };
  const send = (event, options = {}) =>
    space.run(["hook", "--url", options.url ?? url], {
      input: JSON.stringify(event),
      env: { ...env, ...options.env },
    });
  const start = (...args) => {
    const child = spawn(process.execPath, [CLI, ...args], {
      cwd: space.path("."),
      env,
    });
    t.after(() => child.kill("SIGKILL"));
    return child;
  };
  const records = () =>
    revealedEventsOf(gate, "proxy.result.recorded").map(
      ({ payload }) => payload.error ?? payload.output,
    );
  const kept = () =>
    filesIn(space.path("state")).filter((file) => file.endsWith(".json"));
  return { ...space, gate, url, front, send, start, records, kept };
}

const away = () => new Response("", { status: 503 });

/** What the host shows a person of an event that goes through. */
async function toldWith({ send }, event) {
  const { systemMessage, ...rest } = JSON.parse(
    exits(0, await send(event)).stdout,
  );
  assert.deepEqual(rest, {});
  return systemMessage;
}

/** Runs a call whose record the gate does not get. */
async function duringOutage({ send, front }, end) {
  exits(0, await send({ ...end, hook_event_name: "PreToolUse" }));
  front.answer = away;
  assert.match(exits(0, await send(end)).stderr, /has kept this call's record/);
  front.answer = undefined;
}

test("the hook's record waits for a gate that is away, privately, and parallel runs deliver it once", async (t) => {
  const site = await remote(t);
  await duringOutage(site, succeeded(read("a"), { text: "é\u2028" }));
  const [file] = site.kept();
  assert.deepEqual(
    [statSync(file).mode & 0o777, statSync(dirname(file)).mode & 0o777],
    [0o600, 0o700],
  );
  for (const secret of [KEYS.agent, sha256(KEYS.agent).slice(0, 16)])
    assert.ok(!(file + readFileSync(file, "utf8")).includes(secret));

  for (const answer of await Promise.all(
    ["b", "c", "d"].map((id) => site.send(read(id))),
  ))
    exits(0, answer);
  assert.deepEqual([site.records(), site.kept()], [[{ text: "é\u2028" }], []]);
});

test("a record is sent to no other gate, and is not lost to another user's key", async (t) => {
  const site = await remote(t);
  await duringOutage(site, failed(read("a"), "a secret"));
  const other = createGate({ policy: POLICY, users: USERS });
  let bodies = "";
  const elsewhere = async (request) => {
    bodies += await request.clone().text();
    return other.fetch(request);
  };
  exits(0, await site.send(read("b"), withKey(OTHER_KEY)));
  age(site.kept(), DAY_MS);
  exits(0, await site.send(read("c"), { url: await serveFetch(t, elsewhere) }));
  site.front.answer = elsewhere;
  exits(0, await site.send(read("d")));
  assert.doesNotMatch(bodies, /secret/);
  assert.deepEqual(site.records(), []);

  site.front.answer = undefined;
  age(site.kept(), DAY_MS);
  exits(0, await site.send(read("e")));
  assert.deepEqual(site.records(), [{ message: "a secret" }]);
});

test("a record outlasts the key under which it was made", async (t) => {
  const site = await remote(t);
  await duringOutage(site, succeeded(read("a"), "text"));
  const { email } = USERS.find(
    (user) => user.apiKeySha256 === sha256(KEYS.agent),
  );
  const { apiKey } = await site.gate.client().users.issueKey(email);
  exits(0, await site.send(read("b"), withKey(apiKey)));
  assert.deepEqual([site.records(), site.kept()], [["text"], []]);
});

test("what a gate at a URL keeps only a hash of goes into no file", async (t) => {
  const site = await remote(t, {}, keeping({ output: "hash" }).policy);
  await duringOutage(site, succeeded(read("a"), "a secret"));
  assert.match(readFileSync(site.kept()[0], "utf8"), /keeps only a hash/);
  assert.doesNotMatch(readFileSync(site.kept()[0], "utf8"), /secret/);
});

for (const wasStored of [false, true]) {
  test(`a hook that is killed ${wasStored ? "after" : "before"} the gate stores its record leaves one record`, async (t) => {
    const site = await remote(t);
    exits(0, await site.send(read("a")));
    const child = site.start("hook", "--url", site.url);
    site.front.answer = async (request) => {
      if (wasStored) await site.gate.fetch(request);
      child.kill("SIGKILL");
      return new Promise(() => {});
    };
    child.stdin.end(JSON.stringify(succeeded(read("a"), "text")));
    await once(child, "exit");
    site.front.answer = undefined;
    exits(0, await site.send(read("b")));
    assert.equal(
      site.kept().length,
      1,
      "another process may still be sending it",
    );
    age(site.kept(), 120_000);
    exits(0, await site.send(read("c")));
    assert.deepEqual([site.records(), site.kept()], [["text"], []]);
  });
}

test("a file that is cut short or 30 days old is dropped, and a folder that others can write is not read", async (t) => {
  const site = await remote(t);
  await duringOutage(site, succeeded(read("a"), "cut"));
  truncateSync(site.kept()[0], 20);
  await duringOutage(site, succeeded(read("b"), "old"));
  age(site.kept(), 31 * DAY_MS);
  await duringOutage(site, succeeded(read("c"), "shared"));
  assert.equal(site.kept().length, 1);
  chmodSync(dirname(site.kept()[0]), 0o777);
  for (const event of [read("d"), succeeded(read("d"), "direct")])
    exits(0, await site.send(event));
  assert.deepEqual(site.records(), ["direct"]);
});

test("nothing is kept inside the agent's project", async (t) => {
  const site = await remote(t);
  exits(
    0,
    await site.send(read("a"), {
      env: { CLAUDE_PROJECT_DIR: site.path("state") },
    }),
  );
  assert.deepEqual(filesIn(site.path("state")), []);
  assert.equal(filesIn(site.path("governed-tools.json-records")).length, 1);
});

function local(t, changes) {
  const space = gateWorkspace(t, { hook: HOOK, ...changes });
  const send = (event) => space.run(["hook"], { input: JSON.stringify(event) });
  const json = async (...args) =>
    JSON.parse(exits(0, await space.run(args, withKey(KEYS.admin))).stdout);
  const firstCall = async () => (await json("calls", "--json")).calls.at(-1);
  /** No file may grow past 4 KiB, which a shell counts in blocks of 512 bytes. */
  const sendOnFullDisk = (event) => {
    const args = [
      "-c",
      'ulimit -f 8; exec "$@"',
      "sh",
      process.execPath,
      CLI,
      "hook",
    ];
    const options = {
      cwd: space.path("."),
      env: {},
      input: JSON.stringify(event),
      encoding: "utf8",
    };
    const { status, stderr } = spawnSync("/bin/sh", args, options);
    assert.equal(status, 0, stderr);
    assert.match(stderr, /has kept/);
  };
  return {
    ...space,
    send,
    firstCall,
    sendOnFullDisk,
    kept: () => filesIn(space.path("gate.db-records")),
  };
}

test("the hook's record waits while the store is locked", async (t) => {
  const { send, path, firstCall } = local(t);
  exits(0, await send(read("a")));
  const other = new DatabaseSync(path("gate.db"));
  other.exec("BEGIN IMMEDIATE");
  exits(
    0,
    await send(succeeded(read("a"), "text")).finally(() => other.close()),
  );
  exits(0, await send(read("b")));
  assert.equal((await firstCall()).output, "text");
});

for (const [size, output, expected] of [
  ["short", "text", /^"text"$/],
  ["long", "x".repeat(10_000), /"unrecorded":true/],
]) {
  test(`on a full disk the hook keeps the outcome of a call with a ${size} result`, async (t) => {
    const { send, sendOnFullDisk, firstCall } = local(t);
    exits(0, await send(read("a")));
    sendOnFullDisk(succeeded(read("a"), output));
    exits(0, await send(read("b")));
    const call = await firstCall();
    assert.equal(call.outcome, "succeeded");
    assert.match(JSON.stringify(call.output), expected);
  });
}

test("a call is recorded across a rollover", async (t) => {
  const { send, run, read: readFile } = local(t);
  exits(0, await send(read("a")));
  exits(0, await run(["store", "rollover", "--out", "old.json"]));
  exits(0, await run(["store", "prune", "--before", "9999-01-01"]));
  exits(0, await send(succeeded(read("a"), "the result")));
  exits(
    0,
    await run(["export", "--reveal", "--out", "new.json"], withKey(KEYS.admin)),
  );
  assert.match(readFile("new.json"), /the result/);
});

const keeping = (keep) => ({
  policy: { ...POLICY, skills: { ...POLICY.skills, "read@1": { keep } } },
});

test("what the policy keeps only a hash of goes into no file", async (t) => {
  const { send, sendOnFullDisk, kept, firstCall } = local(
    t,
    keeping({ input: "hash", output: "hash" }),
  );
  const calls = ["secret-1", "secret-2"].map(read);
  for (const call of calls) exits(0, await send(call));
  const stored = () => kept().map((file) => readFileSync(file, "utf8"));
  assert.doesNotMatch(stored().join(), /secret/);
  sendOnFullDisk(failed(calls[0], "a secret"));
  sendOnFullDisk(succeeded(calls[1], "a secret"));
  assert.equal(stored().length, 2);
  assert.doesNotMatch(stored().join(), /secret/);
  exits(0, await send(read("b")));
  assert.equal((await firstCall()).outcome, "failed");
});

test("other arguments are noticed where the gate keeps only their hash", async (t) => {
  const { send, firstCall } = local(t, keeping({ input: "hash" }));
  exits(0, await send(read("a")));
  exits(
    0,
    await send({
      ...succeeded(read("a"), "text"),
      tool_input: { file_path: "/b" },
    }),
  );
  const { output, inputDiffers } = await firstCall();
  assert.deepEqual([output, inputDiffers], ["text", true]);
});

test("a note confirms no guess of its call's arguments without the signing key", async (t) => {
  const digests = [];
  for (const { send, kept } of [local(t), local(t)]) {
    exits(0, await send(read("a")));
    digests.push(...readFileSync(kept()[0], "utf8").match(/[0-9a-f]{64}/g));
  }
  assert.equal(digests.length, 2);
  assert.notEqual(digests[0], digests[1]);
});

const withOtherInput = (event) => ({
  ...event,
  tool_input: { file_path: "/other" },
});

for (const [keep, end, member] of [
  [{ output: "hash" }, succeeded, "output"],
  [{ input: "hash" }, failed, "error"],
]) {
  test(`the chain says that a kept record's ${member} is a stand-in, and that its arguments differed`, async (t) => {
    const site = await remote(t, {}, keeping(keep).policy);
    exits(0, await site.send(read("a")));
    site.front.answer = away;
    exits(0, await site.send(withOtherInput(end(read("a"), "text"))));
    site.front.answer = undefined;
    exits(0, await site.send(read("b")));
    const { payload } = JSON.parse(site.gate.exportBundle()).events.find(
      ({ event_type }) => event_type === "proxy.result.recorded",
    );
    assert.match(payload[`${member}Sha256`], /^[0-9a-f]{64}$/);
    assert.deepEqual(
      [payload.standIns, payload.inputDiffers],
      [[member], true],
    );
  });
}

test("other arguments stay on record when a full disk takes the result", async (t) => {
  const { send, sendOnFullDisk, firstCall } = local(t);
  exits(0, await send(read("a")));
  sendOnFullDisk(withOtherInput(succeeded(read("a"), "x".repeat(10_000))));
  exits(0, await send(read("b")));
  const { standIns, inputDiffers } = await firstCall();
  assert.deepEqual([standIns, inputDiffers], [["output"], true]);
});

test("a record that the gate refuses is reported each time, and stays", async (t) => {
  const site = await remote(t);
  exits(0, await site.send(read("a")));
  site.front.answer = ({ url }) =>
    /record|checkId/.test(url)
      ? new Response("gone", { status: 404 })
      : undefined;
  const { stderr } = exits(2, await site.send(succeeded(read("a"), "text")));
  assert.match(stderr, /has not recorded this call.*404/);
  assert.doesNotMatch(stderr, /will deliver/);
  assert.equal(exits(0, await site.send(read("b"))).stdout, "");
  age(site.kept(), HOUR_MS);
  assert.match(
    await toldWith(site, read("c")),
    /1 kept record\(s\) were refused.*404/,
  );

  site.front.answer = undefined;
  age(site.kept(), HOUR_MS);
  assert.equal(exits(0, await site.send(read("d"))).stdout, "");
  assert.deepEqual([site.records(), site.kept()], [["text"], []]);
});

test("a dropped record is reported, whatever becomes of the call at hand", async (t) => {
  const site = await remote(t);
  await duringOutage(site, succeeded(read("a"), "cut"));
  truncateSync(site.kept()[0], 20);
  assert.match(await toldWith(site, read("b")), /cut short.*dropped/);

  await duringOutage(site, succeeded(read("c"), "old"));
  age(site.kept(), 31 * DAY_MS);
  assert.match(
    await toldWith(site, succeeded(read("b"), "text")),
    /30 days.*dropped/,
  );

  await duringOutage(site, succeeded(read("d"), "old"));
  age(site.kept(), 31 * DAY_MS);
  const { stderr } = exits(2, await site.send(before("Unmapped", {}, "e")));
  assert.match(stderr, /unmapped_tool.*30 days.*dropped/s);
});

const SERVER = `require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const result = {
    initialize: { protocolVersion: "2025-11-25", capabilities: { tools: {} } },
    "tools/list": { tools: [{ name: "read", inputSchema: { type: "object" } }] },
    "tools/call": { content: [{ type: "text", text: "done" }] },
  }[method];
  const answer = result ? { result } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});`;
const MCP = {
  agent: "bot",
  servers: {
    s: { command: [process.execPath, "-e", SERVER], tools: { read: "read@1" } },
  },
};

/** Starts a gateway, and makes one call through it. */
async function callThroughGateway(site) {
  const child = site.start("mcp", "--url", site.url);
  const answers = createInterface({ input: child.stdout })[
    Symbol.asyncIterator
  ]();
  const ask = async (id, method, params) => {
    child.stdin.write(
      `${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`,
    );
    return JSON.parse((await answers.next()).value).result;
  };
  await ask(1, "initialize", {
    protocolVersion: "2025-11-25",
    capabilities: {},
    clientInfo: { name: "host" },
  });
  const { tools } = await ask(2, "tools/list", {});
  return {
    child,
    result: await ask(3, "tools/call", { name: tools[0].name, arguments: {} }),
  };
}

for (const isKilled of [false, true]) {
  test(`a gateway that ${isKilled ? "is killed" : "exits"} in an outage leaves its record to the next`, async (t) => {
    const site = await remote(t, { mcp: MCP });
    site.front.answer = (request) => {
      if (request.url.endsWith("/check")) site.front.answer = away;
    };
    const { child, result } = await callThroughGateway(site);
    assert.equal(result.content[0].text, "done");
    const exited = once(child, "exit");
    if (isKilled) {
      const isWritten = (file) => statSync(file).size > 0;
      while (!site.kept().some(isWritten) && child.exitCode === null)
        await setTimeout(50);
      child.kill("SIGKILL");
    } else child.stdin.end();
    await exited;
    if (isKilled) age(site.kept(), 120_000);

    site.front.answer = undefined;
    const next = site.start("mcp", "--url", site.url);
    next.stdin.end();
    assert.deepEqual(await once(next, "exit"), [0, null]);
    assert.deepEqual([site.records(), site.kept()], [[result], []]);
    const { items } = await site.gate.client().gate.sessions();
    assert.deepEqual(
      items.map(({ session }) => session.status),
      ["closed", isKilled ? "open" : "closed"],
    );
  });
}

function grantAndGoAway({ front, gate }) {
  front.answer = (request) => {
    if (!request.url.endsWith("/check")) return undefined;
    front.answer = away;
    return gate.fetch(request).then(away);
  };
}

test("a hook that blocks a call whose allow was lost leaves its release to the next", async (t) => {
  const site = await remote(t);
  grantAndGoAway(site);
  exits(2, await site.send(read("a")));
  site.front.answer = undefined;
  exits(0, await site.send(read("b")));
  const { items } = await site.gate.client().gate.calls();
  assert.deepEqual(
    items.map(({ outcome }) => outcome),
    ["unrecorded", "released"],
  );
});

test("a gateway that exits before it could release a grant leaves that to the next", async (t) => {
  const site = await remote(t, { mcp: MCP });
  grantAndGoAway(site);
  const { child, result } = await callThroughGateway(site);
  assert.equal(result.isError, true);
  child.stdin.end();
  await once(child, "exit");

  site.front.answer = undefined;
  const next = site.start("mcp", "--url", site.url);
  next.stdin.end();
  await once(next, "exit");
  const { items } = await site.gate.client().gate.calls();
  assert.deepEqual(
    items.map(({ outcome }) => outcome),
    ["released"],
  );
});
