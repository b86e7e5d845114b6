/**
 * Implements libpq's `sslmode`, with a safer default. The driver's own reading
 * differs: it never falls back, and always verifies.
 */

import { existsSync, readFileSync } from "node:fs";
import { BlockList, isIP } from "node:net";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions, SecureVersion } from "node:tls";
import { Exit, Failure, unreadable } from "./failure.js";
import type { Parameters } from "./postgres-parameters.js";

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

function isOnThisMachine(host: string): boolean {
  if (isIP(host))
    return LOOPBACK.check(host, isIP(host) === 6 ? "ipv6" : "ipv4");
  return host.startsWith("/") || host.toLowerCase() === "localhost";
}

/** libpq's default, `prefer`, would give the password to whoever answers and declines TLS. */
export const isVerifiedByDefault = (
  { sslmode }: Parameters,
  host: string,
): boolean => sslmode === undefined && !isOnThisMachine(host);

export const WAYS_PAST_THE_DEFAULT = [
  "With no sslmode, a server on another machine must use TLS and prove its name. Add one of these to the URL:",
  "  sslrootcert=FILE   to trust your provider's certificate authority",
  "  sslmode=require    to encrypt, without checking who answers",
  "  sslmode=disable    to send everything in clear, on a network that you trust",
];

function read(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw unreadable(file, error);
  }
}

/** A file that was named must exist. libpq's default one is used if it does. */
function contentOf(
  named: string | undefined,
  defaultName: string,
): Buffer | undefined {
  if (named) return read(named);
  const { APPDATA } = process.env;
  const file = join(
    APPDATA ? join(APPDATA, "postgresql") : join(homedir(), ".postgresql"),
    defaultName,
  );
  return existsSync(file) ? read(file) : undefined;
}

/**
 * Returns the authority that the server is checked against, and what this
 * client shows of itself.
 */
function certificates(parameters: Parameters): ConnectionOptions {
  const {
    sslrootcert,
    sslcrl,
    sslcert,
    sslkey,
    sslidentity,
    sslpassword: passphrase,
  } = parameters;
  const key = sslidentity ? undefined : contentOf(sslkey, "postgresql.key");
  // To Prisma `sslcert` is the server's authority. Without a key it cannot be the client's certificate.
  const root = sslrootcert ?? (key ? undefined : sslcert);
  const ca = root === "system" ? undefined : contentOf(root, "root.crt");
  const cert = key && contentOf(sslcert, "postgresql.crt");
  const crl = (ca || sslcrl) && contentOf(sslcrl, "root.crl");
  return {
    ...(ca && { ca }),
    ...(crl && { crl }),
    ...(cert && { cert, key, passphrase }),
    ...(sslidentity && { pfx: read(sslidentity), passphrase }),
  };
}

/**
 * Returns the ways to connect, in the order in which they are tried. `false`
 * means without TLS.
 */
export function tlsAttempts(
  parameters: Parameters,
  host: string,
): (ConnectionOptions | false)[] {
  const usesSystemRoots = parameters.sslrootcert === "system";
  const mode =
    parameters.sslmode ??
    (usesSystemRoots || !isOnThisMachine(host) ? "verify-full" : "prefer");
  const refuse = (problem: string) => new Failure(Exit.Usage, problem);
  if (usesSystemRoots && mode !== "verify-full")
    throw refuse("sslrootcert=system needs sslmode=verify-full");
  if (
    parameters.sslnegotiation === "direct" &&
    ["disable", "allow", "prefer"].includes(mode)
  ) {
    throw refuse(
      "sslnegotiation=direct needs sslmode=require, or a stricter one",
    );
  }
  if (mode === "disable" || host.startsWith("/")) return [false];

  const files = certificates(parameters);
  // Anybody can get a certificate from a public authority, so those prove nothing without the name.
  if (mode === "verify-ca" && !files.ca)
    throw refuse("sslmode=verify-ca needs sslrootcert, the authority's file");
  const { ssl_min_protocol_version: oldest, ssl_max_protocol_version: newest } =
    parameters;
  const tls: ConnectionOptions = {
    ...files,
    rejectUnauthorized:
      mode === "verify-full" ||
      (mode !== "no-verify" && files.ca !== undefined),
    ...(mode !== "verify-full" && { checkServerIdentity: () => undefined }),
    ...(oldest && { minVersion: oldest as SecureVersion }),
    ...(newest && { maxVersion: newest as SecureVersion }),
  };
  if (mode === "allow") return [false, tls];
  return mode === "prefer" ? [tls, false] : [tls];
}
