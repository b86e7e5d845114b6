// For postgres.mjs: one process with a gate for each tenant, on one pool. Each gate has a port of its own.
import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { openGate, postgresStore } from "governed-tools";
import pg from "pg";
import { exchange } from "../pkg/internal.js";
import { policyOf } from "./workload.mjs";

const count = Number(process.argv[2]);
const pool = new pg.Pool({
  connectionString: process.env.GOVERNED_TOOLS_DATABASE_URL,
  max: count,
});
const [options] = await once(process, "message");

async function serveTenant(tenant) {
  const gate = await openGate({
    ...options,
    policy: policyOf(),
    store: postgresStore(pool, { tenant }),
  });
  const server = createServer(async (request, response) => {
    const { status, body } = await exchange(gate, {
      method: request.method,
      path: request.url,
      query: [],
      header: (name) => request.headers[name],
      read: () => buffer(request),
    });
    response
      .writeHead(status, { "content-length": Buffer.byteLength(body) })
      .end(body);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

process.send(
  await Promise.all(
    Array.from({ length: count }, (_, index) => serveTenant(`tenant-${index}`)),
  ),
);
