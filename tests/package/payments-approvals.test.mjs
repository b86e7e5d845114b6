// What people decided about a payment is the gate's to remember: for its repeats, and for equal payments.

import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { sbo3lKeeperHubTool } from "governed-tools/sbo3l";
import {
  assertVerifies,
  DAY,
  eventsOf,
  HOUR,
  newSigningKey,
  officePayments,
  officeUsers,
  paymentOf,
} from "../support/gate.mjs";
import { ask, keeperHubFor } from "../support/payments.mjs";
import { rollOverAndPrune } from "../support/rollover.mjs";

const signingKey = newSigningKey();
const REASON = 'no invoice, see "März"\r\n請求書';
const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const ruling = (effect) => ({
  payments: officePayments({
    rules: [{ id: "now", effect, deny_code: "policy.no", when: "true" }],
  }),
});
const report = (changes) => paymentOf("3", { task_id: "report", ...changes });

/** A gate on a store. `restart` opens it again, as another process would. */
function shop(options) {
  const db = new DatabaseSync(":memory:");
  const clock = { now: Date.parse("2030-01-16T12:00:00Z") };
  const place = {
    clock,
    restart(changes) {
      place.gate?.close();
      const given = {
        payments: officePayments(),
        users: officeUsers(),
        ...options,
        ...changes,
      };
      place.gate = createGate({
        store: sqliteStore(db),
        signingKey,
        now: () => clock.now,
        ...given,
      });
    },
    vote: (...vote) =>
      place.gate.client({ as: "first@example.test" }).approvals.decide(...vote),
    async send(request, headers, user = "runner") {
      const response = await place.gate.fetch(
        "http://gate.test/v1/payment-requests",
        {
          method: "POST",
          headers: {
            authorization: `Bearer key-${user}`,
            "content-type": "application/json",
            ...headers,
          },
          body: JSON.stringify(request),
        },
      );
      const body = await response.json();
      const reason = response.headers.get("x-approval-reason");
      return {
        body,
        outcome: body.code ?? body.deny_code ?? body.decision,
        id: response.headers.get("x-approval-id"),
        status: response.headers.get("x-approval-status"),
        reason: reason && decodeURIComponent(reason),
      };
    },
  };
  place.restart();
  return place;
}

