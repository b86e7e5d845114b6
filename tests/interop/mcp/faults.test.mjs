// What a careless host or server does to the gateway, without an SDK on either side.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { KEYS, USERS, withKey } from "../../support/command.mjs";
import { eventsWithValues } from "../../support/gate.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import {
  mapped,
  ODD_TOOLS,
  odd,
  oddCommand,
  POLICY,
  responseIn,
  serveGateway,
} from "./gateway-harness.mjs";
import {
  CLI,
  configured,
  connect,
  isRunning,
  listenOn,
  noted,
  runCommand,
  until,
} from "./harness.mjs";

const it = (name, body, options) =>
  test(name, { timeout: 120_000, ...options }, body);
const MIB = 2 ** 20;
const request = (id, method, params) =>
  `{"jsonrpc":"2.0","id":${id},"method":"${method}","params":${params}}`;
const call = (id, name, input) =>
  request(
    id,
    "tools/call",
    `{"name":"${name}","arguments":${typeof input === "string" ? input : JSON.stringify(input)}}`,
  );
const oddFolder = (t) =>
  configured(t, {
    policy: POLICY,
    users: USERS,
    mcp: { agent: "bot", tools: ODD_TOOLS },
  });

/** Sends the lines and ends the input. Gives the answers as they were written, and by id. */
async function converse(t, lines) {
  const folder = oddFolder(t);
  const input = `${lines.join("\n")}\n`;
  const { stdout, status } = await runCommand(
    folder,
    ["mcp", "--", ...oddCommand()],
    { input },
  );
  assert.equal(status, 0);
  const answers = stdout
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line));
  const calls = async () => {
    const events = eventsWithValues(
      (await runCommand(folder, ["export", "--reveal"], withKey(KEYS.admin)))
        .stdout,
    );
    return events
      .filter(({ event_type }) => /check|result|enforcement/.test(event_type))
      .map(({ payload }) => payload);
  };
  return {
    stdout,
    calls,
    byId: Object.fromEntries(answers.map((answer) => [answer.id, answer])),
  };
}

it("every request gets an answer", async (t) => {
  const { byId, stdout } = await converse(t, [
    request(1, "tools/list", "null"),
    request(2, "ping", "[]"),
    request(3, "tools/call", "null"),
    request(4, "tools/list", '"text"'),
    request(5, "ping", "{NaN}"),
    '{"jsonrpc":"2.0","id":6}',
    `[${request(7, "ping", "{}")},${call(8, "unknown", {})}]`,
    call(9, "echo", { text: "x".repeat(10 * MIB) }),
    request("12345678901234567890", "ping", "{}"),
  ]);
  assert.deepEqual(
    [1, 2, 3, 4, 5, 6, 7, 8, 9].map((id) => byId[id].error?.code ?? "result"),
    [
      "result",
      "result",
      -32602,
      -32602,
      -32700,
      -32600,
      "result",
      "result",
      -32600,
    ],
  );
  assert.match(stdout, /"id":12345678901234567890,/);
});

it("numbers keep their digits both ways and on the record, and a repeated key is denied", async (t) => {
  const input = '{"channel": 1234567890123456789, "rate":1.10}';
  const { byId, stdout, calls } = await converse(t, [
    call(1, "echo", input),
    call(2, "echo", '{"to":{"a":1,"a":2}}'),
    request(
      3,
      "tools/call",
      '{"name":"crash","arguments":{"a":1},"name":"echo","arguments":{"a":2},"Arguments":{}}',
    ),
  ]);
  assert.ok(byId[1].result.content[0].text.includes(input));
  assert.match(stdout, /"structuredContent":\{"id":9007199254740993\}/);
  assert.match(
    byId[2].result.content[0].text,
    /^governance denied \(repeated_key\)/,
  );
  assert.ok(
    byId[3].result.content[0].text.endsWith(
      '"params":{"name":"echo","arguments":{"a":2}}}',
    ),
  );
  const found = async (key) =>
    (await calls()).flatMap((payload) => payload[key] ?? []);
  assert.deepEqual(
    [await found("inputAsSent"), await found("code")],
    [[input], ["repeated_key"]],
  );
  assert.deepEqual((await found("output"))[0].structuredContent, {
    id: "9007199254740993",
  });
});

