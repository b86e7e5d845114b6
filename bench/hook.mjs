// One run of `governed-tools hook` under the starter policy, beside a Node that does nothing.
import assert from "node:assert/strict";
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createGate, governedTool, sqliteStore } from "governed-tools";
import { CLI } from "../tests/support/command.mjs";
import { openDatabase } from "../tests/support/databases.mjs";
import { inParallel } from "../tests/support/gate-requests.mjs";
import { before, succeeded } from "../tests/support/hook.mjs";
import { interleave, timesAsLong } from "./measure.mjs";

/** Other commands verify a store of the second size whole as they open it. */
const HISTORIES = [0, 900, 100_000];

function timed(args, options) {
  const start = performance.now();
  const { status, stderr } = spawnSync(process.execPath, args, {
    env: {},
    ...options,
  });
  assert.equal(status, 0, String(stderr));
  return (performance.now() - start) * 1000;
}

async function addEvents(cwd, count, input) {
  const db = openDatabase(join(cwd, "governed-tools.db"));
  const gate = createGate({
    store: sqliteStore(db),
    signingKey: readFileSync(join(cwd, "signing-key.pem"), "utf8"),
  });
  const client = gate.client();
  const { session } = await client.proxy.openSession({ label: "history" });
  const read = governedTool(
    client,
    session.id,
    "coder",
    "read@1",
    () => "text",
  );
  for (let added = 0; added < count; added += 100)
    await inParallel(50, () => read(input));
  gate.close();
  db.close();
}

async function rowsFor(place, flags, options, input) {
  let call;
  const hook = (event) =>
    timed([CLI, "hook", ...flags], {
      ...options,
      input: JSON.stringify(event),
    });
  const rounds = await interleave({
    check() {
      call = before("Read", input, crypto.randomUUID());
      return hook(call);
    },
    record: () => hook(succeeded(call, { text: "x".repeat(2_000) })),
    theirs: () => timed(["-e", "0"]),
  });
  return ["check", "record"].map((ours) =>
    timesAsLong(
      rounds,
      { work: `A hook's ${ours}, ${place}`, beside: "`node -e 0`", ours },
      3,
    ),
  );
}

export async function run() {
  const folder = realpathSync(
    mkdtempSync(join(tmpdir(), "governed-tools-hook-")),
  );
  const [project, cwd] = [join(folder, "project"), join(folder, "gate")];
  const input = { file_path: join(project, "main.js") };
  mkdirSync(project);
  let server;
  try {
    const { users } = JSON.parse(
      execFileSync(process.execPath, [
        CLI,
        "init",
        cwd,
        "--coding-agent",
        project,
        "--json",
      ]),
    );
    const rows = [];
    for (const [step, events] of HISTORIES.entries()) {
      // The rounds themselves add about 50 events.
      if (step > 0) await addEvents(cwd, events - HISTORIES[step - 1], input);
      rows.push(
        ...(await rowsFor(
          `on SQLite with ${events.toLocaleString("en")} earlier events`,
          [],
          { cwd },
          input,
        )),
      );
    }
    server = spawn(process.execPath, [CLI, "serve", "--port", "0"], {
      cwd,
      env: {},
      stdio: ["ignore", "pipe", "pipe"],
    });
    const [url] = /http:\S+/.exec(await once(server.stdout, "data"));
    // `serve` verifies the chain once it has started, and this ends with it.
    const headers = { authorization: `Bearer ${users[0].apiKey}` };
    assert.ok((await fetch(`${url}/api/audit/verify`, { headers })).ok);
    const env = { GOVERNED_TOOLS_API_KEY: users[1].apiKey };
    return [
      ...rows,
      ...(await rowsFor(
        "through `--url`",
        ["--url", url],
        { cwd, env },
        input,
      )),
    ];
  } finally {
    if (server?.kill()) await once(server, "exit");
    rmSync(folder, { recursive: true });
  }
}
