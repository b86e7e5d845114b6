// Servers over HTTP: their credentials, redirects, broken streams, pages and ids.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { node } from "../../../scripts/tools.mjs";
import { KEYS } from "../../support/command.mjs";
import {
  HOSTS,
  mapped,
  POLICY,
  responseIn,
  serveGateway,
} from "./gateway-harness.mjs";
import { configured, connect, until } from "./harness.mjs";
import {
  STREAM,
  saying,
  serveScript,
  textOf,
  toolNamed,
} from "./scripted-server.mjs";

const it = (name, body) => test(name, { timeout: 120_000 }, body);
const tools = mapped(["work"]);
const work = (gateway, input) =>
  textOf(gateway.post("tools/call", { name: "work", arguments: input }));
const listed = async (gateway) =>
  (await responseIn(gateway.post("tools/list"))).result.tools.map(
    ({ name }) => name,
  );
const outcomes = async (gateway) =>
  (await gateway.calls()).map(({ outcome }) => outcome);
const redirect = (response, status, location) =>
  Boolean(response.writeHead(status, { location }).end());

it("each request has the headers of headersEnv and a User-Agent, and the URL its variables", async (t) => {
  const server = await serveScript(t);
  const url = `${server.url}/\${TEAM}`;
  const gateway = await serveGateway(
    t,
    {
      servers: {
        tickets: { url, headersEnv: { "X-API-Key": "TICKETS_KEY" }, tools },
      },
    },
    { env: { TICKETS_KEY: "hush\n", TEAM: "blue" } },
  );
  assert.equal(await work(gateway), "done");
  assert.ok(server.seen.some(({ verb }) => verb === "GET"));
  for (const { headers, path } of server.seen) {
    assert.deepEqual(
      [headers["x-api-key"], headers.authorization, path],
      ["hush", undefined, "/mcp/blue"],
    );
    assert.match(headers["user-agent"], /^governed-tools\/\d+\.\d+\.\d+/);
  }
});

for (const status of [301, 302, 307, 308]) {
  it(`a redirect from /mcp to /mcp/ with status ${status} is followed, with the token`, async (t) => {
    const server = await serveScript(t, ({ path }, response) =>
      path === "/mcp" ? redirect(response, status, "/mcp/") : undefined,
    );
    const servers = { slash: { url: server.url, tokenEnv: "TOKEN", tools } };
    const gateway = await serveGateway(
      t,
      { servers },
      { env: { TOKEN: "hush" } },
    );
    assert.deepEqual(
      [await listed(gateway), await work(gateway)],
      [["work"], "done"],
    );
    assert.equal(
      server.callsSeen().at(-1).headers.authorization,
      "Bearer hush",
    );
  });
}

it("a call follows no redirect to another origin, nor one that may come after its work", async (t) => {
  const other = await serveScript(t);
  const server = await serveScript(t, ({ params }, response) =>
    params?.arguments?.status
      ? redirect(response, params.arguments.status, params.arguments.to)
      : undefined,
  );
  const servers = {
    moving: { url: server.url, headersEnv: { "X-API-Key": "KEY" }, tools },
  };
  const gateway = await serveGateway(t, { servers }, { env: { KEY: "hush" } });
  const refused = await work(gateway, {
    status: 307,
    to: `${other.url}?secret=1`,
  });
  assert.ok(
    refused.includes(
      `a redirect to ${new URL(other.url).origin}; if that is right`,
    ),
    refused,
  );
  for (const status of [302, 303])
    assert.match(
      await work(gateway, { status, to: "/receipt" }),
      new RegExp(`status ${status}`),
    );
  assert.deepEqual([other.seen, server.callsSeen().length], [[], 3]);
});

