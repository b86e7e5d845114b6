/** libpq's `sslmode`. The driver's own reading of it differs: it never falls back, and always verifies. */

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions } from "node:tls";
import { Exit, Failure } from "./failure.js";
import { type PostgresUrl, SSL_MODES } from "./postgres-url.js";
import { readText } from "./text-file.js";

/** A file that was named must exist. libpq's default one is used if it does. */
function contentOf(named: string | undefined, defaultName: string): string | undefined {
  if (named) return readText(named);
  const { APPDATA } = process.env;
  const file = join(APPDATA ? join(APPDATA, "postgresql") : join(homedir(), ".postgresql"), defaultName);
  return existsSync(file) ? readText(file) : undefined;
}

/** The ways to connect, in the order in which they are tried. False is without TLS. */
export function tlsAttempts({ parameters }: PostgresUrl, host: string): (ConnectionOptions | false)[] {
  const { PGSSLMODE, PGSSLROOTCERT, PGSSLCERT, PGSSLKEY } = process.env;
  const { sslrootcert = PGSSLROOTCERT, sslcert = PGSSLCERT, sslkey = PGSSLKEY } = parameters;
  const usesSystemRoots = sslrootcert === "system";
  const mode = parameters.sslmode ?? (PGSSLMODE || (usesSystemRoots ? "verify-full" : "prefer"));
  const refuse = (problem: string) => new Failure(Exit.Usage, problem);
  if (!SSL_MODES.includes(mode)) throw refuse(`PGSSLMODE must be one of: ${SSL_MODES.join(", ")}`);
  if (usesSystemRoots && mode !== "verify-full") throw refuse("sslrootcert=system needs sslmode=verify-full");
  if (mode === "disable" || host.startsWith("/")) return [false];

  const ca = usesSystemRoots ? undefined : contentOf(sslrootcert, "root.crt");
  const isVerified = usesSystemRoots || ca !== undefined;
  if (mode.startsWith("verify") && !isVerified) {
    throw refuse(`sslmode=${mode} needs sslrootcert: the authority's file, or "system" for the public ones`);
  }
  const cert = contentOf(sslcert, "postgresql.crt");
  const tls: ConnectionOptions = {
    rejectUnauthorized: isVerified,
    ...(ca !== undefined && { ca }),
    ...(cert !== undefined && { cert, key: contentOf(sslkey, "postgresql.key") }),
    ...(mode !== "verify-full" && { checkServerIdentity: () => undefined }),
  };
  if (mode === "allow") return [false, tls];
  return mode === "prefer" ? [tls, false] : [tls];
}
