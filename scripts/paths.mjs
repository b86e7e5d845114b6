import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
export const template = join(root, "pkg-template");
/** wasm-pack's output. */
export const generated = join(template, "generated");
/** The same for the small module behind `governed-tools/client`. */
export const generatedClient = join(generated, "client");
export const pkg = join(root, "pkg");
/** The name of each function in the wasm module, for bench/size.mjs. */
export const symbols = join(generated, "core.symbols");