it("a result that is too large or malformed fails its own call, with a record", async (t) => {
  const malformed = [
    '"result":null',
    '"result":"done"',
    '"result":{"content":"done"}',
    '"result":{"content":[],"_meta":7}',
    '"result":{"resultType":"task"}',
    '"result":{"ratio":NaN}',
    '"result":{"content":[',
    '"error":"no"',
    '"outcome":1',
  ].map((rest, index) =>
    call(10 + index, "verbatim", { line: `{"jsonrpc":"2.0","id":ID,${rest}}` }),
  );
  const { byId, calls } = await converse(t, [
    call(1, "large", { bytes: 11 * MIB }),
    ...malformed,
    call(2, "large", { bytes: 2 * MIB }),
  ]);
  assert.match(byId[1].result.content[0].text, /over the limit of 10 MiB/);
  assert.equal(byId[2].result.content[0].text.length, 2 * MIB);
  for (const index of malformed.keys())
    assert.match(
      byId[10 + index].result.content[0].text,
      /malformed|not valid JSON/,
    );
  assert.equal(
    (await calls()).filter(({ error }) => error).length,
    1 + malformed.length,
  );
});

it("a malformed notification leaves the call and the gateway running", async (t) => {
  const odd = '{"toString":1}';
  const line = [
    `{"method":"notifications/message","params":{"level":${odd}}}`,
    `{"method":"notifications/progress","params":{"progressToken":${odd}}}`,
    `{"method":${odd}}`,
    '{"id":ID,"result":{"content":[]}}',
  ].join("\n");
  assert.deepEqual(
    (await converse(t, [call(1, "verbatim", { line })])).byId[1].result,
    { content: [] },
  );
});

it("an answer with no id fails its own call, and no other", async (t) => {
  const answer = '{"jsonrpc":"2.0","id":ID,"result":{"content":[]}}';
  for (const stray of [
    '"result":{"content":[]}',
    '"id":null,"error":{"code":-32600,"message":"no"}',
  ]) {
    const { byId, calls } = await converse(t, [
      call(1, "verbatim", { line: `{"jsonrpc":"2.0",${stray}}` }),
      call(2, "verbatim", { line: answer, afterMs: 2_500 }),
    ]);
    assert.match(byId[1].result.content[0].text, /the answer has no id/);
    assert.deepEqual(byId[2].result, { content: [] });
    assert.equal((await calls()).filter(({ error }) => error).length, 1);
  }
});

it("a server's log, or its answer to a notification, fails no call", async (t) => {
  const first = [
    '{"error":"the cache is cold"}',
    '{"jsonrpc":"2.0","result":{}}',
    '{"jsonrpc":"2.0","id":null,"error":{"code":-32601,"message":"no such method"}}',
  ].join("\n");
  const line = '{"id":ID,"result":{"content":[]}}';
  const { byId } = await converse(t, [
    call(1, "verbatim", { first, line, afterMs: 2_500 }),
  ]);
  assert.deepEqual(byId[1].result, { content: [] });
});

