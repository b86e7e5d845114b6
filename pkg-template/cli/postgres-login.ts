/**
 * Enforces libpq's `channel_binding=require` and `require_auth`. The driver
 * logs in however the server asks it to, so an impostor could ask for the
 * password in clear, or let the client in without proving anything.
 */

import pg from "pg";
import type { Parameters } from "./postgres-parameters.js";

/** The driver's events for the server's requests, by libpq's name for the method. */
const METHODS: Record<string | symbol, string> = {
  authenticationCleartextPassword: "password",
  authenticationMD5Password: "md5",
  authenticationSASL: "scram-sha-256",
};

/** Returns why this way to log in is refused, if it is. */
function objection(
  { channel_binding, require_auth }: Parameters,
  method: string,
  mechanisms: string[] = [],
) {
  const asked =
    method === "none"
      ? "the server did not finish a login"
      : `the server asks for ${method}`;
  if (
    channel_binding === "require" &&
    !mechanisms.includes("SCRAM-SHA-256-PLUS")
  ) {
    return `channel_binding=require needs SCRAM bound to TLS, but ${asked} without that`;
  }
  if (require_auth === undefined) return undefined;
  const isListed = require_auth.replaceAll("!", "").split(",").includes(method);
  return isListed === require_auth.startsWith("!")
    ? `require_auth=${require_auth}, but ${asked}`
    : undefined;
}

/** Stands between the server's messages and the client until the login is over, so a refused one gets no answer. */
function watchLogin(
  connection: pg.Connection,
  parameters: Parameters,
  hasTls: boolean,
): void {
  const { emit } = connection;
  let [isProven, hasFailed] = [false, false];
  connection.emit = (event, ...details) => {
    if (hasFailed && event !== "end") return false;
    const method =
      METHODS[event] ??
      (event === "readyForQuery" && !isProven ? "none" : undefined);
    const problem =
      method &&
      objection(parameters, method, hasTls ? details[0]?.mechanisms : []);
    if (problem) return connection.emit("error", new Error(problem));
    if (event === "readyForQuery") connection.emit = emit;
    if (event === "error") hasFailed = true;
    // SCRAM ends with the server's own proof. If that is wrong, the driver emits an error.
    if (method) isProven = method !== "scram-sha-256";
    if (event === "authenticationSASLFinal") isProven = true;
    const wasHeard = emit.call(connection, event, ...details);
    if (hasFailed) connection.stream.destroy();
    return wasHeard;
  };
}

/** Returns the class of client for a pool with these parameters. */
export function clientClass(parameters: Parameters): new () => pg.Client {
  return class extends pg.Client {
    constructor(config?: pg.ClientConfig) {
      super(config);
      watchLogin(this.connection, parameters, Boolean(config?.ssl));
    }
  };
}
