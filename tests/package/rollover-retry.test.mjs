// A rollover that fails is run again. Whatever its archive is named, no event may be lost by that.
import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import { checksBy, exits, gateWorkspace, KEYS } from "../support/command.mjs";
import { openDatabase, storedIn, watched } from "../support/databases.mjs";
import { office } from "../support/gate.mjs";
import { eventsInSequence } from "../support/rollover.mjs";

for (const [fault, goesThrough] of [
  ["fails", false],
  ["goes through, but is reported as failed", true],
]) {
  test(`a retry into the same archive loses nothing, whichever commit ${fault}`, async () => {
    const messages = new Set();
    for (let [failing, hasFailed] = [0, true]; hasFailed; failing++) {
      let [commitsLeft, archived] = [Number.POSITIVE_INFINITY, undefined];
      const faulty = watched(openDatabase(), (statement, run) => {
        if (statement !== "COMMIT" || commitsLeft-- !== 0) return run();
        if (goesThrough) run();
        throw new Error("disk I/O error");
      });
      const { gate, check } = await office(storedIn(faulty));
      await check("spend@1", { amount: 60 });
      const archive = async (bundle) => {
        archived = await text(bundle);
      };
      commitsLeft = failing;
      const error = await gate.rollover({ archive }).catch((error) => error);
      [hasFailed, commitsLeft] = [
        error !== undefined,
        Number.POSITIVE_INFINITY,
      ];
      if (hasFailed) {
        assert.equal(
          /chain is archived, so keep that bundle/.test(error.message),
          archived !== undefined,
        );
        messages.add(error.code);
        await gate.rollover({ archive });
      }
      const events = await eventsInSequence([archived, gate.exportBundle()]);
      assert.equal(events.at(-1).event_type, "audit.archived");

      const first = archived;
      await gate.rollover({ archive });
      await eventsInSequence([first, archived, gate.exportBundle()]);
    }
    assert.ok(messages.has("rollover_unfinished"));
  });
}

/** A gate's files, after a rollover into a.json that failed at the commit after it. */
async function interrupted(t) {
  const space = gateWorkspace(t);
  const server = await space.serve();
  await (await checksBy(server.client(KEYS.agent)))("read@1");
  await server.stop();
  const db = openDatabase(space.path("gate.db"));
  let isArchived = false;
  const faulty = watched(db, (statement, run) =>
    isArchived && statement === "COMMIT"
      ? assert.fail("disk I/O error")
      : run(),
  );
  const gate = createGate({
    signingKey: space.read("key.pem"),
    store: sqliteStore(faulty),
  });
  async function archive(bundle) {
    space.write("a.json", await text(bundle));
    isArchived = true;
  }
  await assert.rejects(gate.rollover({ archive }), {
    code: "rollover_unfinished",
  });
  db.close();
  const rollOverTo = (file) => space.run(["store", "rollover", "--out", file]);
  const whole = async () =>
    eventsInSequence([
      space.read("a.json"),
      exits(0, await space.run(["export"])).stdout,
    ]);
  return { space, rollOverTo, whole };
}

test("the command takes up the file that an interrupted run wrote, and no other", async (t) => {
  const { space, rollOverTo, whole } = await interrupted(t);
  space.write("other.json", "an earlier archive");
  assert.match(
    exits(1, await rollOverTo("other.json")).stderr,
    /dropped none.*not this chain's bundle/,
  );
  assert.equal(space.read("other.json"), "an earlier archive");
  exits(0, await rollOverTo("a.json"));
  assert.match(exits(2, await rollOverTo("a.json")).stderr, /exists/);
  assert.equal((await whole()).at(-1).event_type, "audit.archived");
});

test("a run that fails says to take up its new key only if the store has that key", async (t) => {
  const { space, rollOverTo } = await interrupted(t);
  const withNewKey = (out) =>
    space.run(["store", "rollover", "--out", out, "--new-key", "next.pem"]);
  const { stderr } = exits(1, await withNewKey("b.json"));
  assert.match(stderr, /did not change the signing key/);
  assert.doesNotMatch(stderr, /as signingKeyFile/);
  exits(0, await rollOverTo("a.json"));

  const tooLongForItsPartialFile = "b".repeat(250);
  assert.match(
    exits(1, await withNewKey(tooLongForItsPartialFile)).stderr,
    /Give next.pem as signingKeyFile/,
  );
});

test("the command does not write the bundle over its new key", async (t) => {
  const space = gateWorkspace(t);
  await (await space.serve()).stop();
  const refused = await space.run([
    "store",
    "rollover",
    "--out",
    "new",
    "--new-key",
    "./new",
  ]);
  assert.match(exits(2, refused).stderr, /different files/);
});
