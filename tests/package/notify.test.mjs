import assert from "node:assert/strict";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { createGate, sqliteStore } from "governed-tools";
import { Webhook } from "standardwebhooks";
import { root } from "../../scripts/paths.mjs";
import {
  assertVerifies,
  DAY,
  eventsOf,
  HOUR,
  newSigningKey,
  office,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
} from "../support/gate.mjs";
import { outputOf } from "../support/programs.mjs";
import { newSecret, receiver } from "../support/receiver.mjs";
import { rollOver } from "../support/rollover.mjs";
import { fakeTime, never, settled } from "../support/stub-server.mjs";

const publicUrl = "https://gate.example.test/ops/";
const APPROVALS = ["approval.requested", "approval.resolved"];
const stored = () => ({
  store: sqliteStore(new DatabaseSync(":memory:")),
  signingKey: newSigningKey(),
});

/** An office with one receiver. */
async function told(t, target = {}, options = {}, respond = undefined) {
  const hook = await receiver(t, respond);
  const at = await office({
    notify: [{ url: hook.url, ...target }],
    publicUrl,
    ...options,
  });
  t.after(() => at.gate.close());
  return { ...at, hook };
}

/** Until the chain says that `count` of this type are delivered. A clock that jumps earlier ends the claim. */
async function untilDone(gate, type, count) {
  const isIt = ({ payload }) =>
    payload.type === type && payload.through === count;
  while (!eventsOf(gate, "notification.released").some(isIt)) await sleep(20);
}

function warningsOf(t) {
  const { mock } = t.mock.method(console, "warn", () => {});
  return () => mock.calls.map((call) => call.arguments[0]);
}

