// Node, Deno and Bun. The module is text, so that single-file bundles need no side file.
// It is JSON, because Node reads that a third faster than the same text in a script.

import { useModule } from "../lib/wasm.js";
import base64 from "./core.wasm.json" with { type: "json" };

useModule(() => new WebAssembly.Module(Buffer.from(base64, "base64")));

export * from "./namespaces.js";
