// The commands that read and erase calls: `calls`, `export --session` and `erase`.
import assert from "node:assert/strict";
import { test } from "node:test";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  withKey,
} from "../support/command.mjs";
import { parseCsv } from "../support/csv.mjs";

async function running(t) {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const run = (args, key = KEYS.admin) =>
    space.run(["calls", "--url", server.url, ...args], withKey(key));
  return {
    space,
    url: server.url,
    client: server.client(KEYS.agent),
    run,
    calls: async (...args) => exits(0, await run(args)).stdout,
  };
}

test("export --session and erase reach one session", async (t) => {
  const { space, url, client, calls } = await running(t);
  const asAdmin = (...args) =>
    space.run([...args, "--url", url], withKey(KEYS.admin));
  const check = await checksBy(client);
  await check("delete@1", { who: "Zelda" });
  const { manifest } = JSON.parse(
    exits(0, await asAdmin("export", "--session", check.sessionId)).stdout,
  );
  assert.deepEqual(
    [manifest.bundleKind, manifest.runId, manifest.count],
    ["run", check.sessionId, 2],
  );

  const erase = () =>
    asAdmin("erase", "--session", check.sessionId, "--reason", "they asked");
  exits(0, await erase());
  assert.equal(JSON.parse(await calls("--json")).calls[0].input, "erased");
});

test("lists calls over several pages, and filters them", async (t) => {
  const { space, client, run, calls } = await running(t);
  assert.deepEqual(
    [
      await calls(),
      JSON.parse(await calls("--json")),
      parseCsv(await calls("--csv")),
    ],
    ["No call matches.\n", { calls: [], prunedBefore: null }, []],
  );
  const [check, other] = [await checksBy(client), await checksBy(client)];
  await Promise.all(
    Array.from({ length: 210 }, (_, index) => check("read@1", { index })),
  );
  await other("delete@1");
  const json = async (...args) =>
    JSON.parse(await calls("--json", ...args)).calls;

  const all = await json();
  assert.equal(all.length, 211);
  assert.deepEqual(all.slice(0, 50), (await client.gate.calls()).items);
  assert.deepEqual(
    parseCsv(await calls("--csv")).map(({ id }) => id),
    all.map(({ id }) => id),
  );
  for (const filter of [
    ["--outcome", "denied"],
    ["--skill", "delete@1"],
    ["--session", other.sessionId],
    ["--limit", "1", "--from", "2020-01-01"],
  ]) {
    assert.deepEqual(await json(...filter), [all[0]]);
  }
  for (const filter of [
    ["--agent", "nobody"],
    ["--to", "2020-01-01"],
    ["--rule", "none"],
  ])
    assert.deepEqual(await json(...filter), []);
  assert.match(
    exits(2, await run(["--outcome", "deny"])).stderr,
    /--outcome must be one of .*denied/,
  );
  assert.equal(
    exits(0, await run([], KEYS.approver)).stdout,
    "No call matches.\n",
  );

  const { stdout, stderr } = exits(
    0,
    await space.run(["calls"], withKey(KEYS.admin)),
  );
  assert.match(
    stdout,
    /^TIME +SESSION +USER +AGENT +SKILL +OUTCOME +WHY +POLICY +ARGUMENTS\n.* agent@example.com +bot +delete@1 +denied +skill_not_granted +[0-9a-f]{12}/,
  );
  assert.equal(stdout.trim().split("\n").length, 51);
  assert.match(stderr, /newest 50/);
});

test("an agent's text makes no formula, no row of its own and no terminal command", async (t) => {
  const { client, calls } = await running(t);
  const names = [
    "=1+1",
    "+1",
    "-1",
    "@SUM(A1)",
    " =1",
    "\t=1",
    "\r=1",
    "＝1",
    'a","=1',
    "a\n=1",
    "a;=1",
    'a;"=1',
    "\u001b[2J",
  ];
  for (const name of names) await (await checksBy(client, name))("read@1");
  const [check, input] = [
    await checksBy(client),
    { note: 'Zoë; -1;=2, "so"\n\u202e😀' },
  ];
  for (const output of [-5, "x".repeat(40_000)]) {
    await client.proxy.record(check.sessionId, {
      checkId: (await check("read@1", input)).checkId,
      output,
    });
  }

  const csv = await calls("--csv");
  const rows = parseCsv(csv);
  assert.equal(rows.length, names.length + 2);
  for (const cell of rows.flatMap(Object.values))
    assert.ok(!/^\s*[=+\-@＝]/.test(cell) && cell.length < 32_767, cell);
  assert.doesNotMatch(csv, /;[\s"]*[=+\-@]/);
  assert.deepEqual(
    [JSON.parse(rows[1].input), rows[1].output, rows.at(-1).agent],
    [input, "'-5", "'=1+1"],
  );
  for (const text of [
    csv.slice(1).replaceAll("\r\n", ""),
    await calls(),
    await calls("--json"),
  ]) {
    assert.doesNotMatch(text.replaceAll("\n", ""), /\p{C}/u);
  }
});
