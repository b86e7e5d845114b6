// Replays a real server's exchanges against `gate.fetch`, by the rules in the recordings' README.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import { assertVerifies } from "../support/gate.mjs";
import { recordings } from "../support/makerchecker-recordings.mjs";

/** Where the gate differs on purpose: the steps by index, and the status it gives. */
const EXEMPT = {
  "flows run on the server, so the gate has neither their approvals nor their events":
    {
      "approval-quorum": {
        7: 200,
        11: 404,
        12: 404,
        14: 404,
        15: 404,
        16: 200,
        17: 404,
        19: 404,
      },
      "approval-reject-and-plain-gates": {
        7: 200,
        9: 404,
        10: 404,
        11: 404,
        13: 404,
        17: 404,
        18: 404,
        23: 404,
      },
      "sdk-surface": { 26: 200, 27: 404, 31: 404, 37: 200 },
    },
  "a scalar is not coerced to the field's type, so two events are missing from the last steps":
    {
      "errors-auth-validation": { 23: 400, 29: 400, 43: 200, 44: 200 },
    },
  "a NUL is stored": { "errors-auth-validation": { 37: 200 } },
  "an overflowing number gets a 400 that names the field": {
    "errors-auth-validation": { 40: 400 },
    "proxy-denials": { 28: 400 },
  },
  "a path that is inside its scope only if a backslash is a slash is denied": {
    "limits-allowlist-path": { 20: 200 },
  },
  "there is no rate limit": { "rate-limit-cors": { 6: 200, 7: 201 } },
  "CORS is the work of `serve`, not of gate.fetch": {
    "rate-limit-cors": { 2: 401 },
  },
};

/** Flows, triggers and webhooks run on the server: 501, with a message that says so. */
const SERVER_ONLY = /^\/api\/(flows|runs|triggers|webhook-endpoints)\b/;

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;
const HASH = /^[0-9a-f]{64}$/;
const EVENTS_BEFORE_STEP_ONE = 11;
const USERS = ["admin", "officer", "second", "third"];

/** The server orders the two roles of a constraint by their ids. */
const ROLE_PAIRS = [
  ["role_a_id", "role_b_id"],
  ["role_a", "role_b"],
];

class Replay {
  gate = createGate({
    users: USERS.map((name) => ({
      email: `${name}@example.test`,
      admin: name === "admin",
      apiKey: `mk_${name}`,
    })),
  });
  ids = new Map();

  /** Recorded text, with our ids in place of the server's. */
  ours = (text) => text.replace(UUID, (id) => this.ids.get(id) ?? id);

  async send({ as, method, path, body, rawBody, requestHeaders }) {
    const text = rawBody ?? (body === null ? undefined : JSON.stringify(body));
    const headers = {
      ...(as !== "none" && { authorization: `Bearer mk_${as}` }),
      ...(text !== undefined && { "content-type": "application/json" }),
      ...requestHeaders,
    };
    const response = await this.gate.fetch(
      `http://gate.test${this.ours(path)}`,
      {
        method,
        headers,
        body: text && this.ours(text),
      },
    );
    return { status: response.status, body: await response.json() };
  }

  /** The recorded value as the gate should give it. Binds each id where it first appears. */
  expect(recorded, actual, key) {
    if (key === "seq") return String(Number(recorded) + this.offset);
    if (key === "count") return recorded + this.offset;
    if (typeof recorded === "string") {
      if (
        [TIMESTAMP, HASH].some(
          (form) => form.test(recorded) && form.test(actual),
        )
      )
        return actual;
      const isNewId =
        recorded.match(UUID)?.[0] === recorded && !this.ids.has(recorded);
      if (isNewId && ![...this.ids.values()].includes(actual))
        this.ids.set(recorded, actual);
      return this.ours(recorded);
    }
    if (typeof recorded !== "object" || recorded === null) return recorded;
    if (Array.isArray(recorded))
      return recorded.map((item, index) => this.expect(item, actual?.[index]));
    const members = Object.entries(recorded).map(([name, value]) => [
      name,
      this.expect(value, actual?.[name], name),
    ]);
    const expected = Object.fromEntries(members);
    // The gate marks a check's later records, which the server does not. gate-repeats.test.mjs checks the mark.
    if ("checkId" in expected && actual?.repeatOf)
      expected.repeatOf = actual.repeatOf;
    // Its checks also name their policy. policy-hash.test.mjs checks the hash.
    if ("agentName" in expected && HASH.test(actual?.policyHash))
      expected.policyHash = actual.policyHash;
    for (const [a, b] of ROLE_PAIRS) {
      if (a in expected && expected[a] === actual?.[b])
        [expected[a], expected[b]] = [expected[b], expected[a]];
    }
    return expected;
  }

  async step(step, exemption) {
    const { status, body } = await this.send(step);
    if (exemption) return assert.equal(status, exemption);
    if (SERVER_ONLY.test(step.path))
      return assert.deepEqual([status, /server/.test(body.error)], [501, true]);
    assert.equal(status, step.status, JSON.stringify(body));
    // Fastify's and Ajv's wording is theirs: the gate gives the same statuses in its own words.
    if (step.response.statusCode)
      return assert.equal(typeof body.error, "string");
    if (step.response.details)
      return assert.equal(body.error, step.response.error);
    assert.deepEqual(body, this.expect(step.response, body));
  }
}

describe("the gate replays the server's recordings", () => {
  for (const { name, steps } of recordings) {
    test(name, async () => {
      const exemptions = Object.assign(
        {},
        ...Object.values(EXEMPT).map((byRecording) => byRecording[name]),
      );
      const replay = new Replay();
      replay.offset =
        (await replay.gate.client().audit.verify()).count -
        EVENTS_BEFORE_STEP_ONE;
      for (const [index, step] of steps.entries()) {
        await replay.step(step, exemptions[index]).catch((cause) => {
          throw new Error(`step ${index}: ${step.method} ${step.path}`, {
            cause,
          });
        });
      }
      await assertVerifies(replay.gate);
    });
  }
});
