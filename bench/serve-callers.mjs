// The load for serve.mjs and postgres.mjs: callers that each check and record calls, one after another, on a connection of their own.
// They write to sockets, because an HTTP client costs more than the bare server and would hide the difference.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect } from "node:net";
import { GRANTED, inputOf } from "./workload.mjs";

const input = inputOf(200);

/** Gives `post(path, value)`, which resolves to the parsed answer. All of the text here is ASCII. */
async function connection({ hostname, port, host }, apiKey) {
  const socket = connect({ host: hostname, port, noDelay: true }).setEncoding(
    "latin1",
  );
  await once(socket, "connect");
  let [received, waiting] = ["", undefined];
  socket.on("close", () =>
    waiting?.reject(new Error("the server closed a connection")),
  );
  socket.on("data", (chunk) => {
    received += chunk;
    const start = received.indexOf("\r\n\r\n") + 4;
    if (
      start < 4 ||
      received.length <
        start + Number(/content-length: (\d+)/i.exec(received)[1])
    )
      return;
    if (received.startsWith("HTTP/1.1 20"))
      waiting.resolve(JSON.parse(received.slice(start)));
    else waiting.reject(new Error(received));
    received = "";
  });
  const headers = `host: ${host}\r\nauthorization: Bearer ${apiKey}\r\ncontent-type: application/json`;
  function post(path, value) {
    const body = JSON.stringify(value);
    socket.write(
      `POST ${path} HTTP/1.1\r\n${headers}\r\ncontent-length: ${body.length}\r\n\r\n${body}`,
    );
    waiting = Promise.withResolvers();
    return waiting.promise;
  }
  return { post, close: () => socket.destroy() };
}

async function openCaller(url, apiKey) {
  const { post, close } = await connection(new URL(url), apiKey);
  const { session } = await post("/api/proxy/sessions", { label: "bench" });
  const path = `/api/proxy/sessions/${session.id}`;
  async function call([agentName, skillRef]) {
    const { allowed, checkId } = await post(`${path}/check`, {
      agentName,
      skillRef,
      input,
    });
    assert.equal(allowed, true);
    assert.equal(
      (await post(`${path}/record`, { checkId, output: input })).ok,
      true,
    );
  }
  return { call, close };
}

/** Microseconds for each call, which is a check and its record. */
async function round({ urls, apiKey, callers, calls }) {
  const all = await Promise.all(
    Array.from({ length: callers }, (_, index) =>
      openCaller(urls[index % urls.length], apiKey),
    ),
  );
  const start = performance.now();
  let started = 0;
  await Promise.all(
    all.map(async ({ call }) => {
      while (started < calls) await call(GRANTED[started++ % GRANTED.length]);
    }),
  );
  const microseconds = ((performance.now() - start) * 1000) / calls;
  for (const { close } of all) close();
  return microseconds;
}

process.on("message", (order) =>
  round(order).then(
    (microseconds) => process.send({ microseconds }),
    (error) => process.send({ error: error.stack }),
  ),
);
