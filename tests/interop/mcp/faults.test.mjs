// What a careless host or server does to the gateway, without an SDK on either side.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { test } from "node:test";
import { KEYS, USERS, withKey } from "../../support/command.mjs";
import { scratchFolder } from "../../support/programs.mjs";
import { mapped, ODD_TOOLS, odd, oddCommand, POLICY, responseIn, serveGateway } from "./gateway-harness.mjs";
import { CLI, configured, connect, isRunning, listenOn, noted, runCommand, until } from "./harness.mjs";

const it = (name, body, options) => test(name, { timeout: 120_000, ...options }, body);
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
  configured(t, { policy: POLICY, users: USERS, mcp: { agent: "bot", tools: ODD_TOOLS } });

/** Sends the lines and ends the input. Gives the answers as they were written, and by id. */
async function converse(t, lines) {
  const folder = oddFolder(t);
  const input = `${lines.join("\n")}\n`;
  const { stdout, status } = await runCommand(folder, ["mcp", "--", ...oddCommand()], { input });
  assert.equal(status, 0);
  const answers = stdout
    .trim()
    .split("\n")
    .flatMap((line) => JSON.parse(line));
  const calls = async () => {
    const { events } = JSON.parse((await runCommand(folder, ["export"], withKey(KEYS.admin))).stdout);
    return events
      .filter(({ event_type }) => /check|result|enforcement/.test(event_type))
      .map(({ payload }) => payload);
  };
  return { stdout, calls, byId: Object.fromEntries(answers.map((answer) => [answer.id, answer])) };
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
    ["result", "result", -32602, -32602, -32700, -32600, "result", "result", -32600],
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
  assert.match(byId[2].result.content[0].text, /^governance denied \(repeated_key\)/);
  assert.ok(byId[3].result.content[0].text.endsWith('"params":{"name":"echo","arguments":{"a":2}}}'));
  const found = async (key) => (await calls()).flatMap((payload) => payload[key] ?? []);
  assert.deepEqual([await found("inputAsSent"), await found("code")], [[input], ["repeated_key"]]);
  assert.deepEqual((await found("output"))[0].structuredContent, { id: "9007199254740993" });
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
  ].map((rest, index) => call(10 + index, "verbatim", { line: `{"jsonrpc":"2.0","id":ID,${rest}}` }));
  const { byId, calls } = await converse(t, [
    call(1, "large", { bytes: 11 * MIB }),
    ...malformed,
    call(2, "large", { bytes: 2 * MIB }),
  ]);
  assert.match(byId[1].result.content[0].text, /over the limit of 10 MiB/);
  assert.equal(byId[2].result.content[0].text.length, 2 * MIB);
  for (const index of malformed.keys())
    assert.match(byId[10 + index].result.content[0].text, /malformed|not valid JSON/);
  assert.equal((await calls()).filter(({ error }) => error).length, 1 + malformed.length);
});

it("a malformed notification leaves the call and the gateway running", async (t) => {
  const odd = '{"toString":1}';
  const line = [
    `{"method":"notifications/message","params":{"level":${odd}}}`,
    `{"method":"notifications/progress","params":{"progressToken":${odd}}}`,
    `{"method":${odd}}`,
    '{"id":ID,"result":{"content":[]}}',
  ].join("\n");
  assert.deepEqual((await converse(t, [call(1, "verbatim", { line })])).byId[1].result, { content: [] });
});

it("an answer over HTTP that is too large or malformed fails its own call, with a record", async (t) => {
  const large = (id) => JSON.stringify({ id, result: { text: "x".repeat(11 * MIB) } });
  const ANSWERS = {
    large: [200, "application/json", large, /over the limit/],
    largeEvent: [200, "text/event-stream", (id) => `data: ${large(id)}\n\n`, /over the limit/],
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
    response.writeHead(status, { "content-type": type, location: "/elsewhere" }).end(body(id));
  });
  const gateway = await serveGateway(t, { servers: { odd: { url, tools: mapped(Object.keys(ANSWERS)) } } });
  for (const [name, [, , , expected]] of Object.entries(ANSWERS))
    assert.match((await responseIn(gateway.post("tools/call", { name }))).result.content[0].text, expected);
  assert.deepEqual(
    (await gateway.calls()).map(({ outcome }) => outcome),
    Array(5).fill("failed"),
  );
});

