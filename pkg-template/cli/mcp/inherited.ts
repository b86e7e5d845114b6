/** The environment that a server's program is started with. */

import { Variable } from "../environment.js";

/** Hardly any program starts on Windows without the additional variables. */
const ALWAYS_PASSED =
  process.platform === "win32"
    ? ["PATH", "PATHEXT", "SYSTEMROOT", "COMSPEC"]
    : ["PATH"];
/** The command's own variables, and those by which libpq proves who connects. */
const OF_THE_GATE =
  /^(?:GOVERNED_TOOLS_.*|PG(?:PASSWORD|PASSFILE|SERVICEFILE|SSLCERT|SSLKEY|SSLPASSWORD))$/i;
/** These describe the machine, so a server that names one has no claim to it. */
const OF_THE_MACHINE =
  /^(?:PATH|PATHEXT|HOME|USER|LOGNAME|SHELL|TERM|LANG|LC_\w+|TZ|TMPDIR|TE?MP|XDG_\w+|DISPLAY|(?:HTTPS?|ALL|NO)_PROXY|SSL_CERT_(?:FILE|DIR)|NODE_EXTRA_CA_CERTS|(?:LOCAL)?APPDATA|USER(?:NAME|PROFILE)|HOME(?:DRIVE|PATH)|SYSTEM(?:DRIVE|ROOT)|PROGRAMFILES|COMSPEC)$/i;
const GATE_SECRETS = [
  Variable.ApiKey,
  Variable.DatabaseUrl,
  Variable.SigningKey,
  Variable.KeeperHubToken,
];

/** Either the variables that a program gets, or those that the config gives to others, in which case it gets the rest. */
export type Inheritance = { only: string[] } | { except: string[] };

export function environmentOf(inheritance: Inheritance): NodeJS.ProcessEnv {
  if ("only" in inheritance)
    return Object.fromEntries(
      [...ALWAYS_PASSED, ...inheritance.only].map((name) => [
        name,
        process.env[name],
      ]),
    );
  const ofOthers = inheritance.except
    .filter((name) => !OF_THE_MACHINE.test(name))
    .map((name) => name.toUpperCase());
  // A hosting platform's `DATABASE_URL` is often copied into ours, and stays set.
  const secrets = GATE_SECRETS.map((name) => process.env[name]?.trim()).filter(
    Boolean,
  );
  const isWithheld = (name: string, value = "") =>
    OF_THE_GATE.test(name) ||
    ofOthers.includes(name.toUpperCase()) ||
    secrets.includes(value.trim());
  return Object.fromEntries(
    Object.entries(process.env).filter(
      ([name, value]) => !isWithheld(name, value),
    ),
  );
}
