// The databases in tests/fixtures/format-2, and what must hold of them on any store once they are migrated.
import assert from "node:assert/strict";
import { copyFileSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import * as given from "../fixtures/format-2/options.mjs";
import { openDatabase, scratchDatabasePath } from "./databases.mjs";
import { get, post } from "./gate-requests.mjs";
import { inShapeOf } from "./shapes.mjs";

const fixture = (file) =>
  new URL(`../fixtures/format-2/${file}`, import.meta.url);
const read = (file) => readFileSync(fixture(file), "utf8");

export const notesOf = (name) => JSON.parse(read(`${name}.notes.json`));
export const archivedBundle = () => read("rolled-over.bundle");

/** A copy that goes away with the test. */
export function copyOfFormat2(t, name) {
  const path = scratchDatabasePath(t);
  copyFileSync(fixture(`${name}.sqlite`), path);
  return { path, db: openDatabase(path) };
}

/** The options that a fixture was written with, at the time of its last event. */
export const format2Options = (store) => ({
  ...given.options(),
  store,
  now: () => given.endedAt,
});

export async function assertAnswersAsBefore(gate, name) {
  for (const line of read(`${name}.answers.jsonl`).trimEnd().split("\n")) {
    const { path, body } = JSON.parse(line);
    const answer = await (await get(gate, "admin", path)).json();
    // That release also counted the approvals that a rollover had taken out of the list.
    if (path === "/api/gate/approvals") body.total = body.items.length;
    // Likewise its hours counted the calls whose events were gone.
    if (path === "/api/gate/stats" && name === "rolled-over")
      Object.assign(body.hours.at(-1), { allowed: 6, denied: 0 });
    assert.deepEqual({ path, body: inShapeOf(body, answer) }, { path, body });
  }
}

/** The fixture's users at work, over the gate's routes. */
export function deskAt(gate, name) {
  const notes = notesOf(name);
  const send = async (...request) => (await post(gate, ...request)).json();
  const session = `/api/proxy/sessions/${notes.sessionId}`;
  const keyed = (key) => (key ? { "idempotency-key": key } : {});
  return {
    ...notes,
    read: async (path) => (await get(gate, "admin", path)).json(),
    unfreeze: () =>
      send("admin", "/api/gate/unfreeze", { reason: "it is over" }),
    check: (skillRef, input, { agentName = "bot" } = {}) =>
      send("runner", `${session}/check`, { agentName, skillRef, input }),
    record: (checkId) =>
      send("runner", `${session}/record`, { checkId, output: "late" }),
    vote: (user, id) =>
      post(gate, user, `/api/approvals/${id}/decision`, {
        decision: "approved",
      }),
    pay: (task, value, key) =>
      send(
        "runner",
        "/v1/payment-requests",
        given.paymentOf(task, value),
        keyed(key),
      ),
  };
}

/** `open(t, name)` gives a gate, or anything with its `fetch`, on a new copy of that fixture. */
export function format2Suite(store, open) {
  for (const name of given.names) {
    async function unfrozen(t) {
      const desk = deskAt(await open(t, name), name);
      await desk.unfreeze();
      return desk;
    }

    describe(`the database "${name}" of format 2 on ${store}`, () => {
      test("answers as it did, and its chain verifies", async (t) => {
        const gate = await open(t, name);
        await assertAnswersAsBefore(gate, name);
        assert.equal(
          (await deskAt(gate, name).read("/api/audit/verify")).ok,
          true,
        );
      });

      test("keeps its freeze, its users and their keys", async (t) => {
        const gate = await open(t, name);
        const { check, keys } = deskAt(gate, name);
        assert.equal(
          (await check("read@1", { ticket: 7 })).code,
          "gate_frozen",
        );
        const statusWith = async (key) =>
          (
            await gate.fetch("/api/gate/me", {
              headers: { authorization: `Bearer ${key}` },
            })
          ).status;
        assert.equal(await statusWith(keys.issued), 200);
        assert.equal(await statusWith(keys.revoked), 401);
        assert.equal(await statusWith(keys.removed), 401);
      });

      test("goes on with its session, quotas and totals", async (t) => {
        const { check } = await unfrozen(t);
        assert.equal((await check("read@1", { ticket: 7 })).allowed, true);
        assert.equal(
          (await check("read@1", { ticket: 8 })).ruleId,
          "own-ticket",
        );
        assert.equal(
          (await check("read@1", { ticket: 7 }, { agentName: "checker" })).code,
          "sod_violation",
        );
        assert.equal((await check("once@1", {})).code, "limit_invocations");
        assert.equal(
          (await check("mail@1", { to: "inside" })).ruleId,
          "mail-each",
        );
        assert.match(
          (await check("spend@1", { amount: 31 })).reason,
          /used 70 /,
        );
        assert.equal((await check("spend@1", { amount: 30 })).allowed, true);
      });

      test("takes the record of a call that was allowed before", async (t) => {
        const { record, read, checks, sessionId } = await unfrozen(t);
        for (const id of [checks.unrecorded, checks.approved])
          assert.deepEqual(await record(id), { ok: true });
        // Nothing is left of a finished call whose events the rollover dropped.
        const isDropped = name === "rolled-over";
        if (isDropped)
          assert.match((await record(checks.recorded)).error, /not found/);
        else assert.deepEqual(await record(checks.recorded), { ok: true });
        const { auditEvents } = await read(`/api/proxy/sessions/${sessionId}`);
        assert.deepEqual(
          auditEvents
            .slice(isDropped ? -2 : -3)
            .map(({ payload }) => [payload.skillRef, "repeatOf" in payload]),
          [
            ["read@1", false],
            ["pay@1", false],
            ...(isDropped ? [] : [["spend@1", true]]),
          ],
        );
      });

      test("goes on with its approvals of tools, each of which is used once", async (t) => {
        const { check, vote, approvals } = await unfrozen(t);
        const again = (state, skill = "pay@1") =>
          check(skill, { amount: 400, case: state });
        assert.match((await again("rejected")).reason, /no invoice/);
        assert.equal((await again("withdrawn")).code, "approval_withdrawn");
        const afresh = await again("used");
        assert.equal(afresh.code, "approval_required");
        assert.notEqual(afresh.approvalId, approvals.used);
        assert.equal((await again("approved")).allowed, true);
        assert.equal((await again("approved")).code, "limit_quota");
        assert.equal((await again("votedLast")).code, "limit_quota");

        assert.equal(
          (await again("pending", "wire@1")).approvalId,
          approvals.pending,
        );
        assert.equal((await vote("first", approvals.pending)).status, 409);
        await vote("second", approvals.pending);
        assert.equal((await again("pending", "wire@1")).allowed, true);
        assert.equal(
          (await again("pending", "wire@1")).code,
          "approval_required",
        );
        await vote("first", approvals.byRule);
        assert.equal((await check("mail@1", { to: "outside" })).allowed, true);
      });

      test("binds an x402 payment by a rejection from before", async (t) => {
        const gate = await open(t, name);
        const request = {
          ...given.paymentOf("rejected", "3"),
          nonce: "7".repeat(26),
        };
        const headers = {
          "x-payer": "caller",
          "x-purchase-id": "a".repeat(64),
        };
        const answer = await post(
          gate,
          "runner",
          "/v1/payment-requests",
          request,
          headers,
        );
        assert.match(
          (await answer.json()).detail,
          /A person rejected.*not this shop/,
        );
      });

      test("goes on with its nonces, budgets and approvals of payments", async (t) => {
        const { pay, vote, paymentApprovals } = await unfrozen(t);
        for (const [task, value] of Object.entries({
          old: "2",
          allowed: "1.25",
          used: "3",
          rejected: "3",
        })) {
          assert.equal(
            (await pay(task, value)).code,
            "protocol.nonce_replay",
            task,
          );
        }
        assert.equal(
          (await pay("allowed", "1.25", "the-key-of-allowed")).decision,
          "allow",
        );
        assert.equal(
          (await pay("executed", "1", "the-key-of-executed")).receipt
            .execution_ref,
          "kh-e1",
        );
        // The day's budget is 10, of which 6 are spent.
        assert.equal((await pay("approved", "3")).decision, "allow");
        assert.equal(
          (await pay("approved", "3")).code,
          "protocol.nonce_replay",
        );
        await vote("first", paymentApprovals.pending);
        assert.equal(
          (await pay("pending", "3")).deny_code,
          "policy.budget_exceeded",
        );
        assert.equal(
          (await pay("one-over", "1.01")).deny_code,
          "policy.budget_exceeded",
        );
        assert.equal((await pay("the-rest", "1")).decision, "allow");
      });
    });
  }
}
