// Runs the built `governed-tools` command as a user would: in a folder of its own, with a clean environment.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { createHash, generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { createClient } from "governed-tools";

export const CLI = fileURLToPath(new URL("../../pkg/cli.js", import.meta.url));

export const sha256 = (data) => createHash("sha256").update(data).digest("hex");

/** A folder holding `files` (objects are written as JSON), removed with its processes when the test ends. */
export function workspace(t, files = {}, cli = CLI) {
  const folder = mkdtempSync(join(tmpdir(), "governed-tools-cli-"));
  const running = new Map();
  t.after(async () => {
    for (const child of running.keys()) child.kill("SIGKILL");
    await Promise.all(running.values());
    rmSync(folder, { recursive: true });
  });

  const path = (name) => join(folder, name);
  const write = (name, content) =>
    writeFileSync(
      path(name),
      content.constructor === Object
        ? JSON.stringify(content, null, 2)
        : content,
    );
  for (const [name, content] of Object.entries(files)) write(name, content);

  function start(args, { env, node = process.execPath } = {}) {
    const base = { PATH: process.env.PATH, XDG_STATE_HOME: path("state") };
    const child = spawn(node, [cli, ...args], {
      cwd: folder,
      env: { ...base, ...env },
    });
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"]) {
      child[name].setEncoding("utf8").on("data", (chunk) => {
        output[name] += chunk;
      });
    }
    const ended = once(child, "close").then(([code]) => {
      running.delete(child);
      return { code, ...output };
    });
    running.set(child, ended);
    return { child, ended, output };
  }

  function run(args, options = {}) {
    const { child, ended } = start(args, options);
    child.stdin.end(options.input);
    return ended;
  }

  async function serve(args = [], options = {}) {
    const { child, ended, output } = start(
      ["serve", "--port", "0", ...args],
      options,
    );
    const url = await new Promise((resolve, reject) => {
      child.stdout.on("data", () => resolve(/http:\S+/.exec(output.stdout)[0]));
      ended.then(({ stderr }) =>
        reject(new Error(`serve did not start: ${stderr}`)),
      );
    });
    return {
      url,
      output,
      client: (apiKey) => createClient({ baseUrl: url, apiKey, retries: 0 }),
      /** Sends SIGHUP, and gives what the server has to say about it. */
      async reload() {
        const from = output.stderr.length;
        child.kill("SIGHUP");
        while (!/Reloaded|not reloaded/.test(output.stderr.slice(from)))
          await once(child.stderr, "data");
        return output.stderr.slice(from);
      },
      stop(signal = "SIGTERM") {
        child.kill(signal);
        return ended;
      },
    };
  }

  return {
    path,
    write,
    read: (name) => readFileSync(path(name), "utf8"),
    start,
    run,
    serve,
  };
}

export const KEYS = {
  admin: "mk_admin_test_key",
  agent: "mk_agent_test_key",
  approver: "mk_approver_test_key",
};
export const withKey = (key) => ({ env: { GOVERNED_TOOLS_API_KEY: key } });

export const USERS = [
  { email: "admin@example.com", admin: true, apiKeySha256: sha256(KEYS.admin) },
  { email: "agent@example.com", apiKeySha256: sha256(KEYS.agent) },
  {
    email: "approver@example.com",
    approver: true,
    apiKeySha256: sha256(KEYS.approver),
  },
];

export const POLICY = {
  skills: {
    "read@1": {},
    "pay@1": { riskTier: "high", approval: {} },
    "delete@1": {},
  },
  roles: { clerk: { grants: ["read@1", "pay@1"] } },
  agents: { bot: { role: "clerk" } },
};

export const signingKeys = () =>
  generateKeyPairSync("ed25519", {
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
    publicKeyEncoding: { type: "spki", format: "pem" },
  });

/** A workspace ready for `serve`, with `changes` to its config. */
export function gateWorkspace(t, changes = {}) {
  const { privateKey, publicKey } = signingKeys();
  const config = {
    database: "gate.db",
    signingKeyFile: "key.pem",
    users: USERS,
    policy: POLICY,
    ...changes,
  };
  const space = workspace(t, {
    "governed-tools.json": config,
    "key.pem": privateKey,
    "public.pem": publicKey,
  });
  return { ...space, config, privateKey, publicKey };
}

/** Asserts the exit code, showing the output if it differs, and gives the result back. */
export function exits(code, result) {
  assert.equal(
    result.code,
    code,
    `exit code ${result.code}\n${result.stdout}${result.stderr}`,
  );
  return result;
}

/** Opens a session, and gives a function that checks `bot`'s calls in it. */
export async function checksBy(client, agentName = "bot") {
  const { session } = await client.proxy.openSession({ label: "test" });
  const check = (skillRef, input = {}, through = client) =>
    through.proxy.check(session.id, { agentName, skillRef, input });
  return Object.assign(check, { sessionId: session.id });
}
