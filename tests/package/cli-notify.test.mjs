import assert from "node:assert/strict";
import { test } from "node:test";
import { Webhook } from "standardwebhooks";
import { checksBy, exits, gateWorkspace, KEYS } from "../support/command.mjs";
import { newSecret, receiver } from "../support/receiver.mjs";

test("serve notifies the URL in the environment, after a restart too, and takes up a reload", async (t) => {
  let isUp = false;
  const [hook, slack] = [
    await receiver(t, () => (isUp ? 204 : 503)),
    await receiver(t),
  ];
  const env = {
    HOOK_URL: hook.url,
    HOOK_SECRET: newSecret(),
    SLACK_URL: slack.url,
  };
  const notify = [{ urlEnv: "HOOK_URL", secretEnv: "HOOK_SECRET" }];
  const space = gateWorkspace(t, {
    notify,
    publicUrl: "https://gate.example.test",
  });
  const first = await space.serve([], { env });
  const { approvalId } = await (await checksBy(first.client(KEYS.agent)))(
    "pay@1",
  );
  await hook.received(1);
  const { stderr } = exits(0, await first.stop());
  assert.doesNotMatch(stderr, /secret-path|whsec_/);

  const failures = hook.posts.length;
  isUp = true;
  const second = await space.serve([], { env });
  await hook.received(failures + 1);
  const { body, headers } = hook.posts.at(-1);
  const { data } = new Webhook(env.HOOK_SECRET).verify(body, headers);
  assert.equal(
    data.link,
    `https://gate.example.test/#/approvals/${approvalId}`,
  );
  assert.equal(headers["webhook-id"], hook.posts[0].headers["webhook-id"]);

  const reloadWith = (target) => {
    space.write("governed-tools.json", {
      ...space.config,
      notify: [...notify, target],
    });
    return second.reload();
  };
  assert.match(
    await reloadWith({ urlEnv: "UNSET" }),
    /notify\[1\]\.urlEnv: the variable UNSET is not set/,
  );
  assert.match(
    await reloadWith({
      urlEnv: "SLACK_URL",
      format: "slack",
      on: ["gate.frozen"],
    }),
    /Reloaded/,
  );
  await second.client(KEYS.admin).gate.freeze("incident");
  assert.equal((await slack.received(1))[0].text, "The gate is frozen");
});

test("a config names variables, and a mistake never shows their values", async (t) => {
  const space = gateWorkspace(t);
  const run = (target, args, env) => {
    space.write("governed-tools.json", { ...space.config, notify: [target] });
    return space.run(args, { env });
  };
  const named = { urlEnv: "HOOK_URL", secretEnv: "HOOK_SECRET" };
  exits(0, await run(named, ["policy", "check"]));
  for (const [target, env, expected] of [
    [
      { url: "https://example.test/hush" },
      {},
      /notify\[0\]\.url: a secret does not belong.* urlEnv/,
    ],
    [
      { urlEnv: "https://example.test/hush" },
      {},
      /notify\[0\]\.urlEnv: must be the name of/,
    ],
    [
      named,
      { HOOK_URL: "hush", HOOK_SECRET: newSecret() },
      /\.urlEnv: HOOK_URL must be an http/,
    ],
    [
      named,
      { HOOK_URL: "http://127.0.0.1", HOOK_SECRET: "hush" },
      /\.secretEnv: HOOK_SECRET must be whsec_/,
    ],
  ]) {
    const { stderr } = exits(
      2,
      await run(target, ["serve", "--port", "0"], env),
    );
    assert.match(stderr, expected);
    assert.doesNotMatch(stderr, /hush/);
  }
});
