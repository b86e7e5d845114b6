import assert from "node:assert/strict";
import { test } from "node:test";
import { docBlocks, testDocBlocks } from "../../support/doc-blocks.mjs";

const blocks = docBlocks().filter(({ needsFramework }) => needsFramework);

test("the documentation has programs that use a framework", () =>
  assert.notEqual(blocks.length, 0));

testDocBlocks(blocks, import.meta.dirname);
