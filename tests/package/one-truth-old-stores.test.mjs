// What holds on a store of format 2 until its first start: it names no key, no approval rule and no owner.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate, sqliteStore } from "governed-tools";
import * as given from "../fixtures/format-2/options.mjs";
import { exits, sha256, withKey, workspace } from "../support/command.mjs";
import { copyOfFormat2, notesOf } from "../support/format-2.mjs";
import { refusedWith } from "../support/gate.mjs";
import { before } from "../support/hook.mjs";
import { clientWith } from "../support/shared-store.mjs";

const { signingKey } = given.options();
const hashed = ({ apiKey, ...user }) => ({
  ...user,
  apiKeySha256: sha256(apiKey),
});

function commandsOn(t, name) {
  const { path, db } = copyOfFormat2(t, name);
  db.close();
  const space = workspace(t, { "key.pem": signingKey });
  const config = {
    database: path,
    signingKeyFile: "key.pem",
    policy: given.policy(),
    payments: given.payments,
    users: given.users.map(hashed),
  };
  return {
    ...space,
    config,
    put: (file, changes) => space.write(file, { ...config, ...changes }),
  };
}

for (const name of ["whole", "rolled-over"]) {
  describe(`the database "${name}" of format 2`, () => {
    test("pays nothing and knows no config's key until a start gives them", async (t) => {
      const { db } = copyOfFormat2(t, name);
      const open = (options) =>
        createGate({
          store: sqliteStore(db),
          signingKey,
          now: () => given.endedAt,
          ...options,
        });
      const bare = open();
      const pay = (task) =>
        bare.paymentClient().submit(given.paymentOf(task, "1"));
      await bare.client().gate.unfreeze("it is over");
      assert.equal((await pay("before")).deny_code, "auth.agent_not_found");
      await assert.rejects(
        clientWith(bare, "key-admin").gate.me(),
        refusedWith(401),
      );
      await clientWith(bare, notesOf(name).keys.issued).gate.me();

      open(given.options());
      assert.equal((await pay("after")).decision, "allow");
      await clientWith(bare, notesOf(name).keys.issued).gate.me();
      await clientWith(bare, "key-runner").proxy.getSession(
        notesOf(name).sessionId,
      );
    });

    test("takes a visiting command's keys only for the users and rights that its chain lists", async (t) => {
      const { put, run, config } = commandsOn(t, name);
      const stranger = {
        email: "stranger@example.test",
        admin: true,
        apiKey: "key-stranger",
      };
      const users = config.users.map(({ agents: _agents, ...user }) => ({
        ...user,
        admin: true,
      }));
      put("governed-tools.json", { users: [...users, hashed(stranger)] });
      const unfreeze = (key) =>
        run(["unfreeze", "--reason", "it is over"], withKey(key));
      exits(1, await unfreeze("key-stranger"));
      exits(1, await unfreeze("key-first"));
      exits(0, await unfreeze("key-admin"));
    });

    test("goes to the first config that gives it anything, and no other adds the rest unasked", async (t) => {
      const { put, run, serve } = commandsOn(t, name);
      put("gateway.json", { users: undefined });
      exits(0, await run(["mcp", "-c", "gateway.json"]));
      put("other.json", { policy: {} });
      assert.match(
        exits(2, await run(["mcp", "-c", "other.json"])).stderr,
        /gateway.json.*--take-over/,
      );
      put("governed-tools.json");
      await assert.rejects(serve(), /gateway.json.*its users.*--take-over/);
      const server = await serve(["--take-over"]);
      assert.equal((await server.client("key-admin").gate.me()).admin, true);
    });

    test("takes its payments from the config that owns it, and from no other", async (t) => {
      const { put, run, serve } = commandsOn(t, name);
      put("own.json", { payments: undefined });
      await serve(["-c", "own.json"]);
      put("other.json", { paymentApproval: { forbidRequester: false } });
      assert.match(
        exits(2, await run(["mcp", "-c", "other.json"])).stderr,
        /own.json.*its payments.*--take-over/,
      );
      put("own.json");
      exits(0, await run(["mcp", "-c", "own.json"]));
    });

    test("waits for the config with its users, though one that only agrees starts first", async (t) => {
      const { put, run, serve } = commandsOn(t, name);
      const hook = { agent: "bot", tools: { Read: "read@1" } };
      put("guest.json", { users: undefined, hook });
      const event = JSON.stringify(before("Read", {}));
      const check = () => run(["hook", "-c", "guest.json"], { input: event });
      assert.match(exits(2, await check()).stderr, /frozen/);
      put("governed-tools.json");
      const server = await serve();
      assert.equal((await server.client("key-admin").gate.me()).admin, true);
      assert.match(exits(2, await check()).stderr, /frozen/);
    });
  });
}
