import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import {
  SBO3LClient,
  sbo3lKeeperHubTool,
  verifyReceipt,
} from "governed-tools/sbo3l";
import {
  answering,
  ask,
  bodyText,
  DAEMON_KEY,
  defaultPolicy,
  scenarios,
} from "../support/payments.mjs";

const endpoint = "http://127.0.0.1:8730";

/** Steps that a client never sends. They still go to the gate. */
const BEYOND_THE_CLIENT = {
  "http-errors": {
    steps: [0, 1, 2],
    reason: "the client always sends JSON, labelled as JSON",
  },
  health: {
    steps: [1, 3, 4, 5, 6, 7, 8],
    reason: "the SDK has no method for these routes",
  },
  "audit-chain": {
    steps: [3],
    reason: "the SDK has no method for /v1/healthz",
  },
  idempotency: { steps: [7], reason: "the SDK has no method for /v1/healthz" },
  "sub-cent-amount": {
    steps: [3],
    reason: "the SDK has no method for /v1/healthz",
  },
};

/** Steps that the gate answers in another way on purpose, with what it answers. */
const GATE_DIFFERS = {
  "auth: expired JWT is accepted": {
    status: 401,
    code: "auth.invalid_token",
    reason: "exp is enforced",
  },
  "freeze-without-rule: still allowed": {
    status: 200,
    code: "policy.deny_emergency_frozen",
    reason: "freeze_all needs no rule",
  },
  "sub-cent-amount: would be allowed": {
    status: 200,
    code: null,
    reason: "fractions of a cent are charged exactly",
  },
  "health: admin flags with no admin credential set": {
    status: 404,
    reason: "the gate has no admin flags",
  },
  "health: unsigned executor callback": {
    status: 404,
    reason: "the gate calls KeeperHub itself and takes no callback",
  },
};

/** Problems whose detail holds the clock, a setting of the daemon's, or the wording of its libraries. */
const OWN_DETAIL =
  /^(schema\.|auth\.required|protocol\.aprp_expired|policy\.escalation_required)/;

describe("the client and the tool read each recorded answer", () => {
  for (const { name, steps } of scenarios()) {
    test(name, async () => {
      for (const [index, { path, body, status, response }] of steps.entries()) {
        if (BEYOND_THE_CLIENT[name]?.steps.includes(index)) continue;
        const fetch = (url, init) => {
          assert.deepEqual(
            [url, init.body],
            [endpoint + path, body === null ? undefined : bodyText(body)],
          );
          return answering(status, response)();
        };
        const client = new SBO3LClient({
          endpoint,
          fetch,
          publicKey: DAEMON_KEY,
        });
        const tool = sbo3lKeeperHubTool({ client, workflowId: "wf" });
        if (path === "/v1/health") {
          assert.equal(await client.health(), true);
        } else if (status === 200) {
          assert.deepEqual(await client.submit(body), response);
          const { receipt: _receipt, status: _status, ...decided } = response;
          assert.deepEqual(await ask(tool, body), {
            ...decided,
            kh_workflow_id_advisory: "wf",
            kh_execution_ref: null,
          });
        } else {
          const { code, title, detail } = response;
          const message = `${code}: ${title} — ${detail}`;
          await assert.rejects(client.submit(body), {
            name: "SBO3LError",
            status,
            code,
            message,
            problem: response,
          });
          const refusedAtOnce = {
            error: "input must be a JSON object (APRP)",
            input_received_type: "array",
          };
          assert.deepEqual(
            await ask(tool, body),
            Array.isArray(body)
              ? refusedAtOnce
              : { error: code, status, detail: message },
          );
        }
      }
    });
  }
});

/** An answer without what changes from run to run. */
function comparable(answer) {
  if (typeof answer === "string") return answer.replace(/(as JSON): .*/s, "$1");
  if (answer.receipt) {
    const {
      audit_event_id: _id,
      issued_at: _time,
      signature: _signature,
      ...receipt
    } = answer.receipt;
    return {
      ...answer,
      audit_event_id: /^evt-[0-9A-Z]{26}$/.test(answer.audit_event_id),
      receipt,
    };
  }
  if ("audit_chain_length" in answer)
    return { status: answer.status, keys: Object.keys(answer).sort() };
  return OWN_DETAIL.test(answer.code)
    ? { ...answer, detail: typeof answer.detail }
    : answer;
}

describe("gate.fetch gives each recorded answer", () => {
  for (const { name, steps, policy = defaultPolicy(), env } of scenarios()) {
    test(name, async () => {
      const users = [{ email: "agent@example.test", apiKey: "test-token" }];
      const gate = createGate({
        payments: policy,
        users,
        jwtPublicKey: env?.SBO3L_JWT_PUBKEY_HEX,
      });
      // The gate has no open mode, so where the daemon ran without auth the requests carry a user's key.
      const key = env ? {} : { authorization: "Bearer test-token" };
      for (const {
        note,
        method,
        path,
        requestHeaders,
        body,
        status,
        response,
      } of steps) {
        const init = {
          method,
          headers: { ...key, ...requestHeaders },
          body: body === null ? undefined : bodyText(body),
        };
        const answer = await gate.fetch(endpoint + path, init);
        const text = await answer.text();
        const difference = GATE_DIFFERS[`${name}: ${note}`];
        assert.equal(
          answer.status,
          difference?.status ?? status,
          `${note}: ${text}`,
        );
        const got = text.startsWith("{") ? JSON.parse(text) : text;
        if (difference)
          assert.equal(
            got.code ?? got.deny_code,
            difference.code,
            difference.reason,
          );
        else assert.deepEqual(comparable(got), comparable(response), note);
        if (got.receipt)
          assert.deepEqual(
            verifyReceipt(got.receipt, {
              publicKey: gate.receiptPublicKey,
              request: body,
            }),
            {
              ok: true,
            },
          );
      }
    });
  }
});
