// What a gate makes of the symbolic links that a check carries. No disk is read here.
import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { createGate, replayPolicy } from "governed-tools";
import { ON_CHAIN, revealedEventsOf } from "../support/gate.mjs";

const policyOf = ({ prefix, rules = [], keep }) => ({
  skills: { "read@1": keep ? { keep } : {} },
  roles: {
    reader: {
      grants: ["read@1"],
      limits: {
        skills: prefix
          ? { "read@1": { pathScope: { field: "path", prefix } } }
          : {},
      },
    },
  },
  agents: { bot: { role: "reader" } },
  rules,
});

async function reader(settings, options) {
  const users = [{ email: "app@example.test", apiKey: "key-app" }];
  const gate = createGate({ policy: policyOf(settings), users, ...options });
  const client = gate.client({ as: users[0].email });
  const { session } = await client.proxy.openSession({ label: "links" });
  const post = (path, links) =>
    gate.fetch(`http://gate.test/api/proxy/sessions/${session.id}/check`, {
      method: "POST",
      headers: {
        authorization: "Bearer key-app",
        "content-type": "application/json",
      },
      body: JSON.stringify({
        agentName: "bot",
        skillRef: "read@1",
        input: { path },
        links,
      }),
    });
  const check = async (path, links) => (await post(path, links)).json();
  const isAllowed = async (path, links) => (await check(path, links)).allowed;
  return { gate, post, check, isAllowed };
}

const denyUnless = (unless) => ({
  rules: [{ id: "stay", unless, effect: "deny" }],
});
const CONFINED = {
  pathScope: (prefix) => ({ prefix }),
  "within()": (prefix) =>
    denyUnless(`path(args.path).within(${JSON.stringify(prefix)})`),
  "glob()": (prefix) =>
    denyUnless(`path(args.path).glob(${JSON.stringify(`${prefix}/**`)})`),
};

for (const [name, confinedTo] of Object.entries(CONFINED)) {
  describe(name, () => {
    test("a path must pass as it is written and where it leads", async () => {
      const { isAllowed } = await reader(confinedTo("/srv/app"));
      assert.equal(
        await isAllowed("/srv/app/lib/a", { "/srv/app/lib": "src/lib" }),
        true,
      );
      assert.equal(
        await isAllowed("/srv/app/vendor/a", {
          "/srv/app/vendor": "../outside",
        }),
        false,
      );
      assert.equal(
        await isAllowed("/srv/way-in/a", { "/srv/way-in": "/srv/app" }),
        false,
      );
      assert.equal(
        await isAllowed("/srv/app/vendor/../a", {
          "/srv/app/vendor": "/opt/lib",
        }),
        false,
      );
    });

    test("a loop, and a place that could not be read, are in no folder", async () => {
      const { isAllowed } = await reader(confinedTo("/srv/app"));
      assert.equal(
        await isAllowed("/srv/app/loop", { "/srv/app/loop": "loop" }),
        false,
      );
      assert.equal(
        await isAllowed("/srv/app/locked/a", { "/srv/app/locked": null }),
        false,
      );
      assert.equal(
        await isAllowed("/srv/app/a", { "/root/elsewhere": null }),
        true,
      );
    });

    test("a prefix that is itself under a link keeps working", async () => {
      const { isAllowed } = await reader(confinedTo("/tmp/app"));
      const tmp = { "/tmp": "private/tmp" };
      assert.equal(await isAllowed("/tmp/app/a", tmp), true);
      assert.equal(
        await isAllowed("/tmp/app/out/a", {
          ...tmp,
          "/private/tmp/app/out": "..",
        }),
        false,
      );
    });

    test("a junction on Windows is followed whatever the case of the path", async () => {
      const { isAllowed } = await reader(confinedTo("C:/Work/App"));
      const work = { "C:\\work": "D:\\Work" };
      assert.equal(await isAllowed("c:\\WORK\\app\\a", work), true);
      assert.equal(
        await isAllowed("c:\\WORK\\app\\Out\\a", {
          ...work,
          "D:\\work\\app\\out": "E:\\",
        }),
        false,
      );
    });
  });
}

test("a name that a rule excludes is not reached through a link, and the reason says so", async () => {
  const { check } = await reader(
    denyUnless('!path(args.path).glob("**/.env")'),
  );
  const { code, reason } = await check("/srv/app/notes.txt", {
    "/srv/app/notes.txt": ".env",
  });
  assert.equal(code, "rule_denied");
  assert.match(reason, /symbolic link/);
  assert.equal(
    (await check("/srv/app/.env", { "/srv/app/.env": "harmless" })).code,
    "rule_denied",
  );
});

test("the event keeps the links, and a replay decides by them", async () => {
  const { gate, isAllowed } = await reader({});
  const links = { "/srv/app/vendor": "../outside" };
  assert.equal(await isAllowed("/srv/app/vendor/a", links), true);
  assert.equal(await isAllowed("/srv/app/a"), true);
  assert.deepEqual(
    revealedEventsOf(gate, "proxy.check.allowed").map(
      ({ payload }) => payload.links,
    ),
    [links, undefined],
  );
  const report = await replayPolicy(
    policyOf({ prefix: "/srv/app" }),
    gate.exportBundle({ reveal: "all" }),
  );
  assert.partialDeepStrictEqual(report, { calls: 2, wouldDeny: 1 });
});

test("links stay off the chain wherever the arguments do", async () => {
  const withoutInput = ({ input: _, ...rest }) => rest;
  for (const [settings, options] of [
    [{ keep: { input: "private" } }],
    [{ keep: { input: "hash" } }],
    [{}, { redact: withoutInput }],
    [denyUnless("args.path == ''")],
  ]) {
    const { gate, check } = await reader(settings, {
      keep: ON_CHAIN,
      ...options,
    });
    await check("/home/a", { "/home/a": "/payroll" });
    assert.doesNotMatch(gate.exportBundle(), /payroll/);
  }
});

test("links of another form are refused by name", async () => {
  const { post } = await reader({});
  for (const links of [{ vendor: "/a" }, { "/a": 1 }, ["/a"]]) {
    const answer = await post("/a", links);
    assert.equal(answer.status, 400);
    assert.match(await answer.text(), /links.*absolute path/);
  }
});
