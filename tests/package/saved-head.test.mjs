// A database that is put back from a backup starts frozen, and spends nothing twice.
import assert from "node:assert/strict";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  withKey,
} from "../support/command.mjs";
import { before } from "../support/hook.mjs";
import { cappedPolicy, keeperHubFor, payment } from "../support/payments.mjs";

const HEADS = ".governed-tools-heads";

function removeDatabase({ path }) {
  for (const end of ["", "-wal", "-shm"])
    rmSync(path(`gate.db${end}`), { force: true });
}

function lastSeq(path) {
  const db = new DatabaseSync(path);
  const { seq } = db.prepare("SELECT max(seq) seq FROM governed_events").get();
  db.close();
  return seq;
}

/** Backs the database up, and gives the function that puts it back. */
function backUp(space) {
  const db = new DatabaseSync(space.path("gate.db"));
  rmSync(space.path("backup.db"), { force: true });
  db.prepare("VACUUM INTO ?").run(space.path("backup.db"));
  db.close();
  const bytes = readFileSync(space.path("backup.db"));
  return () => {
    removeDatabase(space);
    space.write("gate.db", bytes);
  };
}

/** Starts `serve`, and gives the freeze that it starts with. */
async function freezeAtStart(space, options) {
  const server = await space.serve([], options);
  const { frozen } = await server.client(KEYS.admin).gate.status();
  return { frozen, ...exits(0, await server.stop()) };
}

/** Gives a workspace whose database has gone on since its backup, and is put back. */
async function restored(t) {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const restore = backUp(space);
  await checksBy(server.client(KEYS.agent));
  await server.stop();
  restore();
  return { ...space, restore };
}

test("an approval that was used after the backup cannot be used again", async (t) => {
  const space = gateWorkspace(t);
  const first = await space.serve();
  const check = await checksBy(first.client(KEYS.agent));
  const { approvalId } = await check("pay@1", { amount: 5 });
  const pending = await check("pay@1", { amount: 6 });
  await first.client(KEYS.approver).approvals.decide(approvalId, "approved");
  const restore = backUp(space);
  assert.equal((await check("pay@1", { amount: 5 })).allowed, true);
  await first.stop("SIGKILL");
  restore();

  const second = await space.serve();
  const [admin, agent] = [KEYS.admin, KEYS.agent].map(second.client);
  const { frozen } = await admin.gate.status();
  assert.match(frozen.reason, /restored from a backup: the chain had reached/);
  assert.equal((await check("read@1", {}, agent)).code, "gate_frozen");
  for (const id of [approvalId, pending.approvalId]) {
    const { approval } = await admin.approvals.get(id);
    assert.equal(approval.expiry_cause, "store_restored");
  }

  await admin.gate.unfreeze("checked against the bank");
  const again = await check("pay@1", { amount: 5 }, agent);
  assert.equal(again.code, "approval_required");
  await second
    .client(KEYS.approver)
    .approvals.decide(again.approvalId, "approved");
  assert.equal((await check("pay@1", { amount: 5 }, agent)).allowed, true);
  assert.equal((await admin.audit.verify()).ok, true);
  assert.match((await second.stop()).stderr, /the gate is frozen, as the/);
  assert.equal((await freezeAtStart(space)).frozen, null);

  restore();
  assert.notEqual((await freezeAtStart(space)).frozen, null);
});

test("a payment of unknown outcome is not sent again, and can be settled", async (t) => {
  const { hub } = await keeperHubFor(t);
  const space = gateWorkspace(t, {
    payments: cappedPolicy("10"),
    keeperhub: { webhookUrl: hub.webhookUrl, retries: 0 },
  });
  const options = { env: { GOVERNED_TOOLS_KEEPERHUB_TOKEN: hub.token } };
  const request = payment();
  const pay = ({ url }) =>
    new SBO3LClient({
      endpoint: url,
      auth: { kind: "bearer", token: KEYS.agent },
    }).submit(request);
  const first = await space.serve([], options);
  hub.failNext({ drop: true });
  await assert.rejects(pay(first));
  const restore = backUp(space);
  const { request_hash, receipt } = await pay(first);
  await first.stop("SIGKILL");
  restore();

  const second = await space.serve([], options);
  const { gate } = second.client(KEYS.admin);
  await gate.unfreeze("go on");
  await assert.rejects(pay(second), /restored from a backup/);
  assert.equal(hub.requests.length, 2);
  const executionRef = receipt.execution_ref;
  await gate.settlePayment(request_hash, { executionRef }, "it ran");
  assert.equal((await pay(second)).receipt.execution_ref, executionRef);
  assert.equal(hub.executions.length, 1);
});