describe("a rejected payment", () => {
  const key = { "idempotency-key": "the-key-of-the-first" };

  async function rejected(reason = REASON, options = {}) {
    const place = shop(options);
    const request = report({ expiry: "2030-01-16T15:00:00Z" });
    const { id } = await place.send(request, key);
    place.clock.now += 2 * HOUR;
    await place.vote(id, "rejected", reason);
    place.restart();
    return { place, request, id };
  }

  test("tells a model that repeats it that a person said no, and why", async () => {
    const { place, request } = await rejected();
    const tool = sbo3lKeeperHubTool({ client: place.gate.paymentClient() });
    async function assertHears(repeat, code) {
      const { error, detail } = await ask(tool, repeat);
      assert.equal(error, code);
      assert.match(detail, /A person rejected this payment/);
      assert.ok(detail.endsWith(JSON.stringify(REASON)), detail);
    }
    await assertHears(request, "protocol.nonce_replay");
    await assertHears(report(), "approval_rejected");
    place.clock.now += 2 * HOUR;
    await assertHears(request, "protocol.aprp_expired");
  });

  test("says so in headers, and its problems keep the daemon's members", async () => {
    const { place, request, id } = await rejected();
    const before = eventsOf(place.gate).length;
    for (const [repeat, headers, expected] of [
      [request, key, "requires_human"],
      [request, {}, "protocol.nonce_replay"],
      [report(), {}, "approval_rejected"],
    ]) {
      const { body, ...told } = await place.send(repeat, headers);
      assert.deepEqual(told, {
        outcome: expected,
        id,
        status: "rejected",
        reason: REASON,
      });
      if (body.code)
        assert.deepEqual(Object.keys(body), [
          "type",
          "title",
          "status",
          "detail",
          "code",
        ]);
    }
    assert.equal(eventsOf(place.gate).length, before);
  });

  test("has a long reason cut to fit a header", async () => {
    const { place } = await rejected("請".repeat(900));
    assert.equal((await place.send(report())).reason, "請".repeat(334));
  });

  test("binds equal payments for a day from the vote, across a rollover and a looser policy", async () => {
    const { place } = await rejected();
    place.clock.now += DAY - 1;
    await rollOverAndPrune(place.gate);
    place.restart({
      payments: officePayments({
        rules: [{ id: "all", effect: "allow", when: "true" }],
      }),
    });
    const respelled = report({
      amount: { value: "3.00", currency: "USD" },
      risk_class: "high",
    });
    const { outcome, reason } = await place.send(respelled, {}, "plain");
    assert.deepEqual([outcome, reason], ["approval_rejected", REASON]);
    assert.equal(
      (await place.send(report({ task_id: "another" }))).outcome,
      "allow",
    );
    place.clock.now += 1;
    assert.equal((await place.send(respelled)).outcome, "allow");
  });

  test("binds them when `redact` keeps requests off the chain", async () => {
    const { place } = await rejected(REASON, {
      redact: ({ request, input, ...rest }) => rest,
    });
    assert.equal((await place.send(report())).outcome, "approval_rejected");
  });

  test("does not stop its twin that a person has approved", async () => {
    const { send, vote } = shop();
    const twins = [report(), report()];
    await vote((await send(twins[0])).id, "approved");
    await vote((await send(twins[1])).id, "rejected", "asked twice");
    assert.equal((await send(twins[0])).outcome, "allow");
  });
});