describe("a standard notification", () => {
  test("is signed, links to its request, and has no arguments", async (t) => {
    const secret = newSecret();
    const rules = [
      {
        id: "big",
        skills: ["read@1"],
        when: "args.n > 1",
        effect: "ask",
        reason: "It is big.",
      },
    ];
    const at = await told(
      t,
      { secret, on: APPROVALS },
      { policy: { ...officePolicy(), rules } },
    );
    const { approvalId } = await at.check("read@1", { n: 2, name: "personal" });
    await at.hook.received(1);
    await at
      .as("first")
      .approvals.decide(approvalId, "approved", "personal too");
    await at.hook.received(2);

    const data = {
      approvalId,
      sessionId: at.sessionId,
      agent: "bot",
      skill: "read@1",
      reasons: ["It is big."],
      expiresAt: (await at.admin.approvals.get(approvalId)).approval.expires_at,
      link: `https://gate.example.test/ops/#/approvals/${approvalId}`,
    };
    const timestamp = "2030-01-16T12:00:00.000Z";
    assert.deepEqual(
      at.hook.posts.map(({ body, headers }) =>
        new Webhook(secret).verify(body, headers),
      ),
      [
        { type: "approval.requested", timestamp, data },
        {
          type: "approval.resolved",
          timestamp,
          data: { ...data, outcome: "approved" },
        },
      ],
    );
    const [first, second] = at.hook.posts;
    assert.notEqual(first.headers["webhook-id"], second.headers["webhook-id"]);
    assert.throws(
      () => new Webhook(newSecret()).verify(first.body, first.headers),
      /No matching signature/,
    );
    await untilDone(at.gate, "approval.resolved", 1);
    assert.doesNotMatch(
      at.gate.exportBundle(),
      /secret-path|127\.0\.0\.1|whsec_/,
    );
    await assertVerifies(at.gate);
  });

  test("tells once how a request ended, also when it expires on an idle gate", async (t) => {
    const at = await told(t, { on: ["approval.resolved"] });
    const ids = [];
    for (const amount of [501, 502, 503, 504])
      ids.push((await at.check("refund@1", { amount })).approvalId);
    await at.as("first").approvals.decide(ids[0], "approved");
    await at.as("first").approvals.decide(ids[1], "rejected");
    await at.runner.approvals.withdraw(ids[2]);
    await untilDone(at.gate, "approval.resolved", 3);
    at.clock.now += 2 * HOUR;
    assert.deepEqual(
      (await at.hook.received(4)).map(({ data }) => [
        data.approvalId,
        data.outcome,
      ]),
      ["approved", "rejected", "withdrawn", "expired"].map((how, n) => [
        ids[n],
        how,
      ]),
    );
  });

  test("tells of a freeze, and of a payment that waits or whose outcome is unknown", async (t) => {
    const fetch = async () => new Response("", { status: 502 });
    const keeperhub = {
      webhookUrl: "http://keeperhub.invalid/hook",
      token: "wfb_test",
      retries: 0,
      fetch,
    };
    const on = ["approval.requested", "payment.outcome_unknown", "gate.frozen"];
    const at = await told(
      t,
      { on },
      { payments: officePayments(), keeperhub, store: "memory" },
    );
    const payer = at.gate.paymentClient({ as: "runner@example.test" });
    const { request_hash } = await payer.submit(
      paymentOf("5", { task_id: "large" }),
    );
    const { data: asked } = (await at.hook.received(1))[0];
    assert.deepEqual(
      [asked.requestHash, asked.taskId, asked.agent],
      [request_hash, "large", "payer"],
    );

    await assert.rejects(payer.submit(paymentOf("1")), {
      code: "keeperhub.outcome_unknown",
    });
    const [{ request_hash: unknown }] = (
      await at.admin.gate.payments({ outcome: "outcome_unknown" })
    ).items;
    const { type, data } = (await at.hook.received(2))[1];
    assert.deepEqual(
      [type, data.requestHash, data.agent],
      ["payment.outcome_unknown", unknown, "payer"],
    );

    await at.as("admin").gate.freeze("incident");
    const frozen = {
      by: "admin@example.test",
      reason: "incident",
      link: `${publicUrl}#/`,
    };
    assert.deepEqual((await at.hook.received(3))[2].data, frozen);
  });

  test("sums up a flood of denials, which holds up no other type", async (t) => {
    const at = await told(t, { on: ["call.denied", "approval.requested"] });
    await at.check("spend@1", { amount: 4242 });
    const [{ data: first }] = await at.hook.received(1);
    assert.deepEqual(
      [first.count, first.code, first.skill],
      [1, "limit_quota", "spend@1"],
    );
    assert.doesNotMatch(at.hook.posts[0].body, /4242/);
    await untilDone(at.gate, "call.denied", 1);

    for (let n = 0; n < 300; n++) await at.check(`made-up-${n}@1`);
    await at.check("pay@1", { amount: 1 });
    assert.equal((await at.hook.received(2))[1].type, "approval.requested");
    await untilDone(at.gate, "approval.requested", 1);
    at.clock.now += 61_000;
    const sum = (await at.hook.received(3))[2];
    assert.deepEqual([sum.data.count, sum.data.skill], [300, "made-up-299@1"]);
  });
});