test("a new database is not behind, and does not hide that the old one is", async (t) => {
  const space = await restored(t);
  removeDatabase(space);
  const fresh = await freezeAtStart(space);
  assert.equal(fresh.frozen, null);
  assert.doesNotMatch(fresh.stderr, /head/);
  space.restore();
  assert.equal((await freezeAtStart(space)).frozen.by, "the gate");
});

test("either place of the head is enough", async (t) => {
  for (const lost of [HEADS, "state"]) {
    const space = await restored(t);
    rmSync(space.path(lost), { recursive: true });
    assert.notEqual((await freezeAtStart(space)).frozen, null, lost);
  }
});

test("a restored database that has grown past the head is found out", async (t) => {
  const space = await restored(t);
  const db = new DatabaseSync(space.path("gate.db"));
  const gate = createGate({
    store: sqliteStore(db),
    signingKey: space.privateKey,
  });
  for (const label of "abc") await gate.client().proxy.openSession({ label });
  gate.close();
  db.close();
  assert.match((await freezeAtStart(space)).frozen.reason, /another event/);
});

test("a rollover with a new key is not a restore, and a backup from before it is behind", async (t) => {
  const space = gateWorkspace(t);
  await freezeAtStart(space);
  const restore = backUp(space);
  const rollover = ["store", "rollover", "--out", "1.json"];
  exits(0, await space.run([...rollover, "--new-key", "next.pem"]));
  const env = { GOVERNED_TOOLS_SIGNING_KEY: space.read("next.pem") };
  assert.equal((await freezeAtStart(space, { env })).frozen, null);
  restore();
  assert.notEqual((await freezeAtStart(space)).frozen, null);
});

test("reading a backup warns, and changes neither it nor the head", async (t) => {
  const space = await restored(t);
  const [name] = readdirSync(space.path(HEADS));
  const head = space.read(`${HEADS}/${name}`);
  const { stdout, stderr } = exits(0, await space.run(["export"]));
  assert.match(stderr, /behind its saved head/);
  assert.doesNotMatch(stdout, /gate\.frozen/);
  assert.equal(space.read(`${HEADS}/${name}`), head);
  assert.notEqual((await freezeAtStart(space)).frozen, null);
});

test("no command changes a restored database before a gate has started on it", async (t) => {
  const space = await restored(t);
  const end = lastSeq(space.path("gate.db"));
  for (const command of [
    ["store", "rollover", "--out", "1.json"],
    ["store", "prune", "--before", new Date().toISOString()],
    ["freeze", "a drill"],
  ]) {
    const { code, stderr } = await space.run(command, withKey(KEYS.admin));
    assert.notEqual(code, 0);
    assert.match(stderr, /cannot be changed until serve/);
  }
  assert.equal(lastSeq(space.path("gate.db")), end);
  assert.notEqual((await freezeAtStart(space)).frozen, null);
});