it("a call is sent again only if the server has ended its session", async (t) => {
  const ran = [];
  let session = 0;
  const url = await listenOn(t, async (incoming, response) => {
    const { id, method, params } = JSON.parse((await text(incoming)) || "{}");
    const given = incoming.headers["mcp-session-id"];
    if (method === "initialize") session++;
    else if (id === undefined || given !== String(session))
      return response.writeHead(400).end();
    if (method === "tools/call") ran.push(params.name);
    if (Number(params?.name))
      return response
        .writeHead(Number(params.name))
        .end("failed after the work");
    const result = {
      protocolVersion: "2025-06-18",
      capabilities: {},
      content: [],
    };
    response
      .writeHead(200, { "mcp-session-id": session })
      .end(JSON.stringify({ id, result }));
  });
  const gateway = await serveGateway(t, {
    servers: { old: { url, tools: mapped(["400", "404", "fine"]) } },
  });
  const resultOf = async (name) =>
    (await responseIn(gateway.post("tools/call", { name }))).result;
  for (const status of ["400", "404"])
    assert.match(
      (await resultOf(status)).content[0].text,
      new RegExp(`status ${status}`),
    );
  session++;
  assert.equal((await resultOf("fine")).isError, undefined);
  assert.deepEqual(ran, ["400", "404", "fine"]);
});

it("a call that waits for approval does not run once its key is revoked", async (t) => {
  const servers = { odd: { ...odd(), tools: { echo: "held@1" } } };
  const gateway = await serveGateway(t, { servers, approvalWaitMs: 60_000 });
  const { users } = gateway.client(KEYS.admin);
  const { apiKey: key, keyId } = await users.issueKey("agent@example.com");
  const answer = responseIn(
    gateway.post("tools/call", { name: "echo" }, { key }),
  );
  const { id } = await until(
    async () => (await gateway.approvals.list()).approvals[0],
  );
  await users.revokeKey("agent@example.com", keyId);
  await gateway.approvals.decide(id, "approved");
  assert.match(
    (await answer).result.content[0].text,
    /no longer works; the server was not asked/,
  );
  assert.equal((await gateway.calls()).at(-1).outcome, "failed");
});

it("a call has its record though its user is removed while it runs", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  const answer = responseIn(
    gateway.post("tools/call", { name: "crash", arguments: { when: "go" } }),
  );
  await until(() => existsSync(gateway.space.path("waiting")));
  await gateway.client(KEYS.admin).users.remove("agent@example.com");
  gateway.space.write("go", "");
  await answer;
  assert.equal((await gateway.calls()).at(-1).outcome, "failed");
});

it("a tool's member that differs only in case from a pinned one is left out", async (t) => {
  const gateway = await serveGateway(t, {
    servers: { odd: { ...odd("odd-list"), tools: mapped(["twin"]) } },
  });
  assert.deepEqual(
    (await responseIn(gateway.post("tools/list"))).result.tools,
    [{ name: "twin", description: "Reads.", inputSchema: { type: "object" } }],
  );
});

it("a server's standard error goes into a JSON log as entries", async (t) => {
  const command = [
    process.execPath,
    "-e",
    `console.error('{"event":"decision"}\\nplain \\x1b[2J')`,
  ];
  const gateway = await serveGateway(
    t,
    { servers: { loud: { command, tools: ODD_TOOLS } } },
    { log: "json" },
  );
  await responseIn(gateway.post("tools/list"));
  const entries = (await gateway.stop()).stderr
    .trimEnd()
    .split("\n")
    .map(JSON.parse);
  assert.deepEqual(
    entries
      .flatMap(({ event, server, message }) =>
        event === "message" ? [] : [[event, server, message]],
      )
      .slice(0, 2),
    [
      ["server", "loud", '{"event":"decision"}'],
      ["server", "loud", "plain \x1b[2J"],
    ],
  );
});