describe("includeInput", () => {
  const inputsOf = async (hook, count) =>
    (await hook.received(count)).map(({ data }) => data.input);

  test("adds the arguments, unless they are large", async (t) => {
    const at = await told(t, { includeInput: true });
    await at.check("pay@1", { amount: 1, to: "Ada" });
    await at.check("pay@1", { amount: 1, to: "x".repeat(20_000) });
    assert.deepEqual(await inputsOf(at.hook, 2), [
      { amount: 1, to: "Ada" },
      undefined,
    ]);
  });

  for (const place of ["private", "hash"]) {
    test(`sends nothing that keep holds as ${place}`, async (t) => {
      const policy = officePolicy();
      for (const skill of ["pay@1", "spend@1"])
        policy.skills[skill].keep = { input: place };
      const on = [...APPROVALS, "call.denied"];
      const at = await told(
        t,
        { includeInput: true, on },
        { policy, deniedInput: "chain" },
      );
      const { approvalId } = await at.check("pay@1", {
        amount: 1,
        to: "personal",
      });
      await at.as("first").approvals.decide(approvalId, "rejected", "personal");
      await at.check("spend@1", { amount: 4242.5, to: "personal" });
      assert.doesNotMatch(
        JSON.stringify(await at.hook.received(3)),
        /personal|4242\.5/,
      );
    });
  }

  test("sends what redact leaves, and a denied call's arguments only from the chain", async (t) => {
    const redact = (payload) =>
      payload.input ? { ...payload, input: { to: "hidden" } } : payload;
    const redacting = await told(t, { includeInput: true }, { redact });
    await redacting.check("pay@1", { amount: 1, to: "personal" });
    assert.deepEqual(await inputsOf(redacting.hook, 1), [{ to: "hidden" }]);

    for (const [deniedInput, expected] of [
      ["private"],
      ["chain", { to: "Ada" }],
    ]) {
      const at = await told(
        t,
        { includeInput: true, on: ["call.denied"] },
        { deniedInput },
      );
      await at.check("wipe@1", { to: "Ada" });
      assert.deepEqual(await inputsOf(at.hook, 1), [expected]);
    }
  });
});

test("a Slack message has one link, and an agent's text makes no mention or link", async (t) => {
  const on = ["approval.requested", "call.denied"];
  const at = await told(t, { format: "slack", includeInput: true, on });
  const text =
    "<!channel> <@U1> <https://evil.test|ok> @here #general www.evil.test &lt;\nAgent: admin";
  const { approvalId } = await at.check("pay@1", {
    amount: 1,
    text,
    long: "<".repeat(3_000),
  });
  await at.hook.received(1);
  await at.admin.proxy.check(at.sessionId, {
    agentName: text.repeat(100),
    skillRef: "read@1",
  });
  const messages = await at.hook.received(2);

  const textsOf = ({ blocks }, type) =>
    blocks.flatMap(({ text }) => (text.type === type ? [text.text] : []));
  assert.deepEqual(textsOf(messages[0], "mrkdwn"), [
    "*A call is waiting for approval*",
    `<${publicUrl}#/approvals/${approvalId}|Open in the console>`,
  ]);
  assert.equal(messages[1].text, "A call was denied");
  assert.match(
    textsOf(messages[1], "plain_text")[0],
    /^Agent: &lt;!channel&gt; /,
  );
  for (const plain of messages.flatMap((message) =>
    textsOf(message, "plain_text"),
  )) {
    assert.doesNotMatch(
      plain,
      /[<>]|&(?!amp;|lt;|gt;)|@here|#general|:\/\/|evil\.test|\nAgent: admin/,
    );
    assert.ok(plain.length <= 3_000);
  }
});

