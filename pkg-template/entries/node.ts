// The entry for Node, Deno and Bun. The module is text, so that single-file
// bundles need no side file. It is JSON, because Node reads that a third faster
// than the same text in a script.

import { useFileSystem } from "../lib/files.js";
import { useModule } from "../lib/wasm.js";
import base64 from "./core.wasm.json" with { type: "json" };

useModule(() => new WebAssembly.Module(Buffer.from(base64, "base64")));
// `require` fails in a bundle that is an ES module, and Node has had the other way only since 20.16.
useFileSystem(
  () => process.getBuiltinModule?.("node:fs") ?? require("node:fs"),
);

export * from "./namespaces.js";