it("an answer over HTTP that is too large or malformed fails its own call, with a record", async (t) => {
  const large = (id) =>
    JSON.stringify({ id, result: { text: "x".repeat(11 * MIB) } });
  const ANSWERS = {
    large: [200, "application/json", large, /over the limit/],
    largeEvent: [
      200,
      "text/event-stream",
      (id) => `data: ${large(id)}\n\n`,
      /over the limit/,
    ],
    page: [200, "text/html", () => "<html>", /malformed/],
    cut: [200, "text/event-stream", () => ": bye\n\n", /without an answer/],
    moved: [307, "text/plain", () => "", /status 307/],
  };
  const url = await listenOn(t, async (incoming, response) => {
    const { id, params } = JSON.parse(await text(incoming));
    const result = { supportedVersions: ["2026-07-28"], capabilities: {} };
    const [status, type, body] = ANSWERS[params.name] ?? [
      200,
      "application/json",
      () => JSON.stringify({ id, result }),
    ];
    response
      .writeHead(status, { "content-type": type, location: "/elsewhere" })
      .end(body(id));
  });
  const gateway = await serveGateway(t, {
    servers: { odd: { url, tools: mapped(Object.keys(ANSWERS)) } },
  });
  for (const [name, [, , , expected]] of Object.entries(ANSWERS))
    assert.match(
      (await responseIn(gateway.post("tools/call", { name }))).result.content[0]
        .text,
      expected,
    );
  assert.deepEqual(
    (await gateway.calls()).map(({ outcome }) => outcome),
    Array(5).fill("failed"),
  );
});

/** Serves the gateway before a server whose one tool, `odd`, answers with the stream that `events` makes. */
async function gatewayToStream(t, events) {
  const url = await listenOn(t, async (incoming, response) => {
    const { id, method } = JSON.parse(await text(incoming));
    const answer = (result) =>
      `data: ${JSON.stringify({ jsonrpc: "2.0", id, result })}\n\n`;
    const discovered = answer({
      supportedVersions: ["2026-07-28"],
      capabilities: {},
    });
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.end(method === "tools/call" ? events(answer) : discovered);
  });
  return serveGateway(t, { servers: { odd: { url, tools: mapped(["odd"]) } } });
}

it("a stream may start with a byte order mark, and its events of other types are skipped", async (t) => {
  const gateway = await gatewayToStream(t, (answer) => {
    const saying = (text) => answer({ content: [{ type: "text", text }] });
    return `\uFEFFevent: preview\n${saying("draft")}${saying("final")}`;
  });
  const { result } = await responseIn(
    gateway.post("tools/call", { name: "odd" }),
  );
  assert.equal(result.content[0].text, "final");
});

it("a question that the host cannot answer fails the call, naming the capability", async (t) => {
  const inputRequests = {
    ask: { method: "sampling/createMessage", params: {} },
  };
  const gateway = await gatewayToStream(t, (answer) =>
    answer({ resultType: "input_required", inputRequests }),
  );
  const { error } = await responseIn(
    gateway.post("tools/call", { name: "odd" }),
  );
  assert.deepEqual(
    [error.code, error.data],
    [-32021, { requiredCapabilities: { sampling: {} } }],
  );
});

it("a flood that the host does not read is dropped, on stdio and at /mcp", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  const recorded = (count) =>
    until(
      async () =>
        (await gateway.calls()).filter(({ outcome }) => outcome === "succeeded")
          .length === count,
    );
  const assertBounded = (output) => {
    assert.match(output.slice(-300), /flooded/);
    assert.match(output, /notifications\/message/);
    assert.ok(output.length < 15 * MIB, `${output.length} of 30 MB were kept`);
  };
  const _meta = { "io.modelcontextprotocol/logLevel": "info" };
  const unread = await gateway.post("tools/call", { name: "flood", _meta });
  await recorded(1);
  assertBounded(await unread.text());

  const env = {
    PATH: process.env.PATH,
    XDG_STATE_HOME: gateway.space.path("state"),
    ...withKey(KEYS.agent).env,
  };
  const child = spawn(process.execPath, [CLI, "mcp", "--url", gateway.url], {
    cwd: gateway.space.path("."),
    env,
  });
  t.after(() => child.kill());
  const [stderr, closed] = [text(child.stderr), once(child, "close")];
  child.stdin.write(`${call(1, "flood", {})}\n`);
  await recorded(2);
  child.stdin.end();
  assertBounded(await text(child.stdout));
  await closed;
  assert.equal((await stderr).match(/not valid JSON/g).length, 10);
});