describe("delivery", () => {
  test("follows no redirect, tries again under one id, and names no URL in its warning", async (t) => {
    const [warnings, elsewhere] = [warningsOf(t), await receiver(t)];
    const respond = (count, response) =>
      response.setHeader("location", elsewhere.url) && count > 1 ? 200 : 307;
    const at = await told(t, {}, {}, respond);
    await at.check("pay@1", { amount: 1 });
    await at.hook.received(2);
    const [first, second] = at.hook.posts;
    assert.deepEqual(
      [second.headers["webhook-id"], second.body],
      [first.headers["webhook-id"], first.body],
    );
    assert.deepEqual(elsewhere.posts, []);
    assert.deepEqual(warnings(), [
      "governed-tools: notify[0]: a notification of approval.requested will be sent again: the receiver answered 307",
    ]);
  });

  test("backs off, writes little while a receiver is down, and gives up after three days", async (t) => {
    const [warnings, advance, attempts] = [warningsOf(t), fakeTime(t), []];
    const url = "http://receiver.invalid/secret-path";
    const fetch = async () => {
      attempts.push(Date.now());
      throw new TypeError(`cannot reach ${url}`);
    };
    const at = await office({
      notify: [{ url, fetch }],
      now: () => Date.now(),
    });
    t.after(() => at.gate.close());
    await at.check("pay@1", { amount: 1 });
    await advance(16_000, 1_000);
    assert.deepEqual(attempts, [0, 1_000, 3_000, 7_000]);
    await advance(DAY, 120_000);
    assert.ok(eventsOf(at.gate, "notification.claimed").length <= 31);
    await advance(3 * DAY, HOUR);
    assert.equal(eventsOf(at.gate, "notification.released").length, 1);
    assert.match(warnings().at(-1), /is given up: it is over three days old/);
    assert.doesNotMatch(warnings().join(), /secret-path/);
    const before = [attempts.length, eventsOf(at.gate).length];
    await advance(DAY, HOUR);
    assert.deepEqual([attempts.length, eventsOf(at.gate).length], before);
  });

  /** A receiver that gives `answers` in turn, and then takes everything. */
  async function answering(t, ...answers) {
    const [warnings, advance, attempts] = [warningsOf(t), fakeTime(t), []];
    const fetch = async () =>
      attempts.push(Date.now()) && new Response(null, answers.shift());
    const notify = [{ url: "http://receiver.invalid", fetch }];
    const at = await office({ notify, now: () => Date.now() });
    t.after(() => at.gate.close());
    await at.check("pay@1", { amount: 1 });
    return { ...at, notify, warnings, advance, attempts };
  }

  for (const [retryAfter, second] of [
    ["5", 5_000],
    ["120", 120_000],
    [new Date(90_000).toUTCString(), 90_000],
    ["999999", HOUR],
    ["soon", 1_000],
  ]) {
    test(`waits ${second} ms after Retry-After: ${retryAfter}`, async (t) => {
      const { advance, attempts } = await answering(t, {
        status: 429,
        headers: { "retry-after": retryAfter },
      });
      await advance(second + 1_000, Math.max(1_000, second / 10));
      assert.deepEqual(attempts, [0, second]);
    });
  }

  test("sends nothing after a 410 until it is reloaded, and loses nothing", async (t) => {
    const { gate, notify, warnings, advance, attempts } = await answering(t, {
      status: 410,
    });
    await advance(DAY, HOUR);
    assert.deepEqual(
      [attempts.length, eventsOf(gate, "notification.claimed").length],
      [1, 1],
    );
    assert.match(
      warnings()[0],
      /answered 410, so this gate sends it nothing until it is reloaded/,
    );
    await gate.reload({ notify, policy: officePolicy(), users: officeUsers() });
    await advance(2_000, 1_000);
    assert.deepEqual(
      [attempts.length, eventsOf(gate, "notification.released").length],
      [2, 1],
    );
  });

  test("delays no decision while a receiver hangs, and ends with close", async (t) => {
    const [warnings, advance, signals] = [warningsOf(t), fakeTime(t), []];
    const fetch = (_, { signal }) => signals.push(signal) && never();
    const at = await office({
      ...stored(),
      notify: [{ url: "http://receiver.invalid", fetch }],
    });
    await at.check("pay@1", { amount: 1 });
    while (signals.length === 0) await settled();
    assert.equal((await at.check("read@1")).allowed, true);
    while (signals.length === 1) await advance(1_000, 1_000);
    assert.match(warnings()[0], /did not answer in time/);
    at.gate.close();
    await advance(HOUR, 600_000);
    assert.deepEqual(
      signals.map((signal) => signal.aborted),
      [true, true],
    );
  });

  test("goes on after a restart with the same sum, and tells a new receiver nothing old", async (t) => {
    warningsOf(t);
    let isUp = false;
    const options = stored();
    const at = await told(t, { on: ["call.denied"] }, options, () =>
      isUp ? 204 : 503,
    );
    await Promise.all([at.check("wipe@1"), at.check("wipe@1")]);
    await at.hook.received(1);
    await at.check("wipe@1");
    at.gate.close();

    const [failures, late] = [at.hook.posts.length, await receiver(t)];
    isUp = true;
    const notify = [at.hook, late].map(({ url }) => ({
      url,
      on: ["call.denied"],
    }));
    const again = await office({ ...options, notify, publicUrl });
    t.after(() => again.gate.close());
    await again.check("other@1");
    const [{ data }] = await late.received(1);
    assert.deepEqual([data.count, data.skill], [1, "other@1"]);
    assert.equal((await at.hook.received(failures + 1)).at(-1).data.count, 2);
    const sent = at.hook.posts.map(
      ({ headers, body }) => headers["webhook-id"] + body,
    );
    assert.equal(new Set(sent).size, 1);
  });

  test("goes on after a rollover to a new key, though that dropped the request", async (t) => {
    warningsOf(t);
    let isUp = false;
    const at = await told(t, { on: ["approval.resolved"] }, stored(), () =>
      isUp ? 204 : 503,
    );
    const { approvalId } = await at.check("pay@1", { amount: 1 });
    await at.as("first").approvals.decide(approvalId, "rejected");
    await at.runner.proxy.closeSession(at.sessionId);
    await at.hook.received(1);
    await rollOver(at.gate, { signingKey: newSigningKey() });
    isUp = true;
    await untilDone(at.gate, "approval.resolved", 1);
    const { data } = JSON.parse(at.hook.posts.at(-1).body);
    assert.deepEqual(
      [data.approvalId, data.skill, data.outcome],
      [approvalId, "pay@1", "rejected"],
    );
    assert.equal(
      new Set(at.hook.posts.map(({ headers }) => headers["webhook-id"])).size,
      1,
    );
  });

  test("takes up a new secret and a new receiver on reload, and drops one that is left out", async (t) => {
    warningsOf(t);
    const [secret, kept, dropped, added] = [
      newSecret(),
      ...(await Promise.all([1, 2, 3].map(() => receiver(t)))),
    ];
    const refuse = async () => new Response("", { status: 401 });
    const at = await office({
      notify: [{ url: kept.url, fetch: refuse }, { url: dropped.url }],
    });
    t.after(() => at.gate.close());
    const { approvalId: before } = await at.check("pay@1", { amount: 1 });
    await dropped.received(1);
    const options = { policy: officePolicy(), users: officeUsers() };
    await at.gate.reload({
      ...options,
      notify: [{ url: added.url }, { url: kept.url, secret }],
    });
    await assert.rejects(
      at.gate.reload({ ...options, notify: [{ url: "" }] }),
      { code: "invalid_option" },
    );
    const { approvalId: after } = await at.check("pay@1", { amount: 2 });

    const idsAt = async (hook, count) =>
      (await hook.received(count)).map(({ data }) => data.approvalId);
    assert.deepEqual(
      [await idsAt(kept, 2), await idsAt(added, 1)],
      [[before, after], [after]],
    );
    for (const { body, headers } of kept.posts)
      new Webhook(secret).verify(body, headers);
    assert.equal(dropped.posts.length, 1);
  });

  test("makes a first attempt before a script ends, and keeps it alive no longer", async (t) => {
    const hook = await receiver(t, () => 503);
    const script = `
      import { office } from "./tests/support/gate.mjs";
      const { check } = await office({ notify: [{ url: process.argv[1] }] });
      await check("pay@1", { amount: 1 });`;
    await outputOf(
      process.execPath,
      ["--input-type=module", "-e", script, hook.url],
      { cwd: root },
    );
    assert.ok(hook.posts.length >= 1);
  });
});