/** A server that cuts a call's stream after `first`, and gives the events after the id that it is sent. */
async function cuttingServer(t, first, { failures = [] } = {}) {
  let answer;
  return serveScript(t, ({ id, method, headers }, response) => {
    if (method === "tools/call") {
      answer = `id: 2\ndata: ${JSON.stringify({ jsonrpc: "2.0", id, result: saying("paid") })}\n\n`;
      response
        .writeHead(200, STREAM)
        .write(first(answer), () => response.destroy());
      return true;
    }
    if (headers["last-event-id"] === undefined) return undefined;
    const failure = failures.shift();
    if (failure === "reset") response.destroy();
    else if (failure || headers["last-event-id"] !== "1")
      response.writeHead(failure ?? 404).end();
    else response.writeHead(200, STREAM).end(answer);
    return true;
  });
}

const PRIMED = "retry: 1\nid: 1\ndata:\n\n";
const CUTS = {
  "after an event's id": (answer) => PRIMED + answer.slice(0, "id: 2\n".length),
  "inside its data": (answer) => PRIMED + answer.slice(0, 30),
  "before its empty line": (answer) => PRIMED + answer.slice(0, -1),
  "after an id with no data, in lines that end with CR": (answer) =>
    `retry: 1\rid: 1\r\r${answer.slice(0, 9)}`,
};

for (const [where, first] of Object.entries(CUTS)) {
  it(`a stream that is cut ${where} is resumed from the last whole event`, async (t) => {
    const server = await cuttingServer(t, first);
    const gateway = await serveGateway(t, {
      servers: { bank: { url: server.url, tools } },
    });
    assert.equal(await work(gateway), "paid");
    assert.deepEqual(
      [await outcomes(gateway), server.callsSeen().length],
      [["succeeded"], 1],
    );
  });
}

it("resuming outlasts a few failures, also on Node 20, and then says that the work may be done", async (t) => {
  const failures = ["reset", 503, 409];
  const { url } = await cuttingServer(t, () => PRIMED, { failures });
  const folder = configured(t, {
    policy: POLICY,
    mcp: { agent: "bot", servers: { bank: { url, tools } } },
  });
  const { say } = await connect(t, folder, ["--memory"], { command: node(20) });
  assert.equal(await say("work"), "paid");
  failures.push(...Array(5).fill(503));
  assert.match(
    await say("work"),
    /without an answer, and may have done the work/,
  );
});

const PAGES = {
  "an empty cursor leads on": { first: ["a", ""], "": ["b", "c"], c: ["c"] },
  "an empty cursor that brings the first page again ends the list": {
    first: ["a", "x"],
    x: ["b", "y"],
    y: ["c", ""],
    "": ["a", "x"],
  },
  "an empty cursor that is refused ends the list": {
    first: ["a", "x"],
    x: ["b", "y"],
    y: ["c", ""],
  },
};

for (const [name, pages] of Object.entries(PAGES)) {
  it(name, async (t) => {
    const { url } = await serveScript(t, ({ id, method, params }, response) => {
      if (method !== "tools/list") return undefined;
      const [tool, nextCursor] = pages[params.cursor ?? "first"] ?? [];
      if (tool) return { tools: [toolNamed(tool)], nextCursor };
      return Boolean(
        response.end(
          JSON.stringify({
            id,
            error: { code: -32602, message: "no such cursor" },
          }),
        ),
      );
    });
    const gateway = await serveGateway(t, {
      servers: { long: { url, tools: mapped(["a", "b", "c"]) } },
    });
    assert.deepEqual(await listed(gateway), ["a", "b", "c"]);
  });
}

it("a cursor may repeat while it brings tools, and a host's own cursor is refused", async (t) => {
  const left = ["a", "b", "c"];
  const { url } = await serveScript(t, ({ method }) =>
    method === "tools/list"
      ? {
          tools: [toolNamed(left.shift())],
          nextCursor: left.length ? "more" : null,
        }
      : undefined,
  );
  const gateway = await serveGateway(t, {
    servers: { long: { url, tools: mapped(left) } },
  });
  assert.deepEqual(await listed(gateway), ["a", "b", "c"]);
  assert.equal(
    (await responseIn(gateway.post("tools/list", { cursor: "2" }))).error.code,
    -32602,
  );
});

