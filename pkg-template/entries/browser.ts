// The entry for browsers and any other runtime. The module is text, so that no
// bundler needs a setting.
import { useFileSystem } from "../lib/files.js";
import { useModule } from "../lib/wasm.js";
import base64 from "./core.wasm.js";

useModule(() => {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  // This is a loop because `Uint8Array.from` with a callback is many times
  // slower.
  for (let index = 0; index < bytes.length; index++)
    bytes[index] = binary.charCodeAt(index);
  return new WebAssembly.Module(bytes);
});
// A bundler that is not told its platform picks this entry for a program that runs on Node too.
useFileSystem(() => globalThis.process?.getBuiltinModule?.("node:fs"));

export * from "./namespaces.js";