test("reading a current backup adds no expiry to it and saves no head, while a change saves one", async (t) => {
  const policy = structuredClone(POLICY);
  policy.skills["pay@1"].approval = { expiresInMs: 60_000 };
  const space = gateWorkspace(t, { name: "live", policy });
  const server = await space.serve();
  const check = await checksBy(server.client(KEYS.agent));
  await check("pay@1", { amount: 1 });
  await server.stop();
  const restore = backUp(space);
  mkdirSync(space.path("copy"));
  space.write("copy/config.json", {
    ...space.config,
    database: "../backup.db",
    signingKeyFile: "../key.pem",
  });
  for (const folder of [HEADS, "state"])
    rmSync(space.path(folder), { recursive: true });
  space.write("shift", "120000");
  const env = {
    ...withKey(KEYS.admin).env,
    CLOCK_SHIFT_FILE: space.path("shift"),
    NODE_OPTIONS: `--import ${new URL("../support/fake-clock.mjs", import.meta.url)}`,
  };
  exits(0, await space.run(["calls", "--config", "copy/config.json"], { env }));
  assert.equal(
    lastSeq(space.path("backup.db")),
    lastSeq(space.path("gate.db")),
  );
  assert.equal(existsSync(space.path(HEADS)), false);

  exits(0, await space.run(["freeze", "a drill"], withKey(KEYS.admin)));
  restore();
  assert.match((await freezeAtStart(space)).frozen.reason, /restored/);
});

test("a replica saves the head of an approval's use that it has only followed", async (t) => {
  const space = gateWorkspace(t);
  space.write(HEADS, "");
  const home = (name) => ({ env: { XDG_STATE_HOME: space.path(name) } });
  const one = await space.serve([], home("one"));
  const other = await space.serve([], home("other"));
  const check = await checksBy(one.client(KEYS.agent));
  const { approvalId } = await check("pay@1", { amount: 5 });
  await one.client(KEYS.approver).approvals.decide(approvalId, "approved");
  const restore = backUp(space);
  assert.equal((await check("pay@1", { amount: 5 })).allowed, true);
  await other.client(KEYS.admin).gate.status();
  await Promise.all([other.stop("SIGKILL"), one.stop("SIGKILL")]);
  restore();
  assert.notEqual((await freezeAtStart(space, home("other"))).frozen, null);
});

test("a head from before a known restore freezes nothing again", async (t) => {
  const space = await restored(t);
  const file = `${HEADS}/${readdirSync(space.path(HEADS))[0]}`;
  const ofAnotherReplica = space.read(file);
  await freezeAtStart(space);
  exits(0, await space.run(["unfreeze", "go on"], withKey(KEYS.admin)));
  space.write(file, ofAnotherReplica);
  assert.equal((await freezeAtStart(space)).frozen, null);
});

test("a damaged head is reported and replaced, and one that cannot be saved stops nothing", async (t) => {
  const space = gateWorkspace(t);
  await freezeAtStart(space);
  const file = `${HEADS}/${readdirSync(space.path(HEADS))[0]}`;
  space.write(file, { ...JSON.parse(space.read(file)), seq: 1_000 });
  const damaged = await freezeAtStart(space);
  assert.equal(damaged.frozen, null);
  assert.match(damaged.stderr, /saved head .* is ignored: it is damaged/);
  assert.doesNotMatch((await freezeAtStart(space)).stderr, /head/);

  for (const [folder, warning] of [
    ["state", /^(?!.*head)/s],
    [HEADS, /head cannot be saved/],
  ]) {
    rmSync(space.path(folder), { recursive: true });
    writeFileSync(space.path(folder), "");
    assert.match((await freezeAtStart(space)).stderr, warning);
  }
});

test("the hook is stopped too, and its database is unfrozen with no user's key", async (t) => {
  const space = gateWorkspace(t, {
    users: undefined,
    policy: POLICY,
    hook: { agent: "bot", tools: { Read: "read@1" } },
  });
  const hook = (id) =>
    space.run(["hook"], { input: JSON.stringify(before("Read", {}, id)) });
  exits(0, await hook("1"));
  const restore = backUp(space);
  exits(0, await hook("2"));
  restore();
  for (const id of ["3", "4"])
    assert.match(exits(2, await hook(id)).stderr, /restored from a backup/);
  exits(0, await space.run(["unfreeze", "go on"]));
  exits(0, await hook("5"));

  const withUsers = await restored(t);
  const refused = exits(2, await withUsers.run(["unfreeze", "go on"]));
  assert.match(refused.stderr, /set GOVERNED_TOOLS_API_KEY/);
});
