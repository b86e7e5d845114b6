// `governed-tools/sbo3l/auth`
import { core } from "../wasm.js";

/** A string is a bearer token. A supplier is asked on each `submit`. */
export type AuthConfig =
  | string
  | { kind: "bearer"; token: string }
  | { kind: "jwt"; token: string }
  | { kind: "jwt-supplier"; supplier: () => string | Promise<string> }
  | { kind: "none" };

/**
 * Resolves to the value of the `Authorization` header, if there is to be one.
 */
export function authHeader(config: AuthConfig): Promise<string | undefined> {
  return core().authHeader(config);
}

/** Reads a token's claims. It checks no signature. */
export function decodeJwtClaims(jwt: string): Record<string, unknown> {
  return core().decodeJwtClaims(jwt);
}

/** Throws unless the token's `sub` is `agentId`. It checks no signature. */
export function assertJwtSubMatches(jwt: string, agentId: string): void {
  core().assertJwtSubMatches(jwt, agentId);
}
