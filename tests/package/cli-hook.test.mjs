// `governed-tools hook` and `governHooks`, driven as the host drives them. tests/interop/hook has the real host.
import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { DatabaseSync } from "node:sqlite";
import { describe, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import { createClient, createGate } from "governed-tools";
import {
  CLI,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  withKey,
  workspace,
} from "../support/command.mjs";
import { before, failed, succeeded } from "../support/hook.mjs";
import { newSecret, receiver } from "../support/receiver.mjs";
import { serveFetch } from "../support/serve-fetch.mjs";

const HOOK = {
  agent: "bot",
  tools: { Read: "read@1", Pay: "pay@1", Delete: "delete@1" },
};
const READ = before("Read", { file_path: "/a" });
const asText = (event) =>
  event.constructor === Object ? JSON.stringify(event) : event;

async function hooked(t, way, { hook, ...changes } = {}) {
  const space = gateWorkspace(t, { hook: { ...HOOK, ...hook }, ...changes });
  const target = way === "a URL" ? ["--url", (await space.serve()).url] : [];
  const send = (event, ...flags) =>
    space.run(["hook", ...target, ...flags], {
      input: asText(event),
      ...(target.length && withKey(KEYS.agent)),
    });
  const as = (key, ...args) => space.run([...args, ...target], withKey(key));
  const calls = async () =>
    JSON.parse(
      exits(0, await as(KEYS.admin, "calls", "--json")).stdout,
    ).calls.reverse();
  return { ...space, send, as, calls };
}

for (const way of ["a database", "a URL"]) {
  describe(`with ${way}`, () => {
    test("parallel calls share one session and its limit, and each record finds its own check", async (t) => {
      const clerk = {
        grants: ["read@1"],
        limits: { skills: { "read@1": { maxInvocationsPerRun: 3 } } },
      };
      const { send, calls } = await hooked(t, way, {
        policy: { ...POLICY, roles: { clerk } },
      });
      const asked = [0, 1, 2, 3].map((n) =>
        before("Read", { n }, `toolu_${n}`),
      );
      const answers = await Promise.all(asked.map((call) => send(call)));
      assert.deepEqual(
        answers.map(({ code }) => code).sort(),
        [0, 0, 0, 2],
        answers.map(({ stderr }) => stderr).join(),
      );
      // Any output that allowed the call would skip the host's own prompt.
      assert.deepEqual(
        answers.filter(({ code }) => code === 0),
        Array(3).fill({ code: 0, stdout: "", stderr: "" }),
      );

      const [first, second, third] = asked.filter(
        (_, n) => answers[n].code === 0,
      );
      const ends = [
        succeeded(third, { read: third.tool_input.n }),
        failed(first, "no such file"),
      ];
      for (const answer of await Promise.all(ends.map((end) => send(end))))
        exits(0, answer);
      exits(0, await send({ ...READ, session_id: "another" }));

      const listed = await calls();
      const of = ({ tool_input }) =>
        listed.find(({ input }) => input.n === tool_input.n);
      assert.deepEqual(
        [of(first).error, of(second).outcome, of(third).output],
        [
          { message: "no such file" },
          "unrecorded",
          { read: third.tool_input.n },
        ],
      );
      assert.deepEqual(
        listed.map(({ sessionId }) => sessionId === listed[0].sessionId),
        [true, true, true, true, false],
      );
    });

    test("a call waits for its approval, but never as long as the host's timeout", async (t) => {
      const { send, as } = await hooked(t, way, {
        hook: { approvalWaitMs: 600_000 },
      });
      exits(0, await send(READ));
      const waiting = send(before("Pay", { amount: 5 }), "--timeout", "660");
      let pending = [];
      while (pending.length === 0) {
        await setTimeout(100);
        pending = JSON.parse(
          exits(0, await as(KEYS.approver, "approvals", "list", "--json"))
            .stdout,
        ).approvals;
      }
      exits(0, await as(KEYS.approver, "approvals", "approve", pending[0].id));
      exits(0, await waiting);
      const { stderr } = exits(
        2,
        await send(before("Pay", { amount: 6 }), "--timeout", "3"),
      );
      assert.match(stderr, /approval_required|timeout is near/);
    });
  });
}

test("a denial, an unmapped tool and a repeated key are blocked, explained and on the chain", async (t) => {
  const { send, calls } = await hooked(t, "a database");
  const repeated = JSON.stringify(READ).replace(
    '"/a"',
    '"/secret","file_path":"/a"',
  );
  const cases = {
    skill_not_granted: before("Delete", {}),
    unmapped_tool: before("constructor", {}),
    repeated_key: repeated,
    approval_required: before("Pay", {}),
  };
  for (const [code, event] of Object.entries(cases))
    assert.match(
      exits(2, await send(event)).stderr,
      new RegExp(`^governance denied \\(${code}\\): .*\n$`),
    );
  assert.deepEqual(
    (await calls()).map(({ code }) => code),
    Object.keys(cases),
  );
});

test("with a database the hook acts as the key's user, and needs no secret of a payment or a notification", async (t) => {
  const { run } = gateWorkspace(t, {
    hook: HOOK,
    keeperhub: { webhookUrl: "https://example.com/webhook" },
    notify: [{ urlEnv: "ALERT_URL", secretEnv: "ALERT_SECRET" }],
  });
  const send = (event, key) =>
    run(["hook"], { input: asText(event), ...withKey(key) });
  assert.match(exits(2, await send(READ, "mk_unknown")).stderr, /401/);
  for (const event of [READ, succeeded(READ, "é")])
    exits(0, await send(event, KEYS.agent));
  const { calls } = JSON.parse(
    exits(0, await run(["calls", "--json"], withKey(KEYS.agent))).stdout,
  );
  assert.deepEqual(
    calls.map(({ output }) => output),
    ["é"],
  );
});

test("a serve on the same database tells of the hook's request for approval", async (t) => {
  const inbox = await receiver(t);
  const { run, serve } = gateWorkspace(t, {
    hook: HOOK,
    notify: [{ urlEnv: "URL", secretEnv: "SECRET" }],
  });
  await serve([], { env: { URL: inbox.url, SECRET: newSecret() } });
  const { stderr } = exits(
    2,
    await run(["hook"], { input: asText(before("Pay", {})) }),
  );
  assert.ok(stderr.includes((await inbox.received(1))[0].data.approvalId));
});

test("the hook does not replace the policy of a gateway on its database", async (t) => {
  const mcp = {
    agent: "bot",
    servers: {
      idle: {
        command: [process.execPath, "-e", "0"],
        tools: { read: "read@1" },
      },
    },
  };
  const { run, serve, write, config } = gateWorkspace(t, { mcp, hook: HOOK });
  await serve();
  write("other.json", {
    ...config,
    policy: { ...POLICY, agents: { coder: { role: "clerk" } } },
  });
  const send = (...flags) => run(["hook", ...flags], { input: asText(READ) });
  assert.match(
    exits(2, await send("--config", "other.json")).stderr,
    /set up by the config .*--take-over/,
  );
  exits(0, await send());
});

test("the hook reads no old event, and other commands still find one that is missing", async (t) => {
  const { send, path, as } = await hooked(t, "a database");
  exits(0, await send(READ));
  const db = new DatabaseSync(path("gate.db"));
  db.exec("DELETE FROM governed_events WHERE seq = 2");
  db.close();
  exits(0, await send(READ));
  assert.match(
    exits(1, await as(KEYS.admin, "calls")).stderr,
    /event seq 2 is missing/,
  );
});

test("a chain that was cut short blocks the call", async (t) => {
  const { send, path } = await hooked(t, "a database");
  exits(0, await send(READ));
  const db = new DatabaseSync(path("gate.db"));
  db.exec(
    "DELETE FROM governed_events WHERE seq = (SELECT max(seq) FROM governed_events)",
  );
  db.close();
  assert.match(exits(2, await send(READ)).stderr, /is missing/);
});

test("the hook waits for another process that is making the database", async (t) => {
  const { send, path } = await hooked(t, "a database");
  const other = new DatabaseSync(path("gate.db"));
  other.exec("BEGIN IMMEDIATE");
  const answer = send(READ);
  await Promise.race([answer, setTimeout(2_000)]);
  other.close();
  exits(0, await answer);
});

test("with unmapped: pass, another tool is left to the host and no gate is opened", async (t) => {
  const { send, path } = await hooked(t, "a database", {
    hook: { unmapped: "pass" },
  });
  const call = before("Other", {});
  for (const event of [call, succeeded(call, {})])
    assert.deepEqual(await send(event), { code: 0, stdout: "", stderr: "" });
  assert.equal(existsSync(path("gate.db")), false);
  exits(2, await send(before("Delete", {})));
});

test("every failure blocks the call and names its cause", async (t) => {
  const { send, run, write, config } = await hooked(t, "a database");
  const broken = (name, changes) => {
    write(name, { ...config, ...changes });
    return ["--config", name];
  };
  write("damaged.db", "not a database ".repeat(100));
  const gateway = await serveFetch(
    t,
    () => new Response("<html>welcome</html>"),
  );
  const silent = await serveFetch(t, () => new Promise(() => {}));
  const remote = (url, ...flags) =>
    run(["hook", "--url", url, ...flags], {
      input: asText(READ),
      ...withKey(KEYS.agent),
    });
  const cases = [
    [() => send(""), /not JSON/],
    [() => send("[]"), /not an object/],
    [() => send(Buffer.from([0xff])), /not valid/],
    [() => send({ ...READ, tool_use_id: undefined }), /no tool_use_id/],
    [() => send({ ...READ, hook_event_name: "Stop" }), /hook_event_name/],
    [() => send({ ...READ, tool_input: "ls" }), /must be an object/],
    [() => send(before("Read", { text: "x".repeat(2 ** 20) })), /1 MiB/],
    [
      () => workspace(t).run(["hook"], { input: asText(READ) }),
      /give --config/,
    ],
    [() => send(READ, "--config", "absent.yaml"), /no such file/],
    [() => send(READ, "--timeout", "soon"), /--timeout/],
    [
      () => send(READ, ...broken("a.json", { hook: undefined })),
      /hook: is required/,
    ],
    [
      () =>
        send(
          READ,
          ...broken("b.json", { hook: { ...HOOK, unmapped: "allow" } }),
        ),
      /b.json:\d+:\d+: hook.unmapped/,
    ],
    [
      () => send(READ, ...broken("c.json", { database: "damaged.db" })),
      /cannot open the database/,
    ],
    [() => send(READ, "--url", gateway), /GOVERNED_TOOLS_API_KEY/],
    [() => remote(gateway), /could not check this call, so it is blocked/],
    [() => remote(silent, "--timeout", "1"), /timeout is near/],
  ];
  for (const [attempt, cause] of cases)
    assert.match(exits(2, await attempt()).stderr, cause);
});

test("a gate that has stopped, input that never ends and a signal block the call too", async (t) => {
  const space = gateWorkspace(t, { hook: HOOK });
  const server = await space.serve();
  await server.stop();
  const options = { input: asText(READ), ...withKey(KEYS.agent) };
  assert.match(
    exits(2, await space.run(["hook", "--url", server.url], options)).stderr,
    /ECONNREFUSED/,
  );

  const start = (...flags) =>
    spawn(process.execPath, [CLI, "hook", ...flags], {
      cwd: space.path("."),
      env: withKey(KEYS.agent).env,
    });
  assert.deepEqual(await once(start("--timeout", "1"), "exit"), [2, null]);
  const url = await serveFetch(
    t,
    () => new Promise(() => child.kill("SIGTERM")),
  );
  const child = start("--url", url);
  child.stdin.end(asText(READ));
  assert.deepEqual(await once(child, "exit"), [2, null]);
});

test("a record says what is true of an odd outcome, and one with no check is reported", async (t) => {
  const { send, calls, as } = await hooked(t, "a database");
  const [large, changed] = ["large", "changed"].map((id) =>
    before("Read", { file_path: "/a", limit: 1 }, id),
  );
  for (const call of [large, changed]) exits(0, await send(call));
  exits(
    0,
    await send(
      succeeded(
        { ...large, tool_input: { limit: 1, file_path: "/a" } },
        "x".repeat(2 ** 21),
      ),
    ),
  );
  exits(
    0,
    await send(
      succeeded({ ...changed, tool_input: { file_path: "/b" } }, "text"),
    ),
  );
  for (const event of [succeeded(READ, {}), succeeded(changed, "again")])
    assert.match(
      exits(2, await send(event)).stderr,
      /has not recorded this call.*no allowed check/,
    );
  const [first, second] = await calls();
  assert.deepEqual(
    [first.output.unrecorded, first.output.bytes],
    [true, 2 ** 21 + 2],
  );
  assert.deepEqual([second.output, second.inputDiffers], ["text", true]);
  const [, newest, oldest] = exits(
    0,
    await as(KEYS.admin, "calls"),
  ).stdout.split("\n");
  assert.match(newest, /succeeded +ran with other arguments/);
  assert.match(oldest, /succeeded +stand-in for output/);
});

test("a search with no path is checked in the host's current folder", async (t) => {
  const rules = [
    {
      id: "inside",
      skills: ["read"],
      unless: 'path(args.path).within("/app")',
      effect: "deny",
    },
  ];
  const hook = { tools: { Grep: "read@1", Glob: "read@1" } };
  const { send, calls } = await hooked(t, "a database", {
    hook,
    policy: { ...POLICY, rules },
  });
  const search = (tool, input, cwd) => ({ ...before(tool, input, tool), cwd });
  const inside = search("Grep", { pattern: "KEY" }, "/app/src");
  for (const event of [inside, succeeded(inside, "found")])
    exits(0, await send(event));
  assert.match(
    exits(2, await send(search("Glob", {}, "/gate"))).stderr,
    /rule_denied/,
  );
  assert.match(
    exits(2, await send(search("Grep", { path: "/gate" }, "/app"))).stderr,
    /rule_denied/,
  );
  assert.deepEqual(
    (await calls()).map(({ input, outcome }) => [input, outcome]),
    [
      [{ path: "/app/src", pattern: "KEY" }, "succeeded"],
      [{ path: "/gate" }, "denied"],
      [{ path: "/gate" }, "denied"],
    ],
  );
  assert.equal((await calls())[0].output, "found");
});

test("an edited policy holds from the next call, and policy check reads the section", async (t) => {
  const { send, write, config, run } = await hooked(t, "a database");
  exits(0, await send(READ));
  const rules = [{ id: "none", skills: ["read"], effect: "deny" }];
  write("governed-tools.json", {
    ...config,
    policy: { ...POLICY, rules },
    hook: { ...HOOK, tools: { Read: "read@1", Edit: "edit@1" } },
  });
  assert.match(exits(2, await send(READ)).stderr, /rule_denied/);
  assert.match(
    exits(1, await run(["policy", "check"])).stdout,
    /hook.tools.Edit: "edit@1" is not declared/,
  );
});

test("init writes a tested policy for a project, and the printed settings run it from any folder", async (t) => {
  const { run, path } = workspace(t);
  const [gate, folder] = ["the gate's $HOME", "my #app: $&"];
  mkdirSync(path(folder));
  const project = realpathSync(path(folder));
  assert.match(
    exits(2, await run(["init", `${folder}/gate`, "--coding-agent", folder]))
      .stderr,
    /outside/,
  );
  assert.match(
    exits(2, await run(["init", gate, "--coding-agent", "absent"])).stderr,
    /not a folder/,
  );
  exits(0, await run(["init", gate, "--coding-agent", folder]));
  const config = ["--config", `${gate}/governed-tools.yaml`];
  assert.match(
    exits(0, await run(["policy", "check", ...config])).stdout,
    /^Policy hash of .*: [0-9a-f]{64}\nNo problems found.\n$/,
  );
  const tested = exits(
    0,
    await run(["policy", "test", `${gate}/policy.test.yaml`, "--json"]),
  );
  assert.deepEqual(JSON.parse(tested.stdout).untestedRules, []);

  const { hooks } = JSON.parse(
    exits(0, await run(["hook", "--print-settings", ...config])).stdout,
  );
  assert.deepEqual(Object.keys(hooks), [
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
  ]);
  const [{ command, timeout, onFailure }] = hooks.PreToolUse[0].hooks;
  assert.deepEqual([timeout, onFailure], [360, "block"]);
  const status = (file_path, env = {}) =>
    spawnSync("/bin/sh", ["-c", command], {
      cwd: project,
      env,
      input: asText(before("Read", { file_path })),
    }).status;
  assert.deepEqual(
    [status(`${project}/a.js`), status(`${project}/.env`)],
    [0, 2],
  );
  assert.equal(
    status(`${project}/a.js`, { NODE_OPTIONS: "--no-such-option" }),
    2,
  );
});

describe("governHooks", async () => {
  const { governHooks } = await import("governed-tools/claude");
  const sender = (hooks) => (event) =>
    hooks[event.hook_event_name][0].hooks[0](event, event.tool_use_id, {
      signal: new AbortController().signal,
    });
  const reasonOf = ({
    hookSpecificOutput: { permissionDecision, permissionDecisionReason },
  }) => permissionDecision === "deny" && permissionDecisionReason;

  test("it checks under the given context, waits for a person and records", async () => {
    const rules = [
      {
        id: "mine",
        skills: ["read"],
        unless: "args.file_path == context.file",
        effect: "deny",
      },
    ];
    const gate = createGate({
      policy: { ...POLICY, rules },
      users: [{ email: "lead", approver: true }],
    });
    const onRequest = ({ approvalId }) =>
      gate.client({ as: "lead" }).approvals.decide(approvalId, "approved");
    const options = { context: { file: "/a" }, onRequest };
    const send = sender(
      governHooks(gate.client(), { ...HOOK, approvalWaitMs: 600_000 }, options),
    );
    for (const event of [
      READ,
      succeeded(READ, "text"),
      before("Pay", {}, "toolu_2"),
    ])
      assert.deepEqual(await send(event), {});
    assert.match(
      reasonOf(await send(before("Read", { file_path: "/b" }))),
      /rule_denied/,
    );
    assert.match(
      (await send(succeeded(READ, "again"))).systemMessage,
      /has not recorded/,
    );
    const { items } = await gate.client().gate.calls();
    assert.deepEqual(
      items.map(({ outcome }) => outcome),
      ["denied", "unrecorded", "asked", "succeeded"],
    );
  });

  test("a record waits for a gate that is out of reach, and tells of changed arguments", async (t) => {
    t.mock.method(console, "warn", () => {});
    const gate = createGate({
      policy: POLICY,
      users: [{ email: "agent", apiKey: "key" }],
    });
    let isDown = false;
    const fetch = (...args) =>
      isDown ? Promise.reject(new TypeError("no route")) : gate.fetch(...args);
    const client = createClient({
      baseUrl: "http://gate.invalid",
      apiKey: "key",
      fetch,
      retries: 0,
    });
    const send = sender(governHooks(client, HOOK));
    await send(READ);
    isDown = true;
    const changed = {
      ...succeeded(READ, "text"),
      tool_input: { file_path: "/b" },
    };
    assert.match((await send(changed)).systemMessage, /has not recorded/);
    isDown = false;
    await client.flush();
    const [call] = (await client.gate.calls()).items;
    assert.deepEqual(
      [call.outcome, call.output, call.inputDiffers],
      ["succeeded", "text", true],
    );
  });

  test("a grant whose answer comes after the hook's own timeout is given back", async (t) => {
    const gate = createGate({
      policy: POLICY,
      users: [{ email: "agent", apiKey: "key" }],
    });
    const granted = Promise.withResolvers();
    const released = Promise.withResolvers();
    const slow = Promise.withResolvers();
    async function fetch(url, init) {
      const answer = await gate.fetch(url, init);
      if (url.endsWith("/release")) released.resolve();
      if (!url.endsWith("/check")) return answer;
      granted.resolve();
      return slow.promise.then(() => answer);
    }
    const client = createClient({
      baseUrl: "http://gate.invalid",
      apiKey: "key",
      fetch,
      timeoutMs: 600_000,
    });
    t.mock.timers.enable({ apis: ["setTimeout"] });
    const hooks = governHooks(client, HOOK);
    const answer = sender(hooks)(READ);
    await granted.promise;
    t.mock.timers.tick(hooks.PreToolUse[0].timeout * 1000 - 1);
    t.mock.timers.reset();
    assert.match(reasonOf(await answer), /did not answer in time/);
    slow.resolve();
    await released.promise;
    const [call] = (await client.gate.calls()).items;
    assert.equal(call.outcome, "released");
  });

  test("a gate that fails or hangs is a denial, and a mistake in the options is refused at once", async (t) => {
    const through = (fetch) =>
      createClient({
        baseUrl: "http://gate.invalid",
        fetch,
        retries: 0,
        timeoutMs: 600_000,
      });
    const down = through(() => Promise.reject(new Error("no route")));
    assert.match(
      reasonOf(await sender(governHooks(down, HOOK))(READ)),
      /no route/,
    );
    assert.throws(
      () => governHooks(down, { ...HOOK, tools: { Read: "read" } }),
      {
        path: ["hook", "tools", "Read"],
      },
    );
    assert.throws(
      () => governHooks(down, HOOK, { approval: {} }),
      /unknown option approval/,
    );

    t.mock.timers.enable({ apis: ["setTimeout"] });
    const hooks = governHooks(
      through(() => new Promise(() => {})),
      HOOK,
    );
    const hanging = sender(hooks)(READ);
    t.mock.timers.tick(hooks.PreToolUse[0].timeout * 1000 - 1);
    assert.match(reasonOf(await hanging), /did not answer in time/);
  });
});
