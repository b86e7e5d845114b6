// Starts the wasm core on first use, so that nobody awaits an `init()`, and guards every way into it.
import * as glue from "../generated/core.js";
import { host } from "./host.js";

type Callable = (...args: never[]) => unknown;

/**
 * The stack that the core may need: its own frames, and the 40 KiB that V8 wants before it compiles a
 * function. An overflow inside the core would skip its destructors, and could leave a gate locked.
 */
const STACK_RESERVE_BYTES = 128 * 1024;
/** The size of one frame in src/js/stack.rs. */
const FRAME_BYTES = 4096;

/** Throws the engine's own stack overflow error unless the reserve is there. */
const reserveStack = () =>
  glue.reserveStack(STACK_RESERVE_BYTES / FRAME_BYTES, false);

function guardFunction(enter: Callable): Callable {
  return function (this: unknown, ...args) {
    reserveStack();
    return enter.apply(this, args);
  };
}

function guardMethods(holder: object): void {
  for (const [name, { value }] of Object.entries(
    Object.getOwnPropertyDescriptors(holder),
  )) {
    // The glue's own helpers start with two underscores, and are called from inside the core.
    if (
      typeof value === "function" &&
      name !== "constructor" &&
      !name.startsWith("__")
    )
      Object.assign(holder, { [name]: guardFunction(value) });
  }
}

function guardExport(exported: Callable): Callable {
  const isClass =
    exported.prototype !== undefined && "free" in exported.prototype;
  if (!isClass) return guardFunction(exported);
  guardMethods(exported);
  guardMethods(exported.prototype);
  return new Proxy(exported, {
    construct(target, args) {
      reserveStack();
      return Reflect.construct(target, args);
    },
  });
}

let loadModule: (() => WebAssembly.Module) | undefined;
let guarded: typeof glue | undefined;

function start(): typeof glue {
  if (!loadModule)
    throw new Error(
      "governed-tools must be imported through one of its entry points",
    );
  // `reserveStack` is inside the module, which has not started yet. So this
  // time a call with eight-byte arguments proves the reserve.
  Reflect.apply(() => {}, undefined, new Array(STACK_RESERVE_BYTES / 8));
  glue.initSync({ module: loadModule() });
  glue.installHost(host);
  const entries = Object.entries(glue).map(([name, value]) => [
    name,
    guardExport(value as Callable),
  ]);
  return Object.fromEntries(entries);
}

/** @internal Each runtime's entry says how it gets the module. */
export function useModule(load: () => WebAssembly.Module): void {
  loadModule = load;
}

/**
 * @internal Returns the core's exports. Promise callbacks are its only other
 * way in, and they start on an empty stack.
 */
export function core(): typeof glue {
  guarded ??= start();
  return guarded;
}
