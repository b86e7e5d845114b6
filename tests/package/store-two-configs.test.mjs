// A store of format 2 that gates with different users shared. Its last list of users is only one gate's.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import {
  deskUsers,
  names,
  serverUsers,
} from "../fixtures/format-2/two-configs.mjs";
import { exits, sha256, withKey, workspace } from "../support/command.mjs";
import {
  copyOfFormat2,
  format2Options,
  notesOf,
} from "../support/format-2.mjs";
import { refusedWith } from "../support/gate.mjs";
import { clientWith } from "../support/shared-store.mjs";

const FIRST = "first@example.test";
const MERGED = [...serverUsers, ...deskUsers];

function upgrade(t, name) {
  t.mock.method(console, "warn", () => {});
  const { db } = copyOfFormat2(t, name);
  const notes = notesOf(name);
  return {
    ...notes,
    open: (users) => createGate({ ...format2Options(sqliteStore(db)), users }),
    check: (gate, name) =>
      clientWith(gate, notes.runnerKey).proxy.check(notes.sessionId, {
        agentName: "bot",
        skillRef: "pay@1",
        input: { amount: 1, case: name },
      }),
  };
}

for (const name of names) {
  describe(`the database "${name}"`, () => {
    test("keeps each user's rights, keys, sessions and votes under a merged list", async (t) => {
      const { open, check } = upgrade(t, name);
      const gate = open(MERGED);
      assert.equal(
        (await clientWith(gate, "key-demoted").gate.me()).admin,
        false,
      );
      for (const vote of ["listedKey", "issuedKey", "noKey"])
        assert.equal((await check(gate, vote)).allowed, true, vote);
    });

    test("ends no approval for want of its voter before a start has listed the users", async (t) => {
      const { open, check } = upgrade(t, name);
      await open(undefined).client().gate.status();
      assert.equal((await check(open(MERGED), "listedKey")).allowed, true);
    });

    test("ends the users whom the first list leaves out", async (t) => {
      const { open, runnerKey } = upgrade(t, name);
      open(deskUsers);
      const gate = open(MERGED);
      await assert.rejects(
        clientWith(gate, runnerKey).gate.me(),
        refusedWith(401),
      );
      assert.equal(
        (await clientWith(gate, "key-demoted").gate.me()).admin,
        false,
      );
    });

    const REKEYED = MERGED.map((user) =>
      user.email === FIRST ? { ...user, apiKey: "key-next" } : user,
    );
    for (const [change, start, standing] of [
      [
        "no key changes",
        ({ open }) => open(MERGED),
        ["listedKey", "issuedKey", "noKey"],
      ],
      [
        "the upgrade replaces the listed key",
        ({ open }) => open(REKEYED),
        ["issuedKey", "noKey"],
      ],
      [
        "a later start replaces the listed key",
        ({ open }) => {
          open(MERGED);
          return open(REKEYED);
        },
        ["issuedKey"],
      ],
      [
        "the issued key is revoked",
        async ({ open, firstKeyId }) => {
          const gate = open(MERGED);
          await gate.client().users.revokeKey(FIRST, firstKeyId);
          return gate;
        },
        ["listedKey"],
      ],
    ]) {
      test(`lets the votes of ${standing.join(", ")} stand when ${change}`, async (t) => {
        const scene = upgrade(t, name);
        const gate = await start(scene);
        const allowed = [];
        for (const vote of Object.keys(scene.approvals))
          if ((await scene.check(gate, vote)).allowed) allowed.push(vote);
        assert.deepEqual(allowed, standing);
      });
    }
  });
}

test("an administrator from an earlier list can freeze before the first start, and a demoted one cannot", async (t) => {
  const { path, db } = copyOfFormat2(t, "two-configs");
  db.close();
  const { run } = workspace(t, {
    "key.pem": format2Options().signingKey,
    "governed-tools.json": {
      database: path,
      signingKeyFile: "key.pem",
      users: MERGED.map(({ apiKey, ...user }) => ({
        ...user,
        apiKeySha256: sha256(apiKey),
      })),
    },
  });
  const freeze = (key) => run(["freeze", "--reason", "upgrade"], withKey(key));
  exits(1, await freeze("key-demoted"));
  exits(0, await freeze("key-admin"));
});