describe("x402 payments that name their purchase", () => {
  const url = "https://shop.example.test/api/buy";
  const payee = `0x${"1".repeat(40)}`;

  /** Each call is a new request, with its own nonce and salt. */
  function buying(query = "q=cats", changes = {}, purchaseId = sha256(query)) {
    const purchase = JSON.stringify({
      method: "POST",
      salt: crypto.randomUUID(),
      url: `${url}?${query}`,
    });
    const x402_payload = {
      version: 1,
      challenge_url: url,
      method: "POST",
      amount: "3",
      asset: "USDC",
      chain: "base",
      recipient: payee,
      expires_at: "2099-01-01T00:00:00Z",
      resource_hash: sha256(purchase),
    };
    const headers = {
      "idempotency-key": crypto.randomUUID(),
      "x-payer": "caller",
      "x-purchase": Buffer.from(purchase).toString("base64url"),
      "x-purchase-id": purchaseId,
    };
    return [report({ x402_payload, ...changes }), headers];
  }

  test("share one approval across a restart, which gives one receipt", async () => {
    const place = shop();
    const [first, second] = [buying(), buying()];
    const { id } = await place.send(...first);
    place.restart();
    const waiting = await place.send(...second);
    assert.deepEqual(
      [waiting.outcome, waiting.id, waiting.status],
      ["approval_required", id, "pending"],
    );
    await place.vote(id, "approved");

    const { body } = await place.send(...second);
    assert.equal(body.decision, "allow");
    assert.deepEqual((await place.send(...second)).body, body);
    const late = await place.send(...first);
    assert.deepEqual([late.outcome, late.status], ["requires_human", "used"]);
    assert.equal((await place.send(first[0])).outcome, "protocol.nonce_replay");
    assert.notEqual((await place.send(...buying())).id, id);
    assert.equal(
      (await place.gate.client().gate.budgets()).items[0].spent_usd,
      "3",
    );
    await assertVerifies(place.gate);
  });

  test("use an approval only for what its approver saw, and only as the user who asked", async () => {
    const { send, vote } = shop();
    const { id } = await send(...buying());
    await vote(id, "approved");
    const destination = {
      type: "x402_endpoint",
      url,
      method: "POST",
      expected_recipient: payee,
    };
    for (const other of [
      buying("q=dogs", {}, sha256("q=cats")),
      buying("q=cats", {}, sha256("a hidden parameter")),
      buying("q=cats", { destination }),
      buying("q=cats", { chain: "polygon" }),
      buying("q=cats", { amount: { value: "4", currency: "USD" } }),
      [...buying(), "plain"],
    ]) {
      const asked = await send(...other);
      assert.deepEqual(
        [asked.outcome, asked.id === id],
        ["requires_human", false],
      );
    }
    assert.equal((await send(...buying())).outcome, "allow");
  });

  test("use no approval of an earlier user with the same email", async () => {
    const { gate, vote } = shop();
    const { users } = gate.client();
    const email = "buyer@example.test";
    async function askAsNewUser() {
      const { apiKey } = await users.create({ email });
      const [body, headers] = buying();
      const answer = await gate.fetch("http://gate.test/v1/payment-requests", {
        method: "POST",
        headers: {
          ...headers,
          authorization: `Bearer ${apiKey}`,
          "content-type": "application/json",
        },
        body: JSON.stringify(body),
      });
      assert.equal((await answer.json()).decision, "requires_human");
      await users.remove(email);
    }
    await askAsNewUser();
    const [{ id }] = (await gate.client().approvals.list()).approvals;
    await vote(id, "approved");
    await askAsNewUser();
  });

  test("are bound by the rejection of that purchase alone", async () => {
    const place = shop();
    await place.vote((await place.send(...buying())).id, "rejected", REASON);
    place.restart();
    const { outcome, reason } = await place.send(...buying());
    assert.deepEqual([outcome, reason], ["approval_rejected", REASON]);
    assert.equal(
      (await place.send(...buying("q=dogs"))).outcome,
      "requires_human",
    );
  });

  const at = (url) => [
    report({ destination: { type: "x402_endpoint", url, method: "POST" } }),
  ];
  const named = (id) => [report(), { "x-purchase-id": sha256(id) }];
  const WAYS = {
    "a plain request": () => [report()],
    "a request with only a purchase id": () => named(crypto.randomUUID()),
    "another spelling of the URL": () =>
      at("https://shop.example.test:443/api/./buy#now"),
    "the purchase": () => buying(),
    "the purchase with a new hidden token": () =>
      buying("q=cats", {}, sha256(crypto.randomUUID())),
    "the purchase on another chain": () =>
      buying("q=cats", { chain: "polygon" }),
  };

  for (const [way, rejected] of Object.entries(WAYS)) {
    test(`the rejection of ${way} binds every other way to make that payment, for a day`, async () => {
      const place = shop();
      const { id } = await place.send(...rejected());
      await place.vote(id, "rejected", REASON);
      place.restart(ruling("allow"));
      for (const [other, request] of Object.entries(WAYS)) {
        const told = await place.send(...request());
        assert.deepEqual(
          [other, told.outcome, told.id, told.reason],
          [other, "approval_rejected", id, REASON],
        );
      }
      place.clock.now += DAY;
      assert.equal((await place.send(...rejected())).body.decision, "allow");
    });
  }

  test("a rejection binds whether the query is in the destination or in the purchase", async () => {
    const plain = (query) => at(`${url}?${query}`);
    for (const [rejected, other] of [
      [plain, buying],
      [buying, plain],
    ]) {
      const { send, vote } = shop();
      await vote((await send(...rejected("q=cats"))).id, "rejected");
      assert.equal(
        (await send(...other("q=cats"))).outcome,
        "approval_rejected",
      );
      assert.equal((await send(...other("q=dogs"))).outcome, "requires_human");
    }
  });

  test("the rejection of one purchase leaves that of another standing", async () => {
    const { send, vote } = shop();
    for (const query of ["q=cats", "q=dogs"])
      await vote((await send(...buying(query))).id, "rejected", query);
    for (const query of ["q=cats", "q=dogs"])
      assert.equal((await send(...buying(query))).reason, query);
  });

  for (const [outcome, denyCode, end] of [
    ["allowed", undefined, ({ vote }, id) => vote(id, "approved")],
    [
      "denied",
      "approval_withdrawn",
      ({ gate }, id) => gate.client().approvals.withdraw(id),
    ],
    [
      "denied",
      "policy.deny_emergency_frozen",
      async ({ gate, vote }, id) => {
        await vote(id, "approved");
        await gate.client().gate.freeze("an incident");
      },
    ],
  ]) {
    test(`an approval can be reviewed after an equal payment is ${denyCode ?? outcome} under it`, async () => {
      const place = shop(ruling("requires_human"));
      const { id } = await place.send(...buying());
      await end(place, id);
      await place.send(...buying());
      const review = await place.gate.client().gate.review(id);
      assert.deepEqual(
        [
          review.entry.progress.outcome,
          review.denial?.code,
          review.paymentRuleId,
        ],
        [outcome, denyCode, "now"],
      );
    });
  }

  for (const [how, options] of Object.entries({
    "": {},
    ", also with redact": { redact: (payload) => payload },
  })) {
    test(`the record shows that the payment which was allowed is the one approved${how}`, async () => {
      const place = shop(options);
      const asked = await place.send(...buying());
      await place.vote(asked.id, "approved");
      const paid = await place.send(...buying());
      place.restart();
      const hashes = [asked, paid].map(({ body }) => body.request_hash);
      const [ofAsked, ofPaid] = await Promise.all(
        hashes.map((hash) => place.gate.client().gate.paymentEvents(hash)),
      );
      assert.deepEqual(
        [ofAsked, ofPaid].map(({ payment }) => payment.request_hash),
        hashes,
      );
      assert.deepEqual(
        ofPaid.events.items.map(({ event_type }) => event_type),
        [
          "approval.requested",
          "approval.decided",
          "approval.resolved",
          "payment.decided",
        ],
      );
      const allow = ofPaid.events.items.at(-1);
      assert.deepEqual(ofAsked.events.items.at(-1), allow);
      assert.equal(allow.payload.approvedRequestHash, hashes[0]);

      const { input } = (await place.gate.client().approvals.get(asked.id))
        .approval;
      const { purchase, request } = allow.payload;
      assert.equal(
        sha256(JSON.stringify(purchase)),
        request.x402_payload.resource_hash,
      );
      assert.deepEqual(
        { ...purchase, salt: input.purchase.salt },
        input.purchase,
      );
      assert.doesNotMatch(place.gate.exportBundle(), /cats/);
      await assertVerifies(place.gate);
    });
  }

  for (const [who, repeat] of Object.entries({
    "the request that waits": (first) => first,
    "an equal one": () => buying(),
  })) {
    const statusOf = async ({ gate }, id) =>
      (await gate.client().approvals.get(id)).approval.status;

    test(`${who} is allowed once the policy allows it, and nobody is left to vote`, async () => {
      const place = shop();
      const first = buying();
      const { id } = await place.send(...first);
      place.restart(ruling("allow"));
      assert.equal((await place.send(...repeat(first))).body.decision, "allow");
      assert.equal(await statusOf(place, id), "withdrawn");
      assert.equal(
        eventsOf(place.gate, "approval.withdrawn")[0].payload.needless,
        true,
      );
    });

    test(`${who} is denied once the policy denies it, and a later rejection still binds`, async () => {
      const place = shop();
      const first = buying();
      const { id } = await place.send(...first);
      place.restart(ruling("deny"));
      assert.equal((await place.send(...repeat(first))).outcome, "policy.no");
      assert.equal(await statusOf(place, id), "pending");
      await place.vote(id, "rejected");
      place.restart();
      assert.equal(
        (await place.send(...buying())).outcome,
        "approval_rejected",
      );
      assert.equal(
        (await place.send(...buying("q=dogs"))).outcome,
        "requires_human",
      );
    });
  }

  test("a request that has expired does not stop a payment that the policy allows", async () => {
    const place = shop();
    await place.send(...buying());
    place.clock.now += 30 * DAY;
    place.restart(ruling("allow"));
    assert.equal((await place.send(...buying())).body.decision, "allow");
  });

  test("hear once that their approval was withdrawn or has expired", async () => {
    const { gate, clock, send } = shop();
    for (const [end, code] of [
      [(id) => gate.client().approvals.withdraw(id), "approval_withdrawn"],
      [() => (clock.now += 30 * DAY), "approval_expired"],
    ]) {
      const { id } = await send(...buying(code));
      await end(id);
      const told = await send(...buying(code));
      assert.deepEqual([told.outcome, told.id], [code, id]);
      assert.equal((await send(...buying(code))).outcome, "requires_human");
    }
  });

  test("leave nothing on the chain from which a query could be guessed", async () => {
    const { gate, send } = shop();
    await send(...buying());
    assert.doesNotMatch(
      gate.exportBundle(),
      new RegExp(`purchaseFingerprint|cats|${sha256("q=cats")}`),
    );
  });

  test("are refused if the name is no hash", async () => {
    assert.equal(
      (await shop().send(...buying("q=cats", {}, "cats"))).outcome,
      "protocol.purchase_invalid",
    );
  });
});