it("a flood that the host does not read is dropped, on stdio and at /mcp", async (t) => {
  const gateway = await serveGateway(t, { servers: { odd: odd() } });
  const recorded = (count) =>
    until(
      async () => (await gateway.calls()).filter(({ outcome }) => outcome === "succeeded").length === count,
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

  const env = { PATH: process.env.PATH, ...withKey(KEYS.agent).env };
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
    const shell = ["sh", "-c", '"$0" "$@"; echo never', ...oddCommand("stubborn")];
    const { status } = await runCommand(folder, ["mcp", "--", ...shell], {
      input: `${call(1, "echo", {})}\n`,
    });
    assert.deepEqual([status, noted(folder, "pid").map(isRunning)], [0, [false]]);
  },
  { skip: process.platform === "win32" },
);

it("init drafts from odd schemas and a cursor that repeats, and warns", async (t) => {
  const folder = scratchFolder(t, tmpdir());
  const { status, stderr } = await runCommand(folder, ["init", "--", ...oddCommand("odd-list")]);
  assert.equal(status, 0);
  for (const warning of [
    /schema of "bare"/,
    /schema of "untyped"/,
    /schema of "loose"/,
    /has no name/,
    /does not end/,
  ])
    assert.match(stderr, warning);
  assert.match(readFileSync(join(folder, "governed-tools.yaml"), "utf8"), /"untyped": "untyped@1"/);
  const { client } = await connect(t, folder, ["--", ...oddCommand("odd-list")]);
  assert.equal((await client.listTools()).tools.length, Object.keys(ODD_TOOLS).length + 3);
});

it("a second config with a policy of its own is refused the database while the first runs", async (t) => {
  const folder = oddFolder(t);
  const config = JSON.parse(readFileSync(join(folder, "governed-tools.json")));
  const policy = { ...POLICY, agents: { second: { role: "clerk" } } };
  writeFileSync(
    join(folder, "own.json"),
    JSON.stringify({ ...config, policy, mcp: { ...config.mcp, agent: "second" } }),
  );
  writeFileSync(join(folder, "same.json"), JSON.stringify(config));
  const run = (file) =>
    runCommand(folder, ["mcp", "-c", file, "--", ...oddCommand()], { input: `${call(1, "echo", {})}\n` });

  const first = await connect(t, folder, ["--", ...oddCommand()]);
  const refused = await run("own.json");
  assert.equal(refused.status, 2);
  assert.match(refused.stderr, /in use with the policy of .*governed-tools.json.*mcp.servers/);
  assert.match((await run("same.json")).stdout, /structuredContent/);
  assert.match(await first.say("echo"), /tools\/call/);
  process.kill(first.pid, "SIGKILL");
  await first.exited;
  assert.match((await run("own.json")).stdout, /structuredContent/);
});

it("mistakes under mcp.servers are named", async (t) => {
  const tools = mapped(["a"]);
  const cases = [
    [
      { a: { command: ["a"], tools }, b: { url: "https://example.com", tools } },
      /servers.b.tools.a: is offered by another/,
    ],
    [{ a: { command: ["a"], env: ["GOVERNED_TOOLS_API_KEY"], tools } }, /servers.a.env: must not pass on/],
    [
      { a: { url: "https://me:hunter2@example.com", tools } },
      /servers.a.url: must be an http or https URL with no user/,
    ],
    [{ a: { command: ["a"], tools: { a: "absent@1" } } }, /servers.a.tools.a: "absent@1" is not declared/],
  ];
  const files = cases.map(([servers], index) => [
    `${index}.json`,
    JSON.stringify({ policy: POLICY, users: USERS, mcp: { agent: "bot", servers } }),
  ]);
  const folder = scratchFolder(t, tmpdir(), Object.fromEntries(files));
  const { stdout } = await runCommand(folder, ["policy", "check", ...files.map(([name]) => name)]);
  for (const [, expected] of cases) assert.match(stdout, expected);
  assert.ok(!stdout.includes("hunter2"));
});
