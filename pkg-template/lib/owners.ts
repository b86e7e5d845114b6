// Finds the core's client behind a `Client`, also after a test has copied it or replaced a method.
import type { ClientHandle, GovernorHandle } from "../generated/core.js";
import type { Client } from "./client-types.js";

/** @internal */
export interface Owner {
  handle: ClientHandle;
  governor?: GovernorHandle;
  /** The methods as they were made. */
  original: Client["proxy"];
}

const owners = new WeakMap<object, Owner>();

/** @internal */
export function registerOwner({ proxy }: Client, handle: ClientHandle): void {
  const owner = { handle, original: { ...proxy } };
  for (const key of [proxy, proxy.check, proxy.record, proxy.getSession]) owners.set(key, owner);
}

/** @internal */
export function ownerOf(
  proxy: Partial<Record<keyof Client["proxy"], object>> | undefined,
): Owner | undefined {
  const of = (key?: object) => key && owners.get(key);
  return of(proxy?.check) ?? of(proxy) ?? of(proxy?.record) ?? of(proxy?.getSession);
}
