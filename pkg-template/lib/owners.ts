// Finds the core's client behind a `Client`, also after a test has copied it or replaced a method.
import type { ClientHandle, GovernorHandle } from "../generated/core.js";
import type { Client, ClientOptions } from "./client-types.js";
import type { OpenStream } from "./generators.js";
import type { Tracer } from "./tracing.js";

/** @internal What all the governed calls of one client share. */
export interface CallState {
  governor: GovernorHandle;
  /** The generators that tools have returned, and that have no record yet. */
  streams: Set<OpenStream>;
  tracer?: Tracer | undefined;
}

/** @internal */
export interface Owner extends CallState {
  /** It may belong to either wasm module. */
  handle: ClientHandle;
  /** What `createClient` was given. A gate's own client has none. */
  options: ClientOptions | undefined;
  /** The methods as they were made. */
  original: Client["proxy"];
}

const owners = new WeakMap<object, Owner>();

/** @internal */
export function registerOwner(
  { proxy }: Client,
  parts: Omit<Owner, "original">,
): void {
  const owner = { ...parts, original: { ...proxy } };
  for (const key of [proxy, proxy.check, proxy.record, proxy.getSession])
    owners.set(key, owner);
}

/** @internal */
export function ownerOf(
  proxy: Partial<Record<keyof Client["proxy"], object>> | undefined,
): Owner | undefined {
  const of = (key?: object) => key && owners.get(key);
  return (
    of(proxy?.check) ?? of(proxy) ?? of(proxy?.record) ?? of(proxy?.getSession)
  );
}
