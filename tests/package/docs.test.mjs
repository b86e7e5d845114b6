import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "node:test";
import { root } from "../../scripts/paths.mjs";
import { docBlocks, docPages, testDocBlocks } from "../support/doc-blocks.mjs";

// The rest run in tests/interop/frameworks, where the frameworks are installed.
const blocks = docBlocks().filter(({ needsFramework }) => !needsFramework);

test("the documentation has programs to check", () =>
  assert.notEqual(blocks.length, 0));

testDocBlocks(blocks, root);

const withoutBlocks = (page) =>
  readFileSync(join(root, page), "utf8").replace(/```[\s\S]*?```/g, "");

/** Each is `{ page, target, file, anchor }`, with `file` as a path from the root. */
const links = docPages().flatMap((page) =>
  [
    ...withoutBlocks(page)
      .replace(/`[^`\n]*`/g, "")
      .matchAll(/\]\(([^):]+)\)/g),
  ].map(([, target]) => {
    const [path, anchor] = target.split("#");
    return {
      page,
      target,
      file: path ? join(dirname(page), path) : page,
      anchor,
    };
  }),
);
const named = ({ page, target }) => `${page}: ${target}`;

/** The anchors that GitHub gives to a page's headings. */
function anchorsOf(page) {
  return [...withoutBlocks(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\p{L}\p{N} _-]/gu, "")
      .replaceAll(" ", "-"),
  );
}

test("every relative link in the documentation leads to a file", () => {
  assert.notEqual(links.length, 0);
  assert.deepEqual(
    links.filter(({ file }) => !existsSync(join(root, file))).map(named),
    [],
  );
});

test("every anchor in a link leads to a heading", () => {
  const lost = links.filter(
    ({ file, anchor }) =>
      anchor !== undefined && !anchorsOf(file).includes(anchor),
  );
  assert.deepEqual(lost.map(named), []);
});

test("the README links to every page", () => {
  const listed = new Set(
    links.filter(({ page }) => page === "README.md").map(({ file }) => file),
  );
  assert.deepEqual(
    docPages().filter((page) => page !== "README.md" && !listed.has(page)),
    [],
  );
});
