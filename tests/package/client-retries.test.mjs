import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createClient } from "governed-tools";
import {
  fakeTime,
  never,
  status,
  tracked,
  unreachable,
} from "../support/stub-server.mjs";

const ok = (body) => () => Response.json(body);

/** A client that gets these answers in turn, the last one for ever. */
function scripted(answers, options) {
  const sent = [];
  const fetch = async (url, { method }) => {
    sent.push(`${method} ${new URL(url).pathname}`);
    return (answers[sent.length - 1] ?? answers.at(-1))();
  };
  return {
    sent,
    client: createClient({ baseUrl: "http://stub.test", fetch, ...options }),
  };
}

const LOSSES = [unreachable, status(502), status(503), status(504)];

const ACTS_TWICE = {
  "proxy.check": (client) => client.proxy.check("s1", {}),
  "proxy.record": (client) => client.proxy.record("s1", {}),
  "proxy.openSession": (client) => client.proxy.openSession({}),
  "sod.create": (client) => client.sod.create({}),
  "flows.trigger": (client) => client.flows.trigger("f"),
  "flows.publish": (client) => client.flows.publish({}),
  "triggers.create": (client) => client.triggers.create({}),
  "webhookEndpoints.create": (client) => client.webhookEndpoints.create({}),
};

const CONFLICTS = {
  "roles.create": (client) => client.roles.create({}),
  "agents.create": (client) => client.agents.create({}),
  "skills.publish": (client) => client.skills.publish({}),
  "grants.create": (client) => client.grants.create({}),
  "approvals.decide": (client) => client.approvals.decide("a1", "approved"),
};

const REPEATABLE = {
  ...CONFLICTS,
  "roles.list": (client) => client.roles.list(),
  "agents.setStatus": (client) => client.agents.setStatus("a1", "active"),
  "proxy.closeSession": (client) => client.proxy.closeSession("s1"),
  "grants.revoke": (client) => client.grants.revoke("g1"),
  "sod.revoke": (client) => client.sod.revoke("c1"),
  "skills.deprecate": (client) => client.skills.deprecate("k1"),
};

describe("Once: the client repeats only what is safe", () => {
  for (const [name, call] of Object.entries(ACTS_TWICE)) {
    test(`${name} is sent once when its answer is lost`, async () => {
      for (const loss of [...LOSSES, never]) {
        const { sent, client } = scripted([loss, ok({})], {
          timeoutMs: loss === never ? 5 : undefined,
        });
        await assert.rejects(call(client));
        assert.equal(sent.length, 1);
      }
    });
  }

  for (const [name, call] of Object.entries(REPEATABLE)) {
    test(`${name} is repeated when its answer is lost`, async (t) => {
      const advance = fakeTime(t);
      const { sent, client } = scripted([...LOSSES, ok({ done: true })], {
        retries: 4,
      });
      const result = tracked(call(client));
      await advance(2_000);
      assert.deepEqual([result.value, sent.length], [{ done: true }, 5]);
    });
  }

  test("a 409 after a lost answer is reported as that loss, since it may be someone else's doing", async () => {
    const reported = Object.values(CONFLICTS).map((call) =>
      assert.rejects(call(scripted([unreachable, status(409)]).client), {
        message: "fetch failed",
      }),
    );
    await Promise.all(reported);
  });

  test("a 409 after a lost close, revoke or deprecation means done", async () => {
    const row = { id: "x", status: "over" };
    const after = (name) =>
      REPEATABLE[name](
        scripted([unreachable, status(409), ok({ session: row, skill: row })])
          .client,
      );
    assert.deepEqual(
      await Promise.all(
        [
          "proxy.closeSession",
          "skills.deprecate",
          "grants.revoke",
          "sod.revoke",
        ].map(after),
      ),
      [
        { session: row },
        { skill: row },
        { grant: { id: "g1" } },
        { sodConstraint: { id: "c1" } },
      ],
    );
  });

  test("an answer that would only repeat is not retried", async () => {
    for (const code of [400, 401, 404, 409, 413, 500]) {
      const { sent, client } = scripted([status(code), ok({})]);
      await assert.rejects(client.proxy.closeSession("s1"), {
        name: "ApiError",
        status: code,
      });
      assert.equal(sent.length, 1);
    }
  });

  test("there are three retries by default", async (t) => {
    const advance = fakeTime(t);
    const { sent, client } = scripted([status(503)]);
    const result = tracked(client.health());
    await advance(1_000);
    assert.deepEqual([result.error.status, sent.length], [503, 4]);
  });
});

describe("a 429 did nothing", () => {
  const limited = (seconds) => status(429, { "retry-after": String(seconds) });

  test("so any request is resent, after retry-after and no sooner", async (t) => {
    const advance = fakeTime(t);
    for (const call of Object.values(ACTS_TWICE)) {
      const { sent, client } = scripted([limited(60), ok({ done: true })]);
      const result = tracked(call(client));
      await advance(59_999, 59_999);
      assert.equal(sent.length, 1);
      await advance(1);
      assert.deepEqual([result.value, sent.length], [{ done: true }, 2]);
    }
  });

  test("retry-after may be a date in any of HTTP's three forms, on the server's clock", async (t) => {
    const waitOf = (headers) =>
      createClient({
        baseUrl: "http://stub.test",
        retries: 0,
        fetch: status(429, headers),
      })
        .health()
        .catch((error) => error.retryAfterMs);
    const date = "Sun, 06 Nov 1994 08:49:00 GMT";
    for (const then of [
      "Sun, 06 Nov 1994 08:49:37 GMT",
      "Sunday, 06-Nov-94 08:49:37 GMT",
      "Sun Nov  6 08:49:37 1994",
    ])
      assert.equal(await waitOf({ "retry-after": then, date }), 37_000, then);
    assert.equal(await waitOf({ "retry-after": date }), 0);
    assert.equal(await waitOf({ "retry-after": "soon" }), undefined);

    const advance = fakeTime(t);
    const { sent, client } = scripted([
      limited(new Date(Date.now() + 20_000).toUTCString()),
      ok({}),
    ]);
    client.health();
    await advance(19_999, 19_999);
    assert.equal(sent.length, 1);
    await advance(1);
    assert.equal(sent.length, 2);
  });

  test("without the header, as in a browser, the client backs off", async (t) => {
    const advance = fakeTime(t);
    const result = tracked(
      scripted([status(429), ok({ done: true })]).client.health(),
    );
    await advance(1_000);
    assert.deepEqual(result.value, { done: true });
  });

  test("a wait beyond the deadline is left to the caller, who is told how long it is", async () => {
    const { client } = scripted([limited(60)]);
    await assert.rejects(client.health({ timeoutMs: 10_000 }), {
      status: 429,
      retryAfterMs: 60_000,
    });
    await assert.rejects(scripted([limited(3_600)]).client.health(), {
      status: 429,
      retryAfterMs: 3_600_000,
    });
  });

  test("an abort ends the wait", async (t) => {
    const advance = fakeTime(t);
    const controller = new AbortController();
    const { sent, client } = scripted([limited(60)]);
    const result = tracked(client.health({ signal: controller.signal }));
    await advance(100);
    controller.abort();
    await advance(60_000, 60_000);
    assert.deepEqual([result.error.name, sent.length], ["AbortError", 1]);
  });
});