for (const [cause, changes] of Object.entries({
  rule_changed: { paymentApproval: { minApprovals: 2 } },
  voter_lost_right: {
    users: officeUsers().filter(({ email }) => email !== "first@example.test"),
  },
})) {
  test(`an approved payment ends as ${cause}, and its request asks afresh`, async () => {
    const place = shop();
    const request = report();
    const { id } = await place.send(request);
    await place.vote(id, "approved");
    place.restart(changes);
    const { status } = (await place.gate.client().approvals.get(id)).approval;
    assert.equal(status, "expired");
    const ended = eventsOf(place.gate).find(
      ({ event_type }) => event_type === "approval.expired",
    );
    assert.deepEqual([ended.entity_id, ended.payload.cause], [id, cause]);
    const again = await place.send(request);
    assert.deepEqual(
      [again.outcome, again.id === id],
      ["requires_human", false],
    );
  });
}

describe("a rule that has come to deny a payment", () => {
  const denying = officePayments({
    rules: [{ id: "no", effect: "deny", deny_code: "policy.no", when: "true" }],
  });

  test("holds back the repeat of its allow, which is not spent by that", async () => {
    const place = shop();
    const attempt = [
      paymentOf("1"),
      { "idempotency-key": "the-key-of-the-first" },
    ];
    const { body } = await place.send(...attempt);
    place.restart({ payments: denying });
    const heldBack = (await place.send(...attempt)).body;
    assert.deepEqual(
      [heldBack.status, heldBack.code, Object.keys(heldBack).length],
      [409, "policy.allow_held_back", 5],
    );
    assert.match(heldBack.detail, /denies the payment as policy\.no$/);
    place.restart();
    assert.deepEqual((await place.send(...attempt)).body, body);
  });

  test("stops its resend", async (t) => {
    const { hub, keeperhub } = await keeperHubFor(t);
    const place = shop({ keeperhub: { ...keeperhub, retries: 0 } });
    const request = paymentOf("1");
    hub.failNext({ drop: true });
    assert.equal(
      (await place.send(request)).outcome,
      "keeperhub.outcome_unknown",
    );
    place.restart({ payments: denying });
    assert.deepEqual(
      [(await place.send(request)).outcome, hub.requests.length],
      ["keeperhub.outcome_unknown", 1],
    );
    place.restart();
    assert.equal((await place.send(request)).outcome, "allow");
  });
});
