// The entry for Vercel's edge runtime, which has its own way to import a
// module.
import { useModule } from "../lib/wasm.js";
import module from "./core.wasm?module";

// The module comes from outside the sandbox, so it would fail the glue's `instanceof` test.
useModule(() => Object.setPrototypeOf(module, WebAssembly.Module.prototype));

export * from "./namespaces.js";
