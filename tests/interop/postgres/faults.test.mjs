// Replicas of `serve` on one chain, while they, the network and the database fail.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { officialVerdict } from "../../support/bundles.mjs";
import { checksBy, gateWorkspace, KEYS } from "../../support/command.mjs";
import { eventsWithValues } from "../../support/gate.mjs";
import {
  behindPgBouncer,
  behindRelay,
  eventually,
  startPostgres,
} from "../../support/postgres.mjs";

const server = await startPostgres();
after(server.remove);

const APPEND = "INSERT INTO governed_events";

const policyWithCap = (max) => ({
  skills: { "spend@1": {} },
  roles: {
    clerk: {
      grants: ["spend@1"],
      limits: {
        skills: {
          "spend@1": {
            quotas: [{ key: "usd", field: "amount", max, window: "lifetime" }],
          },
        },
      },
    },
  },
  agents: { bot: { role: "clerk" } },
});

/** One replica on each of these ways to a database, all started at once. */
async function cluster(t, databases, cap) {
  const space = gateWorkspace(t, { policy: policyWithCap(cap) });
  const answered = [];
  const started = await Promise.all(
    databases.map(({ env }) => space.serve([], { env })),
  );
  const replicas = [];
  for (const replica of started) {
    const check = await checksBy(replica.client(KEYS.agent));
    async function spend(amount = 1, note = "") {
      const result = await check("spend@1", { amount, note });
      if (result.allowed) answered.push(result.checkId);
      return result;
    }
    replicas.push({
      ...replica,
      spend,
      readiness: async () => (await fetch(`${replica.url}/readyz`)).status,
    });
  }

  /** Asserts that the chain verifies and holds every allow that was answered, once. Gives what it has spent. */
  async function audit({ url }) {
    const headers = { authorization: `Bearer ${KEYS.admin}` };
    const bundle = await (
      await fetch(`${url}/api/gate/export?reveal=all`, { headers })
    ).text();
    assert.equal(
      (await officialVerdict(bundle, { expectedPublicKeyPem: space.publicKey }))
        .ok,
      true,
    );
    const allows = eventsWithValues(bundle).filter(
      (event) => event.event_type === "proxy.check.allowed",
    );
    const committed = new Set(allows.map(({ payload }) => payload.checkId));
    assert.deepEqual(
      answered.filter((id) => !committed.has(id)),
      [],
    );
    assert.equal(new Set(answered).size, answered.length);
    return allows.reduce((sum, { payload }) => sum + payload.input.amount, 0);
  }
  return { replicas, answered, audit };
}

/** Eight callers on each replica spend until they are denied. */
const spendAll = (replicas, spend = (replica) => replica.spend()) =>
  Promise.all(
    replicas.flatMap((replica) =>
      Array.from({ length: 8 }, async () => {
        while ((await spend(replica)).allowed);
      }),
    ),
  );

/** A caller is told only that the gate failed. The code is in the replica's log. */
async function assertRefused(replica, code, call = replica.spend()) {
  await assert.rejects(call, { status: 500 });
  await eventually(async () => replica.output.stderr.includes(code));
}

async function relayTo(t, database) {
  const relay = await behindRelay(database);
  t.after(relay.remove);
  return relay;
}

test("five replicas start at once on an empty database, and together allow exactly the cap", async (t) => {
  const database = await server.newDatabase();
  const { replicas, answered, audit } = await cluster(
    t,
    Array(5).fill(database),
    300,
  );
  await spendAll(replicas);
  assert.deepEqual([answered.length, await audit(replicas[4])], [300, 300]);
});

test("three replicas behind PgBouncer in transaction mode allow exactly the cap", async (t) => {
  const pooled = await behindPgBouncer(await server.newDatabase());
  t.after(pooled.remove);
  const { replicas, answered, audit } = await cluster(
    t,
    Array(3).fill(pooled),
    1500,
  );
  await spendAll(replicas);
  assert.deepEqual([answered.length, await audit(replicas[0])], [1500, 1500]);
});

