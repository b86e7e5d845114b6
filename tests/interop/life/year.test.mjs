// A gate's year on a fake clock, through the installed command and with
// retention on, and then an auditor's visit.
import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, renameSync } from "node:fs";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { governedTool } from "governed-tools";
import {
  exits,
  KEYS,
  sha256,
  signingKeys,
  USERS,
  workspace,
} from "../../support/command.mjs";
import { parseCsv } from "../../support/csv.mjs";
import { startPostgres } from "../../support/postgres.mjs";

const INSTALLED = fileURLToPath(
  new URL("node_modules/governed-tools/pkg/cli.js", import.meta.url),
);
const FAKE_CLOCK = new URL("../../support/fake-clock.mjs", import.meta.url);
const AUDITOR_KEY = "mk_auditor_test_key";

const DAY_MS = 86_400_000;
/** The extra hour makes a rollover due, however slow the machine is. */
const WEEK_MS = 7 * DAY_MS + 3_600_000;
const WEEKS = 52;
const START = Date.parse("2040-04-16T09:00:00Z");
const POLICY_CHANGE = Date.parse("2041-03-15T00:00:00Z");
const MARCH = { from: "2041-03-01", to: "2041-04-01" };
const JUNE = { from: "2040-06-01", to: "2040-07-01" };

/** Every private value of a customer holds their name, so a search finds it. */
const [ALDER, BIRCH, CEDAR] = ["alder", "birch", "cedar"].map((name) => ({
  name,
  subject: `customer-${name}`,
  onBehalfOf: `manager.of.${name}@example.com`,
}));

const policy = (...moreGrants) => ({
  skills: {
    "look-up@1": {},
    "refund@1": { approval: {} },
    "delete@1": {},
    "search@1": {},
  },
  roles: { clerk: { grants: ["look-up@1", "refund@1", ...moreGrants] } },
  agents: { bot: { role: "clerk" } },
});

async function startGate(t, { url, password }) {
  const { privateKey, publicKey } = signingKeys();
  const auditor = {
    email: "auditor@example.com",
    auditor: true,
    apiKeySha256: sha256(AUDITOR_KEY),
  };
  const config = {
    database: url,
    signingKeyFile: "key.pem",
    users: [...USERS, auditor],
    policy: "policy.json",
    retention: { keepFor: "90d", archiveTo: "archive/" },
  };
  const space = workspace(
    t,
    {
      "governed-tools.json": config,
      "policy.json": policy(),
      "key.pem": privateKey,
      "public.pem": publicKey,
    },
    INSTALLED,
  );
  function moveTo(time) {
    space.write("shift.next", `${time - Date.now()}`);
    renameSync(space.path("shift.next"), space.path("shift"));
  }
  moveTo(START);
  const env = {
    NODE_OPTIONS: `--import=${FAKE_CLOCK}`,
    CLOCK_SHIFT_FILE: space.path("shift"),
    PGPASSWORD: password,
  };
  const server = await space.serve([], { env });
  const run = (line, key = AUDITOR_KEY) =>
    space.run(line.split(" "), {
      env: {
        ...env,
        GOVERNED_TOOLS_URL: server.url,
        GOVERNED_TOOLS_API_KEY: key,
      },
    });
  const bundlesIn = (folder) =>
    (existsSync(space.path(folder)) ? readdirSync(space.path(folder)) : [])
      .filter((name) => name.endsWith(".json"))
      .map((name) => `${folder}/${name}`);
  async function until(isDone) {
    while (!(await isDone())) {
      assert.doesNotMatch(server.output.stderr, /^error/m);
      await sleep(10, undefined, { signal: t.signal });
    }
  }
  const command = async (line, key) => exits(0, await run(line, key));
  return { space, server, moveTo, run, command, bundlesIn, until };
}

