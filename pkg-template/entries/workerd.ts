// Workers may not compile bytes at run time, so the module is imported.
import { useModule } from "../lib/wasm.js";
import module from "./core.wasm";

useModule(() => module);

export * from "./namespaces.js";
