import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { sbo3lServer } from "../../../scripts/tools.mjs";

const program = sbo3lServer();

async function freePort() {
  const probe = createServer().listen(0, "127.0.0.1");
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** Runs the real daemon on loopback until the test ends, and gives its endpoint. */
export async function startDaemon(
  t,
  policy,
  settings = { SBO3L_ALLOW_UNAUTHENTICATED: "1" },
) {
  const folder = await mkdtemp(join(tmpdir(), "sbo3l-"));
  const address = `127.0.0.1:${await freePort()}`;
  const env = {
    SBO3L_LISTEN: address,
    SBO3L_DB: ":memory:",
    SBO3L_DEV_ONLY_SIGNER: "1",
    ...settings,
  };
  if (policy) {
    env.SBO3L_POLICY = join(folder, "policy.json");
    await writeFile(env.SBO3L_POLICY, JSON.stringify(policy));
  }
  const daemon = spawn(program, {
    env,
    cwd: folder,
    stdio: ["ignore", "ignore", "pipe"],
  });
  const complaints = text(daemon.stderr);
  const exited = once(daemon, "exit");
  t.after(async () => {
    daemon.kill();
    await exited;
    await rm(folder, { recursive: true });
  });
  const endpoint = `http://${address}`;
  while (daemon.exitCode === null && daemon.signalCode === null) {
    const health = await fetch(`${endpoint}/v1/health`).catch(() => sleep(20));
    if (health?.ok) return endpoint;
  }
  throw new Error(
    `sbo3l-server exited with ${daemon.exitCode ?? daemon.signalCode} before it was ready:\n${await complaints}`,
  );
}
