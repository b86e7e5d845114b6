// Node, Deno and Bun. The module is text, so that single-file bundles need no side file.

import { useModule } from "../lib/wasm.js";
import base64 from "./core.wasm.cjs";

useModule(() => new WebAssembly.Module(Buffer.from(base64, "base64")));

export * from "./namespaces.js";
