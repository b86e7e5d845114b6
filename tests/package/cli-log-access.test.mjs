// What the JSON log says of refused keys and of exports.
import assert from "node:assert/strict";
import { test } from "node:test";
import { checksBy, gateWorkspace, KEYS } from "../support/command.mjs";

async function logged(t, act) {
  const server = await gateWorkspace(t).serve(["--log", "json"]);
  async function get(path, key) {
    const headers = key ? { authorization: `Bearer ${key}` } : {};
    const response = await fetch(server.url + path, { headers });
    await response.text();
    return response.status;
  }
  await act(get, server);
  const { stderr } = await server.stop();
  assert.doesNotMatch(stderr, /mk_|personal/);
  const lines = stderr.trimEnd().split("\n").map(JSON.parse);
  return (wanted) =>
    lines
      .filter(({ event }) => event === wanted)
      .map(({ time: _, event: __, ...rest }) => rest);
}

test("refused keys are summed up, and none is lost at a stop", async (t) => {
  const of = await logged(t, async (get) => {
    for (let count = 0; count < 20; count++)
      assert.equal(await get("/api/gate/me", `mk_wrong_${count}`), 401);
    assert.equal(await get("/metrics"), 401);
    assert.equal(await get("/metrics", KEYS.agent), 403);
  });
  assert.deepEqual(of("refused_keys"), [
    { level: "warning", count: 1 },
    { level: "warning", count: 20 },
  ]);
});

test("an export is logged with its user and what it reveals, but not whose values", async (t) => {
  let sessionId;
  const of = await logged(t, async (get, server) => {
    const agent = server.client(KEYS.agent);
    ({ sessionId } = await checksBy(agent));
    await agent.proxy.openSession({ label: "x", subject: "personal" });
    for (const query of [
      `sessionId=${sessionId}`,
      "reveal=all",
      "subject=personal",
    ])
      assert.equal(await get(`/api/gate/export?${query}`, KEYS.admin), 200);
    assert.equal(await get("/api/gate/export", KEYS.agent), 403);
  });
  const line = { level: "info", user: "admin@example.com" };
  assert.deepEqual(of("export"), [
    { ...line, sessionId },
    { ...line, reveal: "all" },
    { ...line, reveal: "subject" },
  ]);
});
