// A store holds several chains, and evidence reaches across them.
import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { test } from "node:test";
import { sqliteStore } from "governed-tools";
import { chainsSuite } from "../support/chains.mjs";
import {
  checksBy,
  exits,
  gateWorkspace,
  KEYS,
  POLICY,
  withKey,
} from "../support/command.mjs";
import { openDatabase } from "../support/databases.mjs";

chainsSuite("on SQLite", () => {
  const db = openDatabase();
  return {
    newStore: () => sqliteStore(db),
    query: (text) => db.prepare(text).all(),
  };
});

test("export --out-dir writes each chain, for verify and for policy replay", async (t) => {
  const space = gateWorkspace(t);
  const server = await space.serve();
  const check = await checksBy(server.client(KEYS.agent));
  await check("read@1", { path: "payroll" });
  exits(0, await space.run(["store", "rollover", "--out", "archive.json"]));
  await check("read@1", { path: "notes" });
  const run = (line) => space.run(line.split(" "), withKey(KEYS.admin));
  const filesIn = (folder) =>
    readdirSync(space.path(folder))
      .map((name) => `${folder}/${name}`)
      .join(" ");

  assert.match(exits(0, await run("export")).stderr, /the last of 2 chains/);
  exits(0, await run("export --reveal --out-dir local"));
  exits(0, await run(`export --reveal --out-dir remote --url ${server.url}`));
  for (const folder of ["local", "remote"])
    assert.match(
      exits(0, await run(`verify ${filesIn(folder)} --key public.pem`)).stdout,
      /2 audit bundles with no gap.*3 private rows revealed/s,
    );
  exits(0, await run(`export --session ${check.sessionId} --out-dir one`));
  assert.match(
    exits(0, await run(`verify ${filesIn("one")} --key public.pem`)).stdout,
    /2 audit bundles of one run/,
  );

  assert.match(
    exits(0, await run("export --subject nobody")).stderr,
    /no session about that subject/,
  );

  const when = 'args.path == "payroll"';
  space.write("next.json", {
    ...POLICY,
    rules: [{ id: "payroll", skills: ["read@1"], when, effect: "deny" }],
  });
  for (const from of ["", " --from remote"])
    assert.match(
      exits(0, await run(`policy replay next.json${from}`)).stdout,
      /2 calls: 1 unchanged, 1 would be denied/,
    );
  assert.match(
    exits(0, await run("policy replay next.json --from archive.json")).stderr,
    /export --reveal/,
  );

  for (const [line, problem] of [
    ["export --out-dir local", /not an empty folder/],
    ["export --out-dir key.pem", /not an empty folder/],
    ["export --out-dir new --out new.json", /not both/],
    ["export --reveal --subject ada", /not both/],
  ])
    assert.match(exits(2, await run(line)).stderr, problem);
});
