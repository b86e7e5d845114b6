// Holds the documentation to its word: each js block runs, and each ts block type-checks.
import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { root } from "../../scripts/paths.mjs";
import { outputOf, scratchFolder } from "./programs.mjs";

const FENCED = /^( *)```(\S*)([^\n]*)\n([\s\S]*?)^\1```$/gm;
const LANGUAGES = {
  js: "js",
  javascript: "js",
  mjs: "js",
  ts: "ts",
  typescript: "ts",
};
const IMPORTED = /(?:from |import\(|require\()"([^".][^"]*)"/g;
const WITHOUT_FRAMEWORK =
  /^(node:|governed-tools(\/sbo3l.*)?$|@makerchecker\/proof-verifier)/;

export const docPages = () =>
  globSync(["*.md", "docs/**/*.md"], { cwd: root }).sort();

/** Every fenced block of a page, in order. */
export function fencedBlocks(page) {
  const text = readFileSync(join(root, page), "utf8");
  return [...text.matchAll(FENCED)].map(
    ({ 2: language, 3: flags, 4: code, index }) => ({
      place: `${page}:${text.slice(0, index).split("\n").length}`,
      language,
      flags,
      code,
    }),
  );
}

/** The programs of all pages. */
export function docBlocks() {
  return docPages()
    .flatMap(fencedBlocks)
    .filter(
      ({ language, flags }) =>
        language in LANGUAGES && !flags.includes("no-run"),
    )
    .map(({ place, language, code }) => ({
      place,
      language: LANGUAGES[language],
      code,
      needsFramework: [...code.matchAll(IMPORTED)].some(
        ([, name]) => !WITHOUT_FRAMEWORK.test(name),
      ),
    }));
}

/** Declares the tests. The blocks' imports resolve as they would from the folder `base`. */
export function testDocBlocks(blocks, base) {
  const scratch = join(base, ".work");
  for (const { place, code } of blocks.filter(
    ({ language }) => language === "js",
  )) {
    test(`${place} runs`, async (t) => {
      const file =
        /^import |\bawait /m.test(code) || !code.includes("require(")
          ? "block.mjs"
          : "block.cjs";
      await assert.doesNotReject(
        outputOf(process.execPath, [file], {
          cwd: scratchFolder(t, scratch, { [file]: code }),
          timeout: 60_000,
        }),
      );
    });
  }

  const typed = blocks.filter(({ language }) => language === "ts");
  if (typed.length === 0) return;
  test(`${typed.length} TypeScript blocks type-check`, async (t) => {
    const files = Object.fromEntries(
      typed.map(({ place, code }) => [
        `${place.replace(/\W/g, "-")}.mts`,
        code,
      ]),
    );
    const compilerOptions = {
      strict: true,
      noEmit: true,
      module: "nodenext",
      types: ["node"],
      skipLibCheck: true,
    };
    const cwd = scratchFolder(t, scratch, {
      ...files,
      "tsconfig.json": JSON.stringify({ compilerOptions }),
    });
    assert.equal(
      await outputOf(join(root, "node_modules/.bin/tsc"), [], { cwd }),
      "",
    );
  });
}
