// What every store must do. It reaches the gate only through `fetch`, so the gate may be in another runtime.
import assert from "node:assert/strict";
import { createPublicKey } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { describe, test } from "node:test";
import {
  createClient,
  governedTool,
  openGate,
  verifyBundle,
} from "governed-tools";
import { SBO3LClient } from "governed-tools/sbo3l";
import { officialVerdict } from "./bundles.mjs";
import { endedWorkTests } from "./ended-work.mjs";
import {
  DAY,
  HOUR,
  newSigningKey,
  officePayments,
  officePolicy,
  officeUsers,
  paymentOf,
} from "./gate.mjs";
import { post } from "./gate-requests.mjs";
import { listTests } from "./history.mjs";
import { operatingTests } from "./operating.mjs";
import { receiver } from "./receiver.mjs";
import { subjectTests } from "./subject-suite.mjs";

const signingKey = newSigningKey();
const publicKey = createPublicKey(signingKey).export({
  type: "spki",
  format: "pem",
});
const baseUrl = "http://gate.invalid";

/**
 * A place for gates in this process. `open(options)` gives one more gate on the same chain, and
 * `setClock(ms)` sets the time for all of them. With no store there can be only one.
 */
export function inProcess(newStore) {
  let [now, only] = [0, undefined];
  const gates = [];
  return {
    setClock(ms) {
      now = ms;
    },
    async open(options) {
      only ??= newStore
        ? undefined
        : await openGate({ ...options, store: "memory", now: () => now });
      gates.push(
        only ??
          (await openGate({ ...options, store: newStore(), now: () => now })),
      );
      return gates.at(-1);
    },
    close: () => Promise.all(gates.map((gate) => gate.close())),
  };
}

/** A webhook that keeps what it is sent, and answers as `respond(count)` says. */
async function webhook(t, respond) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({ headers: request.headers, body: await text(request) });
    const { status, body } = respond(posts.length);
    response
      .writeHead(status, { "content-type": "application/json" })
      .end(JSON.stringify(body));
    server.emit("posted");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return {
    url: `http://127.0.0.1:${server.address().port}/hook`,
    posts,
    server,
  };
}

function peopleAt(gate) {
  const withKey = (apiKey) =>
    createClient({ baseUrl, apiKey, fetch: gate.fetch, retries: 0 });
  const as = (name) => withKey(`key-${name}`);
  const auth = { kind: "bearer", token: "key-runner" };
  return {
    gate,
    as,
    withKey,
    admin: as("admin"),
    runner: as("runner"),
    payer: new SBO3LClient({ endpoint: baseUrl, auth, fetch: gate.fetch }),
    /** The chain's events, once the official verifier has accepted them. */
    async events(query = "") {
      const headers = { authorization: "Bearer key-admin" };
      const bundle = await (
        await gate.fetch(`${baseUrl}/api/gate/export${query}`, { headers })
      ).text();
      assert.equal(
        (await officialVerdict(bundle, { expectedPublicKeyPem: publicKey })).ok,
        true,
      );
      return JSON.parse(bundle).events;
    },
  };
}

const allowedOf = (results) => results.filter(({ allowed }) => allowed).length;

