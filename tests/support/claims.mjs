// An office whose checks carry a claim, sent over the routes as any language's client would.
import assert from "node:assert/strict";
import { applyPolicy } from "governed-tools";
import { office, officePolicy } from "./gate.mjs";
import { post } from "./gate-requests.mjs";

/** The office's policy after `change` has had its way with it. */
export function policyWith(change) {
  const policy = officePolicy();
  change(policy);
  return policy;
}

/** `send` gives an answer's body with its `status`. A claim may be short here, and is padded. */
export async function claimingOffice(options) {
  const scene = await office(options);
  const padded = (claim) => claim.padEnd(16, "-");
  async function send(
    route,
    body,
    headers,
    { gate = scene.gate, user = "runner" } = {},
  ) {
    const answer = await post(
      gate,
      user,
      `/api/proxy/sessions/${scene.sessionId}/${route}`,
      body,
      headers,
    );
    return { status: answer.status, ...(await answer.json()) };
  }
  const claim = (name, skillRef, input, more, where) =>
    send(
      "check",
      { agentName: "bot", skillRef, input, ...more },
      { "idempotency-key": padded(name) },
      where,
    );
  return {
    ...scene,
    send,
    claim,
    release: (name, where) =>
      send("release", { claim: padded(name) }, {}, where),
    pause: (name, where) => send("pause", { claim: padded(name) }, {}, where),
    record: (checkId) =>
      scene.runner.proxy.record(scene.sessionId, { checkId, output: "done" }),
    async approve(skillRef, input) {
      const { code, approvalId } = await scene.check(skillRef, input);
      assert.equal(code, "approval_required");
      await scene.as("first").approvals.decide(approvalId, "approved");
      return approvalId;
    },
    changePolicy: (change) =>
      applyPolicy(scene.admin, policyWith(change), { prune: true }),
    approval: async (id) => (await scene.admin.approvals.get(id)).approval,
    used: async (skill) =>
      (await scene.admin.gate.quotas()).items.find(
        (quota) => quota.skill === skill,
      ).used,
    listed: async (outcome) =>
      (await scene.admin.gate.calls({ outcome })).items.map((call) => call.id),
  };
}