for (const [what, signal, share] of [
  ["killed", "SIGKILL", 1],
  ["stopped", "SIGSTOP", 1],
  ["stopped halfway through a statement", "SIGSTOP", 0.5],
]) {
  test(`when a replica is ${what} while it holds the lock, the others go on`, async (t) => {
    const database = await server.newDatabase();
    const relay = await relayTo(t, database);
    const { replicas, answered, audit } = await cluster(
      t,
      [relay, database, database],
      50,
    );
    const [victim, ...others] = replicas;
    const struck = relay.intercept(APPEND, (bytes, ends) => {
      victim.stop(signal);
      ends.server.write(bytes.subarray(0, Math.ceil(bytes.length * share)));
    });
    const refused = assert.rejects(victim.spend(30, "x".repeat(4000)));
    await struck;
    await spendAll(others, (replica) => eventually(replica.spend));
    assert.deepEqual([answered.length, await audit(others[0])], [50, 50]);

    victim.stop("SIGCONT");
    await refused;
    if (signal === "SIGSTOP")
      assert.equal((await eventually(victim.spend)).code, "limit_quota");
    assert.equal(await audit(others[1]), 50);
  });
}

for (const [what, spent, drop] of [
  ["before the server has it", 0, (_, { client }) => client.destroy()],
  [
    "after the server has done it",
    60,
    (bytes, { client, server: socket }) => {
      socket.unpipe(client).once("data", () => client.destroy());
      socket.resume().write(bytes);
    },
  ],
  ["and the line goes silent", 0, () => {}],
]) {
  test(`when COMMIT is lost ${what}, the call is refused and nothing stays charged`, async (t) => {
    const relay = await relayTo(t, await server.newDatabase());
    const { replicas, audit } = await cluster(t, [relay], 100);
    const [replica] = replicas;
    relay.intercept(APPEND, (bytes, ends) => {
      relay.intercept("COMMIT\0", drop);
      ends.server.write(bytes);
    });
    await assertRefused(replica, "store_failed", replica.spend(60));
    // The client releases its claim, which gives back what a commit that went through had charged.
    await eventually(async () =>
      /used 0 /.test((await replica.spend(101)).reason),
    );
    assert.equal(await audit(replica), spent);
    assert.equal((await replica.spend(100)).allowed, true);
    assert.match((await replica.spend(1)).reason, /used 100 /);
  });
}

for (const fault of ["stop", "crash"]) {
  test(`after a ${fault} of PostgreSQL under load, calls are refused, and all recovers by itself`, async (t) => {
    const database = await server.newDatabase();
    const { replicas, answered, audit } = await cluster(
      t,
      Array(3).fill(database),
      1_000_000,
    );
    const load = spendAll(replicas, (replica) =>
      replica.spend().catch(async (error) => {
        await assertRefused(replica, "store_failed", Promise.reject(error));
        return { allowed: false };
      }),
    );
    await eventually(async () => answered.length > 200);
    await server[fault]();
    try {
      await load;
      for (const replica of replicas)
        assert.equal(await replica.readiness(), 503);
    } finally {
      await server.start();
    }
    for (const replica of replicas) {
      assert.equal((await replica.spend()).allowed, true);
      assert.equal(await replica.readiness(), 200);
    }
    // Clients release the claims whose answers were lost, so the total falls to what they were allowed.
    const used = new RegExp(`used ${answered.length} `);
    for (const { spend } of replicas)
      await eventually(async () => used.test((await spend(1_000_000)).reason));
    await audit(replicas[0]);
  });
}

test("when the database comes back without an event that a replica saw, that replica stops", async (t) => {
  const database = await server.newDatabase();
  const { replicas } = await cluster(t, Array(3).fill(database), 100);
  const [writer, reader, unaware] = replicas;
  await server.stop();
  const fallBack = server.snapshot();
  await server.start();
  // Stopped, so that no timer makes it look at the chain.
  unaware.stop("SIGSTOP");
  await writer.spend(90);
  await reader.client(KEYS.admin).agents.list();
  await server.stop();
  fallBack();
  await server.start();
  unaware.stop("SIGCONT");

  await assertRefused(writer, "store_corrupt");
  // The chain grows past the lost event, so only its hash can tell.
  for (let count = 0; count < 3; count++) await eventually(unaware.spend);
  for (const replica of [writer, reader]) {
    await assertRefused(replica, "store_corrupt");
    assert.equal(await replica.readiness(), 503);
  }
});
