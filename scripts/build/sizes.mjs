// The sizes that users download, gzipped, and the caps that the tests hold them to.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { buildSync } from "esbuild";
import { pkg, root } from "../paths.mjs";

export const gzipped = (bytes) => gzipSync(bytes, { level: 9 }).length;

function clientBundle() {
  const contents = 'export { createClient, governedTool } from "governed-tools/client";';
  const options = { bundle: true, minify: true, format: "esm", platform: "browser", write: false };
  return buildSync({ stdin: { contents, resolveDir: root }, ...options }).outputFiles[0].contents;
}

export const DOWNLOADS = [
  { name: "governed-tools/client, bundled for a browser", read: clientBundle, capBytes: 160_000 },
  { name: "The full wasm module", read: () => readFileSync(join(pkg, "core.wasm")), capBytes: 480_000 },
];
