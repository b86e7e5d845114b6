/** A `postgres://` URL, read as libpq reads it. No message quotes a value, since the URL may hold a password. */

import {
  expectedOf,
  isIgnored,
  isParameter,
  type Parameters,
} from "./postgres-parameters.js";

export interface PostgresUrl {
  parameters: Parameters;
  /** The server, database, schema and tenant, which are safe to print. */
  name: string;
  hasSecret: boolean;
}

type Mistake = (problem: string) => Error;

/**
 * An `@` in the host or the database is refused, since it means that a password was cut short and its rest would
 * be printed. What follows a `+` in the scheme is the driver that SQLAlchemy would use.
 */
const SHAPE = new RegExp(
  [
    "^(?:postgres(?:ql)?|postgis)(?:\\+\\w+)?://",
    "(?:(?<user>[^:@/]*)(?::(?<password>[^@/]*))?@)?",
    "(?<host>\\[[^\\]@]+\\]|[^:@/?,]*)(?::(?<port>\\d+))?",
    "(?:/(?<dbname>[^@?]*)|(?!.*@))(?:\\?(?<query>.*))?$",
  ].join(""),
);
const FORM =
  "must be like postgres://USER@HOST:PORT/DATABASE, with one host, and any @, / or % within a part percent-encoded";
/** An unset shell variable must not read as the default of one of these. */
const NEVER_EMPTY = [
  "tenant",
  "schema",
  "sslmode",
  "ssl",
  "sslaccept",
  "channel_binding",
  "require_auth",
];
const SSL_WORDS: Record<string, string> = {
  true: "require",
  1: "require",
  false: "disable",
  0: "disable",
};

/**
 * Matches anything with a scheme, so that a mistyped URL is not taken for the
 * name of a file.
 */
export const isUrl = (text: string): boolean =>
  /^\s*[a-z][\w+:]+:\/\//i.test(text);

const hasSecret = ({ password, sslpassword }: Parameters) =>
  (password ?? sslpassword) !== undefined;

/** Returns false for a name that is not known. */
function put(
  parameters: Parameters,
  [name = "", encoded]: (string | undefined)[],
  mistake: Mistake,
): boolean {
  if (isIgnored(name)) return true;
  if (!isParameter(name)) return false;
  if (!encoded) {
    if (NEVER_EMPTY.includes(name)) throw mistake(`has an empty ${name}`);
    return true;
  }
  try {
    parameters[name] = decodeURIComponent(encoded);
  } catch {
    throw mistake(`has a wrong ${name}; a % within it must be percent-encoded`);
  }
  const expected = expectedOf(name, parameters[name]);
  if (expected) throw mistake(`has a wrong ${name}; expected ${expected}`);
  return true;
}

/** Puts other drivers' words into libpq's. */
function translated(
  { ssl, sslaccept, unix_sock, ...parameters }: Parameters,
  mistake: Mistake,
): Parameters {
  if (ssl !== undefined) parameters.sslmode ??= SSL_WORDS[ssl] ?? ssl;
  if (sslaccept === "accept_invalid_certs") parameters.sslmode ??= "require";
  if (sslaccept === "strict") {
    if (parameters.sslmode === "disable")
      throw mistake("has sslaccept=strict, but also turns TLS off");
    parameters.sslmode = "verify-full";
  }
  const [, host, port] = unix_sock?.match(/^(.+)\/\.s\.PGSQL\.(\d+)$/) ?? [];
  return host && port ? { ...parameters, host, port } : parameters;
}

function nameOf({
  host = "",
  port,
  dbname = "",
  schema,
  tenant,
}: Parameters): string {
  const query = [schema && `schema=${schema}`, tenant && `tenant=${tenant}`]
    .filter(Boolean)
    .join("&");
  return `postgres://${port === undefined ? host : `${host}:${port}`}/${dbname}${query && `?${query}`}`;
}

export function readPostgresUrl(text: string, mistake: Mistake): PostgresUrl {
  const groups = SHAPE.exec(text)?.groups;
  if (!groups) throw mistake(FORM);
  const { query = "", ...parts } = groups;
  const given: Parameters = {};
  for (const part of Object.entries(parts)) put(given, part, mistake);
  const pairs = query.split("&").filter(Boolean);
  for (const [index, pair] of pairs.entries()) {
    const [name = "", value] = pair.split(/=(.*)/s);
    if (put(given, [name, value], mistake)) continue;
    // A password that was not percent-encoded may have run on into this name.
    const followsPassword = /^(ssl)?password=/.test(pairs[index - 1] ?? "");
    const isQuotable =
      /^[\w.-]{1,40}$/.test(name) && !followsPassword && !query.includes("@");
    const which = isQuotable
      ? `the parameter ${name}`
      : `a parameter, number ${index + 1} after the ?,`;
    throw mistake(
      `has ${which} that is not supported; docs/postgres.md lists those that are`,
    );
  }
  const parameters = translated(given, mistake);
  return {
    parameters,
    name: nameOf(parameters),
    hasSecret: hasSecret(parameters),
  };
}