/** `newPlace(t)` gives an empty place like `inProcess`'s. */
export function storeSuite(name, newPlace) {
  /** A gate with one session. `another()` opens a second on its chain, as a restart or a replica does. */
  async function office(t, changes = {}) {
    const place = await newPlace(t);
    const start = Date.parse("2030-01-16T12:00:00Z");
    await place.setClock(start);
    const options = {
      signingKey,
      policy: officePolicy(),
      payments: officePayments(),
      users: officeUsers(),
      ...changes,
    };
    const first = peopleAt(await place.open(options));
    const sessionId = (await first.runner.proxy.openSession({ label: "work" }))
      .session.id;
    const inSession = (people) => ({
      ...people,
      sessionId,
      check: (skillRef, input) =>
        people.runner.proxy.check(sessionId, {
          agentName: "bot",
          skillRef,
          input,
        }),
    });
    return {
      ...inSession(first),
      another: async (more) =>
        inSession(peopleAt(await place.open({ ...options, ...more }))),
      moveClock: (ms) => place.setClock(start + ms),
    };
  }

  describe(`a gate on ${name}`, () => {
    endedWorkTests(office);

    subjectTests(office);
    listTests(office);

    test("keeps sessions, totals and duties, and a second start writes nothing", async (t) => {
      const one = await office(t);
      const { checkId } = await one.check("spend@1", { amount: 70 });
      const [detail, events] = [
        await one.runner.proxy.getSession(one.sessionId),
        await one.events(),
      ];

      const two = await one.another();
      assert.deepEqual(await two.events(), events);
      assert.deepEqual(
        await two.runner.proxy.getSession(one.sessionId),
        detail,
      );
      assert.deepEqual(
        await two.runner.proxy.record(one.sessionId, { checkId }),
        { ok: true },
      );
      assert.match(
        (await two.check("spend@1", { amount: 31 })).reason,
        /used 70 /,
      );
      const audit = { agentName: "checker", skillRef: "read@1" };
      assert.equal(
        (await two.admin.proxy.check(one.sessionId, audit)).code,
        "sod_violation",
      );
      await one.moveClock(DAY);
      assert.equal((await one.check("spend@1", { amount: 100 })).allowed, true);
    });

    test("a claim that one gate granted is repeated, paused, resumed and released at another", async (t) => {
      const one = await office(t);
      const two = await one.another();
      const send = async ({ gate }, route, body, headers) =>
        (
          await post(
            gate,
            "runner",
            `${baseUrl}/api/proxy/sessions/${one.sessionId}/${route}`,
            body,
            headers,
          )
        ).json();
      const check = (at, claim, callRef) => {
        const body = {
          agentName: "bot",
          skillRef: "spend@1",
          input: { amount: 50 },
          callRef,
        };
        return send(at, "check", body, { "idempotency-key": claim });
      };
      const unused = await check(one, "a-claim-never-used");
      assert.deepEqual(await check(two, "a-claim-never-used"), unused);
      const paused = await check(one, "the-first-round-claim", "step");
      await send(two, "pause", { claim: "the-first-round-claim" });
      assert.deepEqual(
        await check(one, "the-second-round-claim", "step"),
        paused,
      );
      assert.match(
        (await one.check("spend@1", { amount: 1 })).reason,
        /used 100 /,
      );
      await send(two, "release", { claim: "a-claim-never-used" });
      assert.match(
        (await (await one.another()).check("spend@1", { amount: 51 })).reason,
        /used 50 /,
      );
    });

    test("allows exactly the cap to callers who arrive together", async (t) => {
      const one = await office(t);
      const gates = [one, await one.another()];
      const checks = Array.from({ length: 60 }, (_, index) =>
        gates[index % 2].check("spend@1", { amount: 4 }),
      );
      assert.equal(allowedOf(await Promise.all(checks)), 25);
      assert.equal(
        (await one.events()).filter(
          (event) => event.event_type === "proxy.check.allowed",
        ).length,
        25,
      );
    });

    test("keeps a rule's totals, for each customer and over time", async (t) => {
      const over = {
        sum: "args.amount",
        per: "args.customer",
        max: 50,
        window: "1h",
      };
      const rules = [
        { id: "hourly", skills: ["read@1"], over, effect: "deny" },
      ];
      const one = await office(t, { policy: { ...officePolicy(), rules } });
      const two = await one.another();
      const spend = ({ check }, customer) =>
        check("read@1", { amount: 10, customer });
      const results = await Promise.all(
        Array.from({ length: 12 }, (_, n) => spend(n % 2 ? one : two, "a")),
      );
      assert.equal(allowedOf(results), 5);
      const three = await one.another();
      assert.deepEqual(
        [(await spend(three, "a")).ruleId, (await spend(three, "b")).allowed],
        ["hourly", true],
      );
      await one.moveClock(2 * HOUR);
      assert.equal((await spend(one, "a")).allowed, true);
    });

    test("keeps any text exactly", async (t) => {
      const one = await office(t);
      const odd =
        "\0 \x1e \r\n \\u0000 \\ ' \" {a,b} $1 TENANT ﻿ é é ß İ 漢 🦀 \u{10ffff} \u2028";
      const input = { [odd]: odd, long: odd.repeat(5000), NULL: "NULL" };
      const { session } = await one.runner.proxy.openSession({
        label: odd.slice(1),
      });
      await one.runner.proxy.check(session.id, {
        agentName: "bot",
        skillRef: "read@1",
        input,
      });

      const two = await one.another();
      assert.deepEqual((await two.admin.gate.calls()).items[0].input, input);
      assert.equal(
        (await two.runner.proxy.getSession(session.id)).session.label,
        odd.slice(1),
      );
    });

    test("wakes a waiting caller when the vote is cast elsewhere, and uses the approval once", async (t) => {
      const one = await office(t);
      const two = await one.another();
      const asked = Promise.withResolvers();
      const approval = { waitMs: 60_000, onRequest: asked.resolve };
      const pay = governedTool(
        one.runner,
        one.sessionId,
        "bot",
        "pay@1",
        () => "paid",
        { approval },
      );
      const paying = pay({ amount: 5 });
      await asked.promise;
      const [{ id }] = (await two.as("first").approvals.list()).approvals;
      await two.as("first").approvals.decide(id, "approved");
      assert.equal(await paying, "paid");

      const { approvalId } = await two.check("pay@1", { amount: 5 });
      await one.as("first").approvals.decide(approvalId, "approved");
      assert.equal(
        allowedOf(
          await Promise.all(
            [one, two].map(({ check }) => check("pay@1", { amount: 5 })),
          ),
        ),
        1,
      );
    });

    test("lets an approval expire, for good", async (t) => {
      const one = await office(t);
      await one.check("refund@1", { amount: 500 });
      const two = await one.another();
      for (const [gate, later] of [
        [two, 2 * HOUR],
        [one, 0],
      ]) {
        await one.moveClock(later);
        assert.equal(
          (await gate.admin.gate.approvals({ status: "expired" })).total,
          1,
        );
      }
    });

    test("keeps budgets, nonces and the answers to repeated payments", async (t) => {
      const one = await office(t);
      const [request, idempotencyKey] = [
        paymentOf("2"),
        "one-key-for-one-payment",
      ];
      const answer = await one.payer.submit(request, { idempotencyKey });
      const two = await one.another();
      assert.deepEqual(
        await two.payer.submit(request, { idempotencyKey }),
        answer,
      );
      await assert.rejects(two.payer.submit(request), {
        code: "protocol.nonce_replay",
      });
      const more = [one, two, one, two, one, two].map(({ payer }) =>
        payer.submit(paymentOf("2")),
      );
      assert.equal(
        (await Promise.all(more)).filter(({ decision }) => decision === "allow")
          .length,
        4,
      );
    });

    test("resends a payment whose outcome is unknown with the same bytes, and then no more", async (t) => {
      const hub = await webhook(t, (count) =>
        count === 1
          ? { status: 502, body: {} }
          : { status: 200, body: { executionId: "e1" } },
      );
      const one = await office(t, {
        keeperhub: { webhookUrl: hub.url, token: "wfb_test", retries: 0 },
      });
      const request = paymentOf("1");
      await assert.rejects(one.payer.submit(request), {
        code: "keeperhub.outcome_unknown",
      });
      const two = await one.another();
      assert.equal(
        (await two.payer.submit(request)).receipt.execution_ref,
        "kh-e1",
      );
      await assert.rejects(one.payer.submit(request), {
        code: "protocol.nonce_replay",
      });
      const sent = hub.posts.map(({ headers, body }) => [
        headers["idempotency-key"],
        body,
      ]);
      assert.deepEqual(sent, [sent[0], sent[0]]);
    });

    test("honours a key that was issued elsewhere, until it is revoked there", async (t) => {
      const one = await office(t);
      const two = await one.another();
      const email = "new@example.test";
      const { apiKey, keyId } = await one.admin.users.create({ email });
      assert.equal((await two.withKey(apiKey).gate.me()).email, email);
      await one.admin.users.revokeKey(email, keyId);
      await assert.rejects(
        two.withKey(apiKey).proxy.openSession({ label: "late" }),
        { status: 401 },
      );
    });

    test("is frozen and unfrozen for every gate at once", async (t) => {
      const one = await office(t);
      const two = await one.another();
      await one.admin.gate.freeze("incident");
      for (const { check } of [two, await one.another()])
        assert.equal((await check("read@1")).code, "gate_frozen");
      await two.admin.gate.unfreeze("over");
      assert.equal((await one.check("read@1")).allowed, true);
    });

    test("tells a receiver of each request once, whichever gate took it", async (t) => {
      const hook = await receiver(t);
      const one = await office(t, { notify: [{ url: hook.url }] });
      const gates = [
        one,
        await one.another(),
        await one.another({ notify: [] }),
      ];
      const ask = async (amount) =>
        (await gates[amount % 3].check("pay@1", { amount })).approvalId;
      const asked = await Promise.all(
        Array.from({ length: 12 }, (_, amount) => ask(amount)),
      );
      await hook.received(12);
      // A queue is sent in order, so a repeat of those would come before this one.
      asked.push(await ask(14));
      const told = (await hook.received(13)).map(({ data }) => data.approvalId);
      assert.deepEqual(
        [told.at(-1), told.toSorted()],
        [asked.at(-1), asked.toSorted()],
      );
    });

    test("sends a notification again under its id, once the claim of a gate that hangs has run out", async (t) => {
      const hook = await receiver(t, (count) =>
        count === 1 ? undefined : 204,
      );
      const one = await office(t, {
        notify: [{ url: hook.url, on: ["gate.frozen"] }],
      });
      await one.another();
      await one.admin.gate.freeze("incident");
      await hook.received(1);
      await one.moveClock(HOUR);
      await hook.received(2);
      const sent = hook.posts.map(({ headers, body }) => [
        headers["webhook-id"],
        body,
      ]);
      assert.deepEqual(sent, [sent[0], sent[0]]);
    });

    test("obeys a revocation at once", async (t) => {
      const one = await office(t);
      const two = await one.another();
      assert.equal((await two.check("read@1")).allowed, true);
      const bot = (await one.admin.agents.list()).agents.find(
        (agent) => agent.name === "bot",
      );
      await one.admin.agents.setStatus(bot.id, "suspended");
      assert.equal((await two.check("read@1")).code, "agent_not_active");
    });

    test("erases a session's private data for every gate, and exports the session alone", async (t) => {
      const policy = officePolicy();
      policy.skills["read@1"].keep = { input: "private" };
      const one = await office(t, { policy });
      const [two, { sessionId }] = [await one.another(), one];
      await Promise.all(
        Array.from({ length: 40 }, () =>
          one.check("read@1", { name: "personal" }),
        ),
      );
      const shownBy = async ({ admin }) =>
        JSON.stringify(await admin.gate.calls({ sessionId }));
      assert.match(await shownBy(two), /personal/);
      await one.runner.proxy.closeSession(sessionId);
      await one.admin.gate.erase({ sessionId }, "asked to");
      for (const gate of [two, await one.another()])
        assert.doesNotMatch(await shownBy(gate), /personal/);
      assert.equal((await two.admin.audit.verify()).ok, true);
      assert.equal(
        (await two.events(`?sessionId=${sessionId}`))[0].event_type,
        "proxy.session.opened",
      );
    });

    operatingTests(office);

    test("pages through, verifies and exports a chain of several checkpoints", async (t) => {
      const one = await office(t);
      const two = await one.another();
      for (let round = 0; round < 22; round++) {
        const { check } = round % 2 ? one : two;
        await Promise.all(
          Array.from({ length: 50 }, (_, index) =>
            check("read@1", { n: round * 50 + index }),
          ),
        );
      }
      const [three, seen] = [await one.another(), new Set()];
      for (let page = { next: undefined }; page.next !== null; ) {
        page = await three.admin.gate.calls({ limit: 200, cursor: page.next });
        for (const { input } of page.items) seen.add(input.n);
      }
      assert.equal(seen.size, 1100);
      const events = await two.events();
      const end = {
        ok: true,
        count: events.length,
        headHash: events.at(-1).hash,
      };
      assert.deepEqual(await three.admin.audit.verify(), end);
    });

    test("an export reveals one subject's values, and a verifier finds them complete", async (t) => {
      const { gate, admin, runner } = await office(t);
      for (const subject of ["Ada", "Bea"]) {
        const opening = { label: "ticket", subject };
        const { session } = await runner.proxy.openSession(opening);
        const input = { mail: `to ${subject}` };
        const call = { agentName: "bot", skillRef: "read@1", input };
        await runner.proxy.check(session.id, call);
      }
      const [{ id }] = (await admin.gate.chains()).items;
      const answer = await gate.fetch(
        `${baseUrl}/api/gate/export?subject=Ada&chain=${id}`,
        { headers: { authorization: "Bearer key-admin" } },
      );
      const bundle = await answer.text();
      assert.match(bundle, /to Ada/);
      assert.doesNotMatch(bundle, /to Bea/);
      const { revealed, subjects } = await verifyBundle(bundle);
      assert.deepEqual(
        [revealed, subjects.sessions, subjects.unrevealed],
        [2, 1, 0],
      );
    });
  });
}
