// Cloudflare refuses a row of over 2 MB. The local runtime is more lenient, so the rows are measured.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { after, test } from "node:test";
import { createClient } from "governed-tools";
import { newSigningKey } from "../../support/gate.mjs";
import { eventsInSequence } from "../../support/rollover.mjs";
import { bundleExample } from "./harness.mjs";

let miniflare;
after(() => miniflare?.dispose());
miniflare = (
  await bundleExample(
    { after },
    { worker: join(import.meta.dirname, "stores.worker.js") },
  )
)();
const { origin } = await miniflare.ready;

const apiKey = `mk_${"0".repeat(32)}`;
/** Under 1 MB as it is sent, and over 4 MB as it is stored. Parts are cut among the wide characters too. */
const LARGE = `{"text":"${"🦀é".repeat(20_000)}","numbers":[${Array(170_000).fill("1e20")}]}`;

function newObject(keep, values = {}) {
  const object = `${origin}/${randomUUID()}`;
  const options = {
    signingKey: newSigningKey(),
    users: [{ email: "admin@example.test", apiKey, admin: true }],
    policy: {
      skills: { "read@1": { keep } },
      roles: { reader: { grants: ["read@1"] } },
      agents: { bot: { role: "reader" } },
      values,
    },
  };
  async function post(path, body) {
    const headers = {
      authorization: `Bearer ${apiKey}`,
      "content-type": "application/json",
    };
    const response = await fetch(`${object}/${path}`, {
      method: "POST",
      headers,
      body,
    });
    const answer = await response.text();
    assert.ok(response.ok, answer.slice(0, 500));
    return answer;
  }
  const sql = async (statement) =>
    JSON.parse(await post("sql", JSON.stringify(statement)));
  async function open(changes) {
    const place = await post(
      "open",
      JSON.stringify({ ...options, ...changes }),
    );
    const client = createClient({
      baseUrl: `${object}/${place}`,
      apiKey,
      retries: 0,
    });
    async function largeCall() {
      const { session } = await client.proxy.openSession({ label: "large" });
      const route = `${place}/api/proxy/sessions/${session.id}`;
      const check = await post(
        `${route}/check`,
        `{"agentName":"bot","skillRef":"read@1","input":${LARGE}}`,
      );
      await post(
        `${route}/record`,
        `{"checkId":"${JSON.parse(check).checkId}","output":${LARGE}}`,
      );
      await client.proxy.closeSession(session.id);
      return session.id;
    }
    return { client, largeCall, rollOver: () => post("rollover", place) };
  }
  async function assertRowsFit() {
    for (const { name } of await sql(
      "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE 'gov%'",
    )) {
      const columns = await sql(`PRAGMA table_info(${name})`);
      const bytes = columns
        .map((column) => `length(CAST(${column.name} AS BLOB))`)
        .join(" + ");
      const [{ largest }] = await sql(
        `SELECT max(${bytes}) AS largest FROM ${name}`,
      );
      assert.ok(largest < 2_000_000, `${name} has a row of ${largest} bytes`);
    }
  }
  const partsWith = async (condition) =>
    (await sql(`SELECT place FROM governed_parts WHERE ${condition}`)).length;
  return { open, sql, assertRowsFit, partsWith, options };
}

for (const place of ["chain", "private"]) {
  test(`a large call that is kept in ${place} is read back whole, until a prune drops it`, async () => {
    const { open, assertRowsFit, partsWith } = newObject({
      input: place,
      output: place,
    });
    await (await open()).largeCall();
    await assertRowsFit();
    const { client } = await open();
    const [{ input, output }] = (await client.gate.calls()).items;
    assert.deepEqual([input, output], [JSON.parse(LARGE), JSON.parse(LARGE)]);
    // The comparison may take long enough for the object to be evicted with its gates.
    await eventsInSequence([await (await open()).rollOver()]);
    assert.equal(await partsWith("true"), 0);
  });
}

test("erase reaches every part, and a changed part is noticed", async () => {
  const { open, sql, assertRowsFit, partsWith } = newObject({
    input: "private",
    output: "private",
  });
  const { client, largeCall } = await open();
  const sessionId = await largeCall();
  await client.gate.erase({ sessionId }, "they asked");
  await assertRowsFit();
  assert.equal(
    await partsWith("instr(part, '🦀') OR instr(part, '00000000000000000000')"),
    0,
  );
  assert.equal((await client.gate.calls()).items[0].output, "erased");

  await largeCall();
  await sql("DELETE FROM governed_parts WHERE place = 1");
  assert.equal((await client.audit.verify()).ok, false);
});

test("a large page is kept for the state and the snapshot, and deleted once neither has it", async () => {
  const addresses = Array.from(
    { length: 2_500 },
    (_, index) => `${index}${"é".repeat(500)}@example.test`,
  );
  const { open, sql, assertRowsFit, partsWith, options } = newObject(
    {},
    { addresses },
  );
  await (await open()).rollOver();
  await assertRowsFit();
  await sql("DELETE FROM governed_pages");
  assert.deepEqual((await (await open()).client.gate.policy()).policy.values, {
    addresses,
  });

  const { rollOver } = await open({
    policy: { ...options.policy, values: { addresses: [] } },
  });
  const unused = "owner NOT IN (SELECT hash FROM governed_pages)";
  assert.ok((await partsWith(`kind = 'page' AND ${unused}`)) > 0);
  await rollOver();
  assert.equal(await partsWith(unused), 0);
});

test("a store from before the table of parts opens, with its long rows", async () => {
  const { open, sql, assertRowsFit } = newObject({
    input: "private",
    output: "private",
  });
  const { client } = await open();
  const { session } = await client.proxy.openSession({ label: "old" });
  const input = { text: "x".repeat(1_000_000) };
  await client.proxy.check(session.id, {
    agentName: "bot",
    skillRef: "read@1",
    input,
  });
  await sql(`UPDATE governed_events SET private = (SELECT group_concat(part, '') FROM governed_parts)
    WHERE private = 'in parts'`);
  await sql("DROP TABLE governed_parts");

  const next = await open();
  assert.deepEqual((await next.client.gate.calls()).items[0].input, input);
  await next.largeCall();
  await assertRowsFit();
});
