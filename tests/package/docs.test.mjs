import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { root } from "../../scripts/paths.mjs";
import { docBlocks, testDocBlocks } from "../support/doc-blocks.mjs";

// The rest run in tests/interop/frameworks, where the frameworks are installed.
const blocks = docBlocks().filter(({ needsFramework }) => !needsFramework);

test("the documentation has programs to check", () => assert.notEqual(blocks.length, 0));

testDocBlocks(blocks, root);

test("every relative link in the documentation leads to a file", () => {
  const broken = globSync(["*.md", "docs/**/*.md"], { cwd: root }).flatMap((page) => {
    const prose = readFileSync(join(root, page), "utf8").replace(/```[\s\S]*?```|`[^`\n]*`/g, "");
    return [...prose.matchAll(/\]\(([^):#]+)[)#]/g)]
      .filter(([, target]) => !existsSync(join(root, dirname(page), target)))
      .map(([, target]) => `${page}: ${target}`);
  });
  assert.deepEqual(broken, []);
});