/** Lives the year, and returns what each call should look like afterwards. */
async function liveAYear({ space, server, moveTo, command, bundlesIn, until }) {
  const agent = server.client(KEYS.agent);
  const approver = server.client(KEYS.approver);
  const hashOfPolicy = async () =>
    JSON.parse((await command("policy check policy.json --json")).stdout)
      .hashes[0].hash;
  const diary = [];
  let policyHash = await hashOfPolicy();
  let now = START;

  async function open({ name, subject, onBehalfOf }, kind) {
    const { session } = await agent.proxy.openSession({
      label: `${kind} of ${name}`,
      externalRef: `${name}-${diary.length}`,
      context: { customer: name },
      subject,
      onBehalfOf,
    });
    return session.id;
  }

  async function call(customer, sessionId, skill) {
    const input = { note: `${customer.name} asked, ${diary.length}.` };
    const output = { answer: `${customer.name} was told, ${diary.length}.` };
    const tool = governedTool(agent, sessionId, "bot", skill, () => output);
    const entry = { customer, now, skill, input, policyHash, approvers: [] };
    if (skill === "delete@1") {
      await assert.rejects(tool(input), { code: "skill_not_granted" });
      diary.push({ ...entry, outcome: "denied" });
      return;
    }
    if (skill === "refund@1") {
      const { approvalId } = await tool(input).catch((error) => error);
      const reason = `${customer.name} is owed this`;
      await approver.approvals.decide(approvalId, "approved", reason);
      entry.approvers = ["approver@example.com"];
    }
    assert.deepEqual(await tool(input), output);
    diary.push({ ...entry, output, outcome: "succeeded" });
  }

  // The first session outlives the chain that it began in. Nobody closes the second.
  const standing = await open(ALDER, "Account");
  const abandoned = await open(BIRCH, "Forgotten ticket");
  for (let week = 1; week <= WEEKS; week++) {
    now = START + week * WEEK_MS - 3 * DAY_MS;
    moveTo(now);
    if (now > POLICY_CHANGE && now - WEEK_MS <= POLICY_CHANGE) {
      space.write("policy.json", policy("search@1"));
      assert.match(await server.reload(), /Reloaded/);
      policyHash = await hashOfPolicy();
    }
    await call(ALDER, standing, "look-up@1");
    for (const customer of [ALDER, BIRCH, CEDAR]) {
      const ticket = await open(customer, "Ticket");
      for (const skill of ["look-up@1", "refund@1", "delete@1"])
        await call(customer, ticket, skill);
      await agent.proxy.closeSession(ticket);
    }
    moveTo(START + week * WEEK_MS);
    await until(() => bundlesIn("archive").length >= week);
  }
  await agent.close();
  return { diary, standing, abandoned };
}

const isIn = ({ from, to }, time) =>
  Date.parse(from) <= time && time < Date.parse(to);
const flagsOf = ({ from, to }) => `--from ${from} --to ${to}`;

