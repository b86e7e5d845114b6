// Bundles are judged together: a later one must extend an earlier one, and chains must follow.
import assert from "node:assert/strict";
import { copyFileSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { sqliteStore, verifyBundle, verifyEvidence } from "governed-tools";
import { bundleOf } from "../support/bundles.mjs";
import { exits, workspace } from "../support/command.mjs";
import { HOUR, newSigningKey, office } from "../support/gate.mjs";
import { rollOver } from "../support/rollover.mjs";

const textOf = (payloads) => JSON.stringify(bundleOf(payloads));
const numbered = (count) => Array.from({ length: count }, (_, n) => ({ n }));

async function* inPieces(text, length) {
  for (let at = 0; at < text.length; at += length)
    yield text.slice(at, at + length);
}

describe("earlier", () => {
  test("passes an extension and names the event at which two part, however they are cut", async () => {
    const earlier = textOf(numbered(40));
    const cases = [
      [numbered(40), undefined],
      [numbered(300), undefined],
      [numbered(39), "40"],
      [numbered(3), "4"],
      [numbered(300).with(0, {}), "1"],
      [numbered(300).with(39, {}), "40"],
      [numbered(30).with(16, {}), "17"],
    ];
    for (const [payloads, partsAt] of cases) {
      for (const [first, second] of [
        [1e6, 1e6],
        [97, 1e6],
        [1e6, 97],
        [1500, 700],
      ]) {
        const verdict = await verifyBundle(inPieces(textOf(payloads), second), {
          earlier: inPieces(earlier, first),
        });
        assert.deepEqual(
          [verdict.code, verdict.failedSeq, verdict.earlierCount],
          partsAt
            ? ["not_an_extension", partsAt, undefined]
            : [undefined, undefined, 40],
        );
      }
    }
  });

  test("must itself verify, and does not excuse the later bundle", async () => {
    const earlier = textOf(numbered(5));
    const later = textOf(numbered(9));
    const codeOf = async (source, options) =>
      (await verifyBundle(source, options)).code;
    for (const broken of [
      "",
      "[]",
      earlier.slice(0, -9),
      `${earlier}x`,
      earlier.replace('"n":2', '"n":7'),
    ])
      assert.equal(await codeOf(later, { earlier: broken }), "earlier_invalid");
    assert.equal(
      await codeOf(later.replace('"n":8', '"n":0'), { earlier }),
      "hash_mismatch",
    );
    assert.equal(await codeOf("{x", { earlier }), "invalid_json");
    const { publicKeyPem } = (await office()).gate;
    assert.equal(
      await codeOf(later, { earlier, expectedPublicKeyPem: publicKeyPem }),
      "key_mismatch",
    );
    const { verdict } = await verifyEvidence(later, {
      earlier,
      publicKey: publicKeyPem,
    });
    assert.equal(verdict.code, "key_mismatch");
    await assert.rejects(verifyBundle(later, { earlier, pin: "" }), {
      code: "invalid_option",
    });
  });

  test("may be a session of the chain, or the chain that it follows", async () => {
    const { gate, check, sessionId } = await office();
    await check("read@1", {});
    const run = gate.exportBundle({ sessionId });
    const partial = gate.exportBundle();
    const closed = await rollOver(gate, { signingKey: newSigningKey() });
    const extendsIt = async (later, earlier) =>
      (await verifyBundle(later, { earlier })).ok;
    assert.equal(await extendsIt(closed, run), true);
    assert.equal(await extendsIt(run, partial), false);
    assert.equal(await extendsIt(closed, partial), true);
    assert.equal(await extendsIt(gate.exportStream(), closed), true);
    assert.equal(await extendsIt(gate.exportStream(), partial), false);
    assert.equal(await extendsIt(closed, gate.exportStream()), false);
    const stranger = (await office()).gate.exportBundle();
    assert.equal(await extendsIt(stranger, partial), false);
  });
});

describe("the command", () => {
  const verifyIn = (space) => (line) =>
    space.run(["verify", ...line.split(" "), "--key", "key.pem"]);

  test("tells an honest later export from a restored backup", async (t) => {
    const space = workspace(t);
    const signingKey = newSigningKey();
    const clock = { now: Date.parse("2030-01-16T12:00:00Z") };
    async function work(file, calls, out) {
      clock.now += HOUR;
      const db = new DatabaseSync(space.path(file));
      const store = sqliteStore(db);
      const { gate, check } = await office({ signingKey, store }, clock);
      for (let n = 0; n < calls; n++) await check("read@1", {});
      space.write(out, gate.exportBundle());
      space.write("key.pem", gate.publicKeyPem);
      gate.close();
      db.close();
      return JSON.parse(space.read(out)).manifest.count;
    }
    const backedUp = await work("gate.db", 1, "first");
    copyFileSync(space.path("gate.db"), space.path("backup.db"));
    await work("gate.db", 5, "second");
    await work("gate.db", 1, "third");
    await work("backup.db", 1, "restored");
    const verify = verifyIn(space);

    assert.match(
      exits(0, await verify("first second")).stdout,
      /^PASS.*extends 1 earlier export/s,
    );
    exits(0, await verify("third first second"));
    exits(0, await verify("first restored"));
    exits(1, await verify("second first"));
    for (const line of ["second restored", "restored first second"]) {
      const verdict = JSON.parse(
        exits(1, await verify(`${line} --json`)).stdout,
      );
      assert.deepEqual(
        [verdict.code, verdict.file, verdict.failedSeq],
        ["not_an_extension", "restored", String(backedUp + 1)],
      );
    }
  });

  test("takes archives in any order, with exports that overlap them", async (t) => {
    const { gate, check, clock } = await office();
    const files = { "key.pem": gate.publicKeyPem };
    for (const name of ["a", "b", "c"]) {
      await check("read@1", {});
      files[`in-${name}`] = gate.exportBundle();
      clock.now += HOUR;
      files[name] = await rollOver(gate, { signingKey: newSigningKey() });
    }
    files.now = gate.exportBundle();
    const verify = verifyIn(workspace(t, files));

    const { stdout } = exits(0, await verify("now c in-b a b in-a b --json"));
    const { count, bundles, extended } = JSON.parse(stdout);
    assert.deepEqual(
      [count, bundles.length, extended],
      [Number(JSON.parse(files.now).manifest.lastSeq), 4, 3],
    );
    for (const line of ["now a c", "a in-b c now"])
      assert.match(
        exits(1, await verify(line)).stdout,
        /c: it does not follow/,
      );
    assert.match(exits(2, await verify("a b absent")).stderr, /absent/);
  });
});
