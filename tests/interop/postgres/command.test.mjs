// The command on PostgreSQL: its URL, passwords, TLS, and `store copy`.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
} from "../../support/command.mjs";
import {
  behindRelay,
  certificate,
  startPostgres,
} from "../../support/postgres.mjs";

const [ours, misnamed] = ["IP:127.0.0.1", "IP:127.0.0.2"].map((names) =>
  certificate({ after }, names),
);
const servers = await Promise.all(
  [undefined, ours, misnamed].map((tls) => startPostgres({ tls })),
);
const [server] = servers;
after(() => Promise.all(servers.map((each) => each.remove())));

const withPassword = ({ password }, more) => ({
  env: { PGPASSWORD: password, ...more },
});
const eventsIn = (result) => JSON.parse(exits(0, result).stdout).events;

test("the config's URL names a tenant, and the other commands reach its chain", async (t) => {
  const database = await server.newDatabase();
  const space = gateWorkspace(t, { database: `${database.url}?tenant=acme` });
  assert.match(
    exits(2, await space.run(["export"], withPassword(database))).stderr,
    /no chain .*tenant=acme/,
  );

  const gate = await space.serve([], withPassword(database));
  const { approvalId } = await (await checksBy(gate.client(KEYS.agent)))(
    "pay@1",
  );
  const approver = withPassword(database, {
    GOVERNED_TOOLS_API_KEY: KEYS.approver,
  });
  exits(0, await space.run(["approvals", "approve", approvalId], approver));
  assert.equal(
    (await gate.client(KEYS.admin).gate.approvals({ status: "approved" }))
      .total,
    1,
  );
  assert.match(
    exits(0, await gate.stop()).stdout,
    /State is in postgres:.*tenant=acme/,
  );
  assert.equal(
    eventsIn(await space.run(["export"], withPassword(database))).at(-1)
      .event_type,
    "approval.resolved",
  );
  assert.deepEqual(
    await database.query("SELECT DISTINCT tenant FROM governed_events"),
    [{ tenant: "acme" }],
  );
});

test("a password in the environment's URL is never printed, whether it is right or wrong", async (t) => {
  const database = await server.newDatabase();
  const space = gateWorkspace(t);
  const served = exits(0, await (await space.serve([], database)).stop());
  const refused = exits(
    1,
    await space.run(
      ["export"],
      database.with({ password: "not-the-password" }),
    ),
  );
  assert.match(
    refused.stderr,
    /cannot connect to postgres:.*authentication failed/,
  );
  assert.doesNotMatch(
    JSON.stringify([served, refused]),
    new RegExp(`${database.password}|not-the-password`),
  );
});

test("sslmode means what it does in libpq", async (t) => {
  const [plain, secure, wrongName] = await Promise.all(
    servers.map((each) => each.newDatabase()),
  );
  const space = gateWorkspace(t);
  const CONNECTED = /no chain/;
  for (const [database, query, outcome] of [
    [plain, "sslmode=prefer", CONNECTED],
    [plain, "sslmode=require", /does not support SSL/],
    [secure, "sslmode=require", CONNECTED],
    [
      secure,
      `sslmode=require&sslrootcert=${misnamed.file}`,
      /self.signed certificate/,
    ],
    [secure, "sslmode=verify-ca", /needs sslrootcert/],
    [secure, "sslmode=verify-full", /self.signed certificate/],
    [secure, "sslrootcert=system", /self.signed certificate/],
    [secure, `sslmode=verify-full&sslrootcert=${ours.file}`, CONNECTED],
    [wrongName, `sslmode=verify-ca&sslrootcert=${misnamed.file}`, CONNECTED],
    [
      wrongName,
      `sslmode=verify-full&sslrootcert=${misnamed.file}`,
      /does not match/,
    ],
  ]) {
    const env = {
      GOVERNED_TOOLS_DATABASE_URL: `${database.url}?${query}`,
      HOME: space.path(""),
    };
    assert.match(
      (await space.run(["export"], withPassword(database, env))).stderr,
      outcome,
      query,
    );
  }
  for (const [query, ssl] of [
    ["", true],
    ["&sslmode=allow", false],
    ["&sslmode=disable", false],
  ]) {
    const env = {
      GOVERNED_TOOLS_DATABASE_URL: `${secure.url}?application_name=watched${query}`,
      HOME: space.path(""),
    };
    const gate = await space.serve([], withPassword(secure, env));
    const seen =
      "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'watched'";
    assert.deepEqual(await secure.query(seen), [{ ssl }], query);
    await gate.stop();
  }
});

const copy = (space, database) =>
  space.run(["store", "copy", "--to", database.url], withPassword(database));

test("store copy moves a gate with its approvals, and the source then refuses to decide", async (t) => {
  const database = await server.newDatabase();
  const space = gateWorkspace(t);
  const old = await space.serve();
  const check = await checksBy(old.client(KEYS.agent));
  for (let count = 0; count < 4; count++)
    await check("read@1", { text: "\0🦀".repeat(40_000) });
  const { approvalId } = await check("pay@1");
  await old.client(KEYS.approver).approvals.decide(approvalId, "approved");
  // The copy must bring the snapshot along, and the events that were carried over.
  exits(0, await space.run(["store", "rollover", "--out", "closed.json"]));
  await check("read@1");

  assert.match(
    exits(0, await copy(space, database)).stdout,
    /Copied .*\.db to postgres:.*verified/,
  );
  assert.deepEqual(
    eventsIn(await space.run(["export"], database)),
    eventsIn(await space.run(["export"])),
  );
  await assert.rejects(check("pay@1"), { status: 500 });
  assert.equal((await fetch(`${old.url}/readyz`)).status, 503);
  await assert.rejects(space.serve(), /was moved to postgres:/);
  const moved = await space.serve([], database);
  assert.equal(
    (await check("pay@1", {}, moved.client(KEYS.agent))).allowed,
    true,
  );

  assert.match(exits(1, await copy(space, database)).stderr, /not empty/);
  assert.match(
    exits(1, await copy(space, await server.newDatabase())).stderr,
    /would fork/,
  );
});

test("store copy leaves the source alone if the target holds a chain", async (t) => {
  const [database, space] = [await server.newDatabase(), gateWorkspace(t)];
  await (await space.serve([], database)).stop();
  const check = await checksBy((await space.serve()).client(KEYS.agent));
  assert.match(exits(1, await copy(space, database)).stderr, /not empty/);
  assert.equal((await check("read@1")).allowed, true);
});

test("store copy that is interrupted leaves the target empty, and can be repeated", async (t) => {
  const [relay, space] = [
    await behindRelay(await server.newDatabase()),
    gateWorkspace(t),
  ];
  t.after(relay.remove);
  await (await space.serve()).stop();
  relay.intercept("COMMIT\0", (_, { client }) => client.destroy());
  assert.match(exits(1, await copy(space, relay)).stderr, /run it again/);
  exits(0, await copy(space, relay));
  assert.deepEqual(
    eventsIn(await space.run(["export"], relay)),
    eventsIn(await space.run(["export"])),
  );
});
