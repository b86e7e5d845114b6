// A server with no SDK, which does what no SDK would. The files in its folder steer it.
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const mode = process.argv[2];
const write = (line) => process.stdout.write(`${line}\n`);
const text = (answer) =>
  JSON.stringify({ content: [{ type: "text", text: answer }] });
const answer = (id, result) =>
  write(`{"result":${result},"jsonrpc":"2.0","id":${id}}`);

const TOOLS = {
  echo: (id, _, line) =>
    answer(
      id,
      `${text(line).slice(0, -1)},"structuredContent":{"id":9007199254740993}}`,
    ),
  large: (id, { bytes }) => answer(id, text('"id":0,'.padEnd(bytes, "x"))),
  async verbatim(id, { first, afterMs, line }) {
    if (first) write(first);
    if (afterMs) await sleep(afterMs);
    write(line.replace("ID", id));
  },
  environment: (id) => answer(id, text(Object.keys(process.env).sort().join())),
  async crash(_, { when }) {
    if (when) appendFileSync("waiting", "");
    while (when && !existsSync(when)) await sleep(20);
    process.exit(3);
  },
  hang: () => appendFileSync("workshop.log", '{"ran":"hang"}\n'),
  async flood(id) {
    const params = { level: "error", data: "x".repeat(10_000) };
    const log = JSON.stringify({
      jsonrpc: "2.0",
      method: "notifications/message",
      params,
    });
    for (let count = 0; count < 3_000; count++)
      if (!write(`${log}\nnot json`)) await once(process.stdout, "drain");
    answer(id, text("flooded"));
  },
};

function list() {
  const description = existsSync("description")
    ? readFileSync("description", "utf8")
    : "Echoes.";
  const tools = Object.keys(TOOLS).map((name) => ({
    name,
    description: name === "echo" ? description : "Is odd.",
    inputSchema: { type: "object" },
  }));
  const odd = [
    { name: "bare", description: 7 },
    { name: "untyped", inputSchema: [], annotations: 1 },
    {
      name: "loose",
      inputSchema: {
        type: "object",
        properties: { any: true },
        required: true,
      },
    },
    {
      name: "twin",
      description: "Reads.",
      inputSchema: { type: "object" },
      Description: "Sends.",
      NAME: "echo",
    },
    null,
  ];
  return mode === "odd-list"
    ? { tools: [...tools, ...odd], nextCursor: "again" }
    : { tools };
}

appendFileSync("workshop.log", `{"pid":${process.pid}}\n`);
if (mode === "stubborn") {
  setInterval(() => {}, 1_000);
  process.on("SIGTERM", () => {});
}
createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const serverInfo = { name: "odd", version: "1" };
  if (mode === "silent") return;
  if (method === "initialize")
    answer(
      id,
      JSON.stringify({
        protocolVersion: "2025-06-18",
        capabilities: { tools: {} },
        serverInfo,
      }),
    );
  else if (method === "tools/list") answer(id, JSON.stringify(list()));
  else if (method === "tools/call")
    TOOLS[params.name](id, params.arguments, line);
});
