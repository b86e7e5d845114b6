import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { root } from "../../../scripts/paths.mjs";
import { outputOf } from "../../support/programs.mjs";
import { project, SMOKE_REPORT, startServer, tool } from "./harness.mjs";

// The environment is taken from the documentation, so that the two cannot drift apart.
const [, documentedEnvironment] =
  /```js no-run\n(\/\/ jsdom-with-fetch\.cjs\n[^`]*)```/.exec(
    readFileSync(join(root, "docs/runtimes.md"), "utf8"),
  );

const ENVIRONMENTS = {
  "no settings": [],
  jsdom: ["--env=./jsdom-with-fetch.cjs"],
};

for (const [name, flags] of Object.entries(ENVIRONMENTS)) {
  test(`Jest with ${name}`, async (t) => {
    const { url } = await startServer(t);
    const cwd = project(t, {
      "jsdom-with-fetch.cjs": documentedEnvironment,
      "smoke.test.js": `
        const { smoke } = require("./smoke.cjs");
        test("smoke", async () => expect(await smoke("${url}")).toEqual(${JSON.stringify(SMOKE_REPORT)}), 60_000);`,
    });
    const results = JSON.parse(
      await outputOf(tool("jest"), ["--json", "--no-cache", ...flags], { cwd }),
    );
    assert.equal(results.numPassedTests, 1);
  });
}
