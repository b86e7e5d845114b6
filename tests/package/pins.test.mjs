// The fixture is a lock file that an earlier release wrote, when TypeScript compared the pins.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { fileURLToPath } from "node:url";
import { exits, workspace } from "../support/command.mjs";

const fixture = (name) =>
  fileURLToPath(new URL(`../fixtures/pins/${name}`, import.meta.url));

test("an earlier release's lock file matches the same tool, is written alike, and tells of a change", async (t) => {
  const lock = readFileSync(fixture("format-1.lock"), "utf8");
  const { run, read } = workspace(t, {
    "governed-tools.json": { mcp: { agent: "bot", tools: { odd: "read@1" } } },
    "governed-tools.lock.json": lock,
  });
  const pin = (title, ...flags) =>
    run([
      "mcp",
      "pin",
      ...flags,
      "--",
      process.execPath,
      fixture("server.mjs"),
      title,
    ]);
  exits(0, await pin("Odd", "--check"));
  assert.match(
    exits(1, await pin("Even", "--check")).stdout,
    /odd: changed\n {2}- title: "Odd"\n {2}\+ title: "Even"\n\S/,
  );
  exits(0, await pin("Odd"));
  assert.equal(read("governed-tools.lock.json"), lock);
});
