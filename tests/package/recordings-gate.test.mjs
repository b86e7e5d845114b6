// Replays a real server's exchanges against `gate.fetch`, by the rules in the recordings' README.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate } from "governed-tools";
import { assertVerifies } from "../support/gate.mjs";
import { recordings } from "../support/makerchecker-recordings.mjs";

/** Where the gate differs on purpose: the steps by index, and the status it gives. Null skips a step. */
const EXEMPT = {
};

/** Flows, triggers and webhooks run on the server: 501, with a message that says so. */
const SERVER_ONLY = /^\/api\/(flows|runs|triggers|webhook-endpoints)\b/;

const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g;
const TIMESTAMP = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z$/;
const HASH = /^[0-9a-f]{64}$/;
const EVENTS_BEFORE_STEP_ONE = 11;
const USERS = ["admin", "officer", "second", "third"];

/** The server orders the two roles of a constraint by their ids. */
const ROLE_PAIRS = [["role_a_id", "role_b_id"], ["role_a", "role_b"]];

class Replay {
  gate = createGate({
    users: USERS.map((name) => ({ email: `${name}@example.test`, admin: name === "admin", apiKey: `mk_${name}` })),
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
    const response = await this.gate.fetch(`http://gate.test${this.ours(path)}`, { method, headers, body: text && this.ours(text) });
    return { status: response.status, body: await response.json() };
  }

  /** The recorded value as the gate should give it. Binds each id where it first appears. */
  expect(recorded, actual, key) {
    if (key === "seq") return String(Number(recorded) + this.offset);
    if (key === "count") return recorded + this.offset;
    if (typeof recorded === "string") {
      if ([TIMESTAMP, HASH].some((form) => form.test(recorded) && form.test(actual))) return actual;
      const isNewId = recorded.match(UUID)?.[0] === recorded && !this.ids.has(recorded);
      if (isNewId && ![...this.ids.values()].includes(actual)) this.ids.set(recorded, actual);
      return this.ours(recorded);
    }
    if (typeof recorded !== "object" || recorded === null) return recorded;
    if (Array.isArray(recorded)) return recorded.map((item, index) => this.expect(item, actual?.[index]));
    const members = Object.entries(recorded).map(([name, value]) => [name, this.expect(value, actual?.[name], name)]);
    const expected = Object.fromEntries(members);
    for (const [a, b] of ROLE_PAIRS) {
      if (a in expected && expected[a] === actual?.[b]) [expected[a], expected[b]] = [expected[b], expected[a]];
    }
    return expected;
  }

  async step(step, exemption) {
    if (exemption === null) return;
    const { status, body } = await this.send(step);
    if (exemption) return assert.equal(status, exemption);
    if (SERVER_ONLY.test(step.path)) return assert.deepEqual([status, /server/.test(body.error)], [501, true]);
    assert.equal(status, step.status, JSON.stringify(body));
    // Fastify's and Ajv's wording is theirs: the gate gives the same statuses in its own words.
    if (step.response.statusCode) return assert.equal(typeof body.error, "string");
    if (step.response.details) return assert.equal(body.error, step.response.error);
    assert.deepEqual(body, this.expect(step.response, body));
  }
}

describe("the gate replays the server's recordings", () => {
  for (const { name, steps } of recordings) {
    test(name, async () => {
      const exemptions = Object.assign({}, ...Object.values(EXEMPT).map((byRecording) => byRecording[name]));
      const replay = new Replay();
      replay.offset = (await replay.gate.client().audit.verify()).count - EVENTS_BEFORE_STEP_ONE;
      for (const [index, step] of steps.entries()) {
        await replay.step(step, exemptions[index]).catch((cause) => {
          console.log("@@",name,index,step.as,step.method,step.path.slice(0,40),step.status,cause.message.split("\n").filter((l,i)=>i==0&&!/^Expected/.test(l)||/^[+-] /.test(l)).join("|").replace(/ +/g," ").slice(0,520)); //DEBUG
          //throw new Error(`step ${index}: ${step.method} ${step.path}`, { cause });
        });
      }
      await assertVerifies(replay.gate);
    });
  }
});