/** Returns the gate's folder once it has stopped, and the year's calls. */
async function auditAYear(t, database) {
  const gate = await startGate(t, database);
  const { space, server, run, command, bundlesIn, until } = gate;
  const { diary, standing, abandoned } = await liveAYear(gate);
  const auditor = server.client(AUDITOR_KEY);
  const keptFrom = START + WEEKS * WEEK_MS - 90 * DAY_MS;
  const prunedBefore = async () =>
    Date.parse((await auditor.gate.calls({ limit: 1 })).prunedBefore);
  await until(async () => (await prunedBefore()) > keptFrom - WEEK_MS);

  const answer = await command(
    `calls --agent bot --subject ${ALDER.subject} ${flagsOf(MARCH)} --csv`,
  );
  await command(`export --subject ${ALDER.subject} --out-dir proof`);
  const proof = bundlesIn("proof");
  const march = diary.filter(
    ({ customer, now }) => customer === ALDER && isIn(MARCH, now),
  );

  await t.test(
    "the list has the month's calls, who approved, and the policy",
    () => {
      assert.ok(new Set(march.map(({ now }) => now)).size >= 4);
      assert.equal(new Set(march.map(({ policyHash }) => policyHash)).size, 2);
      const rows = parseCsv(answer.stdout).reverse();
      assert.deepEqual(
        rows
          .filter(({ outcome }) => outcome !== "asked")
          .map((row) => [
            row.skill,
            row.outcome,
            JSON.parse(row.input),
            JSON.parse(row.approvers),
            row.policyHash,
          ]),
        march.map((entry) => [
          entry.skill,
          entry.outcome,
          entry.input,
          entry.approvers,
          entry.policyHash,
        ]),
      );
      for (const { user, subject, onBehalfOf } of rows) {
        assert.deepEqual(
          [user, subject, onBehalfOf],
          ["agent@example.com", ALDER.subject, ALDER.onBehalfOf],
        );
      }
      assert.equal(answer.stderr, "");
    },
  );

  await t.test(
    "the proof verifies, and holds each of the month's values",
    async () => {
      const { stdout } = await command(
        `verify ${proof.join(" ")} --key public.pem`,
      );
      assert.match(stdout, /^PASS/);
      assert.doesNotMatch(stdout, /WARNING/);
      const text = proof.map(space.read).join();
      for (const { input, output, policyHash } of march) {
        for (const value of [input.note, output?.answer ?? "", policyHash])
          assert.ok(text.includes(value), value);
      }
    },
  );

  await t.test(
    "no other customer's value is handed over, and none is archived",
    () => {
      for (const text of [answer.stdout, ...proof.map(space.read)])
        assert.doesNotMatch(text, /birch|cedar/);
      for (const file of bundlesIn("archive"))
        assert.doesNotMatch(space.read(file), /alder|birch|cedar/);
    },
  );

  await t.test(
    "a changed value or a missing week does not verify",
    async () => {
      const [{ input }] = march;
      const file = proof.find((name) => space.read(name).includes(input.note));
      space.write(
        "changed.json",
        space.read(file).replace(input.note, "Nothing."),
      );
      const others = proof.filter((name) => name !== file);
      for (const files of [[...others, "changed.json"], others])
        exits(1, await run(`verify ${files.join(" ")} --key public.pem`));
    },
  );

  await t.test(
    "a pruned month is reported as pruned, and is gone",
    async () => {
      const june = `calls --subject ${BIRCH.subject} ${flagsOf(JUNE)}`;
      const { stdout } = await command(june);
      assert.match(stdout, /^This period was pruned/);
      assert.doesNotMatch(stdout, /matches/);
      assert.match((await command(`${june} --csv`)).stderr, /was pruned/);
      assert.ok((await prunedBefore()) <= keptFrom + DAY_MS);
      const oldest = (await auditor.gate.calls({ to: "2040-12-01T00:00:00Z" }))
        .items;
      assert.deepEqual(oldest, []);
    },
  );

  await t.test(
    "the idle session was closed, and the one in use was not",
    async () => {
      const { stdout } = await command("sessions list --status open --json");
      const ids = JSON.parse(stdout).sessions.map(({ session }) => session.id);
      assert.deepEqual(ids, [standing], `${abandoned} was abandoned`);
    },
  );

  await t.test("a customer is forgotten in every chain", async () => {
    await command(
      `erase --subject ${CEDAR.subject} --reason asked`,
      KEYS.admin,
    );
    await command("export --reveal --out-dir everything");
    const text = bundlesIn("everything").map(space.read).join();
    assert.match(text, /birch/);
    assert.doesNotMatch(text, /cedar/);
  });

  await t.test(
    "the year's archives verify as one series, with every call",
    async () => {
      await command("export --out now.json");
      const year = [...bundlesIn("archive"), "now.json"];
      assert.equal(year.length, WEEKS + 1);
      const { stdout } = await command(
        `verify ${year.join(" ")} --key public.pem`,
      );
      assert.match(stdout, new RegExp(`^PASS {2}${WEEKS + 1} audit bundles`));
      assert.doesNotMatch(stdout, /not here/);
      const records = year
        .flatMap((file) => JSON.parse(space.read(file)).events)
        .filter(({ event_type }) => event_type === "proxy.result.recorded");
      assert.equal(records.length, diary.filter(({ output }) => output).length);
      assert.equal((await auditor.audit.verify()).ok, true);
    },
  );

  assert.doesNotMatch(
    exits(0, await server.stop()).stderr,
    /^(error|warning)/m,
  );
  return { space, diary };
}

const TITLE = "after a year with retention on, two commands answer an auditor";
const OPTIONS = { timeout: 600_000 };

test(`${TITLE}, on SQLite`, OPTIONS, async (t) => {
  const { space, diary } = await auditAYear(t, { url: "gate.db" });
  const stored = readFileSync(space.path("gate.db"));
  for (const { customer, now, input } of diary) {
    if (customer === CEDAR || isIn(JUNE, now))
      assert.ok(!stored.includes(input.note), input.note);
  }
});

test(`${TITLE}, on PostgreSQL`, OPTIONS, async (t) => {
  const server = await startPostgres();
  t.after(() => server.remove());
  await auditAYear(t, await server.newDatabase());
});
