// `governed-tools erase --subject`, and the config's `keep`.
import assert from "node:assert/strict";
import { test } from "node:test";
import { exits, gateWorkspace, KEYS, withKey } from "../support/command.mjs";

test("erases a subject at a running gate, and in its database", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const client = server.client(KEYS.agent);
  const ids = [];
  for (const subject of ["Zelda", "Zelda", "Yves"])
    ids.push(
      (await client.proxy.openSession({ label: "work", subject })).session.id,
    );
  const erase = (...args) =>
    space.run(["erase", "--reason", "asked", ...args], withKey(KEYS.admin));
  const said = async (...args) => exits(0, await erase(...args)).stdout;

  assert.match(
    await said("--subject", "Zelda", "--url", server.url),
    /of 2 sessions/,
  );
  assert.match(await said("--subject", "Zelda"), /Nothing to erase/);
  assert.match(await said("--subject", "Yves"), /of 1 session\./);
  for (const id of ids)
    assert.equal((await client.proxy.getSession(id)).session.subject, "erased");
  for (const args of [[], ["--subject", "Yves", "--session", ids[0]]])
    assert.match(
      exits(2, await erase(...args)).stderr,
      /--session ID or --subject/,
    );
});

for (const [keep, isOnChain] of [
  [undefined, false],
  [{ input: "chain" }, true],
]) {
  test(`a config with the keep ${JSON.stringify(keep)} says where a label goes`, async (t) => {
    const space = gateWorkspace(t, { keep });
    const client = (await space.serve()).client(KEYS.agent);
    await client.proxy.openSession({ label: "Zelda" });
    const { stdout } = exits(
      0,
      await space.run(["export"], withKey(KEYS.admin)),
    );
    assert.equal(stdout.includes("Zelda"), isOnChain);
  });
}
