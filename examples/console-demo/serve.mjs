// Runs `governed-tools serve` on loopback, from a temporary folder that `stop` removes.

import { spawn } from "node:child_process";
import { createHash, generateKeyPairSync, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { DatabaseSync } from "node:sqlite";
import { fileURLToPath } from "node:url";
import { createGate, sqliteStore } from "governed-tools";

/**
 * Lets `history(gate, clock)` fill the database first. `clock.now` starts at
 * `since`, and may be moved on.
 */
async function writeHistory(file, options, history, since) {
  const database = new DatabaseSync(file);
  const clock = { now: since };
  const gate = createGate({
    ...options,
    store: sqliteStore(database),
    now: () => clock.now,
  });
  // The folder is temporary, so nothing need wait for the disk.
  database.exec("PRAGMA synchronous = OFF");
  await history(gate, clock);
  await gate.close();
  database.close();
}

function addressOf(server) {
  return new Promise((resolve, reject) => {
    server.once("exit", (code) =>
      reject(new Error(`serve exited with code ${code}`)),
    );
    createInterface({ input: server.stdout }).on("line", (line) => {
      const [url] = /http:\/\/127\.0\.0\.1:\d+/.exec(line) ?? [];
      if (url) resolve(url);
    });
  });
}

/** Gives each of `settings.users` a fresh key, returned in `keys` by email. */
export async function serve(
  settings,
  {
    history,
    since = Date.now() - 24 * 3_600_000,
    env,
    installedAt = import.meta.resolve("governed-tools"),
  } = {},
) {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-console-"));
  const keys = Object.fromEntries(
    settings.users.map(({ email }) => [
      email,
      `mk_${randomBytes(16).toString("hex")}`,
    ]),
  );
  const users = settings.users.map((user) => ({
    ...user,
    apiKeySha256: createHash("sha256").update(keys[user.email]).digest("hex"),
  }));
  const { privateKey: signingKey, publicKey: publicKeyPem } =
    generateKeyPairSync("ed25519", {
      privateKeyEncoding: { type: "pkcs8", format: "pem" },
      publicKeyEncoding: { type: "spki", format: "pem" },
    });
  const [config, database] = [
    join(folder, "governed-tools.json"),
    join(folder, "gate.db"),
  ];
  writeFileSync(config, JSON.stringify({ ...settings, users, database }));
  const keeperhub = settings.keeperhub && {
    ...settings.keeperhub,
    token: env.GOVERNED_TOOLS_KEEPERHUB_TOKEN,
  };
  if (history)
    await writeHistory(
      database,
      { ...settings, keeperhub, users, signingKey },
      history,
      since,
    );

  const command = fileURLToPath(new URL("cli.js", installedAt));
  const server = spawn(
    process.execPath,
    [command, "serve", "--take-over", "--config", config, "--port", "0"],
    {
      env: {
        ...process.env,
        ...env,
        XDG_STATE_HOME: folder,
        GOVERNED_TOOLS_SIGNING_KEY: signingKey,
      },
      stdio: ["ignore", "pipe", "inherit"],
    },
  );
  const exited = once(server, "exit").then(() =>
    rmSync(folder, { recursive: true }),
  );
  function stop() {
    server.kill();
    return exited;
  }
  return {
    url: await addressOf(server),
    keys,
    publicKeyPem,
    pid: server.pid,
    stop,
  };
}