it(
  "a server that a shell started, and that ignores both its input and SIGTERM, is ended",
  async (t) => {
    const folder = oddFolder(t);
    const shell = [
      "sh",
      "-c",
      '"$0" "$@"; echo never',
      ...oddCommand("stubborn"),
    ];
    const { status } = await runCommand(folder, ["mcp", "--", ...shell], {
      input: `${call(1, "echo", {})}\n`,
    });
    assert.deepEqual(
      [status, noted(folder, "pid").map(isRunning)],
      [0, [false]],
    );
  },
  { skip: process.platform === "win32" },
);

it("init drafts from odd schemas and a cursor that repeats, and warns", async (t) => {
  const folder = scratchFolder(t, tmpdir());
  const { status, stderr } = await runCommand(folder, [
    "init",
    "--",
    ...oddCommand("odd-list"),
  ]);
  assert.equal(status, 0);
  for (const warning of [
    /schema of "bare"/,
    /schema of "untyped"/,
    /schema of "loose"/,
    /has no name/,
    /does not end/,
  ])
    assert.match(stderr, warning);
  assert.match(
    readFileSync(join(folder, "governed-tools.yaml"), "utf8"),
    /"untyped": "untyped@1"/,
  );
  const { client } = await connect(t, folder, [
    "--",
    ...oddCommand("odd-list"),
  ]);
  assert.equal(
    (await client.listTools()).tools.length,
    Object.keys(ODD_TOOLS).length + 4,
  );
});

it("a second config with a policy of its own is refused the database unless it takes over", async (t) => {
  const folder = oddFolder(t);
  const config = JSON.parse(readFileSync(join(folder, "governed-tools.json")));
  const policy = { ...POLICY, agents: { second: { role: "clerk" } } };
  writeFileSync(
    join(folder, "own.json"),
    JSON.stringify({
      ...config,
      policy,
      mcp: { ...config.mcp, agent: "second" },
    }),
  );
  writeFileSync(join(folder, "same.json"), JSON.stringify(config));
  const run = (file, ...flags) =>
    runCommand(folder, ["mcp", "-c", file, ...flags, "--", ...oddCommand()], {
      input: `${call(1, "echo", {})}\n`,
    });

  const first = await connect(t, folder, ["--", ...oddCommand()]);
  const refused = await run("own.json");
  assert.equal(refused.status, 2);
  assert.match(
    refused.stderr,
    /set up by the config .*governed-tools.json.*--take-over/,
  );
  assert.match((await run("same.json")).stdout, /structuredContent/);
  assert.match(await first.say("echo"), /tools\/call/);
  process.kill(first.pid, "SIGKILL");
  await first.exited;
  assert.equal((await run("own.json")).status, 2);
  assert.match(
    (await run("own.json", "--take-over")).stdout,
    /structuredContent/,
  );
});

it("mistakes under mcp.servers are named", async (t) => {
  const tools = mapped(["a"]);
  const cases = [
    [
      {
        a: { command: ["a"], tools },
        b: { url: "https://example.com", tools },
      },
      /servers.b.tools.a: is offered by another/,
    ],
    [
      { a: { command: ["a"], env: ["GOVERNED_TOOLS_API_KEY"], tools } },
      /servers.a.env: must not pass on/,
    ],
    [
      { a: { url: "https://me:hunter2@example.com", tools } },
      /servers.a.url: must be an http or https URL with no user/,
    ],
    [
      { a: { command: ["a"], tools: { a: "absent@1" } } },
      /servers.a.tools.a: "absent@1" is not declared/,
    ],
  ];
  const files = cases.map(([servers], index) => [
    `${index}.json`,
    JSON.stringify({
      policy: POLICY,
      users: USERS,
      mcp: { agent: "bot", servers },
    }),
  ]);
  const folder = scratchFolder(t, tmpdir(), Object.fromEntries(files));
  const { stdout } = await runCommand(folder, [
    "policy",
    "check",
    ...files.map(([name]) => name),
  ]);
  for (const [, expected] of cases) assert.match(stdout, expected);
  assert.ok(!stdout.includes("hunter2"));
});