it("an id may come back as a string, and only initialize gives the session's", async (t) => {
  const server = await serveScript(t, ({ id, method }, response) => {
    response.setHeader("mcp-session-id", `of-${method}`);
    const error = { code: -32601, message: "no such method" };
    if (method === "server/discover")
      return Boolean(response.end(JSON.stringify({ id, error })));
    if (method !== "tools/call") return undefined;
    return Boolean(
      response.end(JSON.stringify({ id: String(id), result: saying("done") })),
    );
  });
  const gateway = await serveGateway(t, {
    servers: { loose: { url: server.url, tools } },
  });
  assert.equal(await work(gateway), "done");
  assert.equal(
    server.callsSeen()[0].headers["mcp-session-id"],
    "of-initialize",
  );
});

it("a cancellation may spell its id otherwise, and an error about no request has no id", async (t) => {
  const server = await serveScript(
    t,
    ({ method }) => method === "tools/call" || undefined,
  );
  const gateway = await serveGateway(t, {
    servers: { slow: { url: server.url, tools } },
  });
  const { client } = await gateway.connect();
  const headers = {
    "content-type": "application/json",
    authorization: `Bearer ${KEYS.agent}`,
    "mcp-session-id": client.transport.sessionId,
  };
  const post = (body) =>
    fetch(`${gateway.url}/mcp`, { method: "POST", headers, body });
  assert.deepEqual(Object.keys(await (await post("{")).json()), [
    "jsonrpc",
    "error",
  ]);
  const call = post(
    '{"jsonrpc":"2.0","id":"é","method":"tools/call","params":{"name":"work"}}',
  );
  await until(() => server.callsSeen().length > 0);
  await post(
    '{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"\\u00e9"}}',
  );
  await (await call).text();
  assert.deepEqual(await outcomes(gateway), ["failed"]);
});

const LINK = {
  mode: "url",
  message: "Sign in",
  url: "https://example.com/sign-in",
};

it("a newer server's elicitation by URL reaches an older host, if that takes URLs", async (t) => {
  const inputRequests = {
    link: { method: "elicitation/create", params: LINK },
  };
  const script = ({ method, params }) => {
    if (method !== "tools/call") return undefined;
    const { action } = params.inputResponses?.link ?? {};
    return action
      ? saying(action)
      : { resultType: "input_required", inputRequests };
  };
  const { url } = await serveScript(t, script, { isModern: true });
  const gateway = await serveGateway(t, { servers: { shop: { url, tools } } });
  const [older] = Object.values(HOSTS);
  const { say } = await gateway.connect(() => {
    const client = new Client(
      { name: "host", version: "1" },
      { capabilities: { elicitation: { url: {} } } },
    );
    client.setRequestHandler(ElicitRequestSchema, ({ params }) => ({
      action: params.url === LINK.url ? "accept" : "decline",
    }));
    return { ...older(), client };
  });
  assert.equal(await say("work"), "accept");
  await assert.rejects(
    (await gateway.connect(older)).say("work"),
    /does not answer elicitation\/create with a URL/,
  );
});

it("an older server's error with a URL reaches a newer host as a question", async (t) => {
  const error = {
    code: -32042,
    message: "sign in",
    data: { elicitations: [{ ...LINK, elicitationId: "1" }] },
  };
  const server = await serveScript(t, ({ id, method }, response) =>
    method === "tools/call" && server.callsSeen().length === 1
      ? Boolean(response.end(JSON.stringify({ id, error })))
      : undefined,
  );
  const gateway = await serveGateway(t, {
    servers: { shop: { url: server.url, tools } },
  });
  const _meta = {
    "io.modelcontextprotocol/clientCapabilities": { elicitation: { url: {} } },
  };
  const round = (params) =>
    gateway.post("tools/call", { name: "work", _meta, ...params });
  const { inputRequests, requestState } = (await responseIn(round())).result;
  assert.deepEqual(inputRequests, {
    "link-1": { method: "elicitation/create", params: LINK },
  });
  const answer = (action) =>
    textOf(round({ requestState, inputResponses: { "link-1": { action } } }));
  assert.match(await answer("decline"), /did not open/);
  assert.equal(await answer("accept"), "done");
  assert.deepEqual(await outcomes(gateway), ["failed", "succeeded"]);
});