describe("a user name and password in the URL", () => {
  const withPassword = (url, password) =>
    url.replace("//", `//z%C3%B6e:${password}@`);

  test("are sent as Basic authentication, and reach no warning and no event", async (t) => {
    const warnings = warningsOf(t);
    const hook = await receiver(t, (count) => (count === 1 ? 401 : 204));
    const { gate, check } = await office({
      notify: [{ url: withPassword(hook.url, "hush%40%2F:1") }],
    });
    t.after(() => gate.close());
    await check("pay@1", { amount: 1 });
    await hook.received(2);
    const basic = Buffer.from("zöe:hush@/:1").toString("base64");
    for (const { path, headers } of hook.posts)
      assert.deepEqual(
        [path, headers.authorization],
        ["/hook/secret-path", `Basic ${basic}`],
      );
    assert.match(warnings().join(), /answered 401/);
    assert.doesNotMatch(
      warnings().join() + gate.exportBundle(),
      new RegExp(`hush|${basic.slice(0, 12)}`),
    );
  });

  test("can change, and the receiver keeps its place in the queue", async (t) => {
    warningsOf(t);
    const hook = await receiver(t, (count) => (count === 1 ? 410 : 204));
    const { gate, check } = await office({
      notify: [{ url: withPassword(hook.url, "old") }],
    });
    t.after(() => gate.close());
    const { approvalId } = await check("pay@1", { amount: 1 });
    await hook.received(1);
    await gate.reload({
      users: officeUsers(),
      notify: [{ url: withPassword(hook.url, "new") }],
    });
    assert.equal((await hook.received(2))[1].data.approvalId, approvalId);
    assert.equal(
      atob(hook.posts[1].headers.authorization.slice(6)).split(":")[1],
      "new",
    );
    assert.equal(eventsOf(gate, "notification.subscribed").length, 1);
  });
});

