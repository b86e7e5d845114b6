// Starts the wasm core on first use, so that nobody awaits an `init()`.
import * as glue from "../generated/core.js";
import { host } from "./host.js";

let loadModule: (() => WebAssembly.Module) | undefined;
let started = false;

/** @internal Each runtime's entry says how it gets the module. */
export function useModule(load: () => WebAssembly.Module): void {
  loadModule = load;
}

/** @internal The core's exports. */
export function core(): typeof glue {
  if (!started) {
    if (!loadModule) throw new Error("governed-tools must be imported through one of its entry points");
    glue.initSync({ module: loadModule() });
    glue.installHost(host);
    started = true;
  }
  return glue;
}
