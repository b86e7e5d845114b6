// Runs the installed command as an MCP host would.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { signingKeys } from "../../support/command.mjs";
import { scratchFolder } from "../../support/programs.mjs";

export const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
export const CLI = beside("node_modules/governed-tools/pkg/cli.js");

/** A folder whose config holds `settings`, a database and a signing key. */
export function configured(t, settings) {
  const key = signingKeys().privateKey;
  const config = {
    database: "gate.db",
    signingKeyFile: "key.pem",
    ...settings,
  };
  return scratchFolder(t, tmpdir(), {
    "governed-tools.json": JSON.stringify(config),
    "key.pem": key,
  });
}

/** Runs the command to its end, with `input` on standard input. */
export async function runCommand(cwd, args, { env, input = "" } = {}) {
  const base = { PATH: process.env.PATH, XDG_STATE_HOME: join(cwd, "state") };
  const child = spawn(process.execPath, [CLI, ...args], {
    cwd,
    env: { ...base, ...env },
  });
  // A command that refuses to start never reads it.
  child.stdin.on("error", () => {}).end(input);
  const [stdout, stderr, [status]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, "close"),
  ]);
  return { status, stdout, stderr };
}

export async function until(probe) {
  for (;;) {
    const found = await probe();
    if (found) return found;
    await sleep(20);
  }
}

/** Starts `governed-tools mcp ARGS` and connects to it. */
export async function connect(
  t,
  cwd,
  args,
  {
    env,
    command = process.execPath,
    client = new Client({ name: "host", version: "1" }),
  } = {},
) {
  const transport = new StdioClientTransport({
    command,
    args: [CLI, "mcp", ...args],
    cwd,
    env: { XDG_STATE_HOME: join(cwd, "state"), ...env },
    stderr: "pipe",
  });
  let stderr = "";
  transport.stderr.on("data", (chunk) => {
    stderr += chunk;
  });
  const exited = new Promise((resolve) => {
    client.onclose = resolve;
  });
  t.after(() => client.close());
  await client.connect(transport).catch((cause) => {
    throw new Error(`the command did not start: ${stderr}`, { cause });
  });
  return {
    client,
    exited,
    pid: transport.pid,
    stderr: () => stderr,
    sessionId: () => until(() => /in session (\S+)/.exec(stderr)?.[1]),
    say: async (name, input) =>
      (await client.callTool({ name, arguments: input })).content[0].text,
  };
}

export const WORKSHOP = [
  "--",
  process.execPath,
  beside("workshop-server.mjs"),
  "workshop.log",
];

/** The values of `key` in what the workshop server has noted in this folder. */
export function noted(folder, key) {
  const file = join(folder, "workshop.log");
  const lines = existsSync(file)
    ? readFileSync(file, "utf8").trim().split("\n")
    : [];
  return lines.flatMap((line) => JSON.parse(line)[key] ?? []);
}

/** Runs a Node request listener on loopback until the test ends, and gives its origin. */
export async function listenOn(t, listener, port = 0) {
  const server = createServer(listener);
  await once(server.listen(port, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

export function isRunning(pid) {
  try {
    // An orphan that has ended stays listed until something collects it, which not every container does.
    const stat = `/proc/${pid}/stat`;
    return (
      process.kill(pid, 0) &&
      !(existsSync(stat) && /\) Z /.test(readFileSync(stat, "utf8")))
    );
  } catch {
    return false;
  }
}