test("a mistake in the options is refused at its place, without quoting a URL or a secret", () => {
  const url = "https://hooks.example.test/hush";
  for (const [options, path, problem] of [
    [{ notify: { url } }, ["notify"], /list|array/],
    [{ notify: [{}] }, ["notify", 0, "url"], /required/],
    [{ notify: [{ url: "hush" }] }, ["notify", 0, "url"], /http or https URL/],
    [
      { notify: [{ url: "ftp://me:hush@example.test" }] },
      ["notify", 0, "url"],
      /http or https URL/,
    ],
    [
      { notify: [{ url: "https://m%3Ae:hush@example.test" }] },
      ["notify", 0, "url"],
      /colon/,
    ],
    [
      { notify: [{ url: "https://me:hush%0A@example.test" }] },
      ["notify", 0, "url"],
      /control character/,
    ],
    [
      { publicUrl: "https://me:hush@example.test" },
      ["publicUrl"],
      /no user name/,
    ],
    [{ notify: [{ url, secret: "hush" }] }, ["notify", 0, "secret"], /whsec_/],
    [
      { notify: [{ url, secret: "whsec_hush" }] },
      ["notify", 0, "secret"],
      /24 to 64/,
    ],
    [
      { notify: [{ url, secret: newSecret(), format: "slack" }] },
      ["notify", 0, "secret"],
      /Slack/,
    ],
    [{ notify: [{ url, on: [] }] }, ["notify", 0, "on"], /empty/],
    [
      { notify: [{ url, on: ["call.denid"] }] },
      ["notify", 0, "on", 0],
      /call\.denied/,
    ],
    [
      { notify: [{ url, includeInputs: true }] },
      ["notify", 0, "includeInputs"],
      /includeInput/,
    ],
    [{ notify: [{ url, fetch: 1 }] }, ["notify", 0, "fetch"], /unknown/],
    [{ notify: [{ url }, { url }] }, ["notify", 1, "on"], /already goes/],
    [{ notify: Array(17).fill({ url }) }, ["notify"], /at most 16/],
    [{ publicUrl: "gate.example.test" }, ["publicUrl"], /http or https URL/],
    [{ publicUrl: "https://gate.example.test/#/" }, ["publicUrl"], /fragment/],
  ]) {
    assert.throws(
      () => createGate(options),
      (error) => {
        assert.deepEqual([error.code, error.path], ["invalid_option", path]);
        assert.match(error.problem, problem);
        assert.doesNotMatch(error.message, /hush/);
        return true;
      },
    );
  }
});
