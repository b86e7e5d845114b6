/** A `postgres://` URL, read as libpq reads it. No message quotes it, since it may hold a password. */

const PARAMETERS = [
  "host",
  "port",
  "user",
  "password",
  "dbname",
  "sslmode",
  "sslrootcert",
  "sslcert",
  "sslkey",
  "options",
  "application_name",
  "tenant",
] as const;
type Parameter = (typeof PARAMETERS)[number];

export const SSL_MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

export interface PostgresUrl {
  parameters: Partial<Record<Parameter, string>>;
  /** The server, database and tenant, which are safe to print. */
  name: string;
}

/** A second `@` is refused, since it means that a password was cut short and its rest would be printed. */
const SHAPE = new RegExp(
  [
    "^postgres(?:ql)?://",
    "(?:(?<user>[^:@/]*)(?::(?<password>[^@/]*))?@)?",
    "(?<host>\\[[^\\]@]+\\]|[^:@/?,]*)(?::(?<port>\\d+))?",
    "(?:/(?<dbname>[^@?]*))?(?:\\?(?<query>[^@]*))?$",
  ].join(""),
);
const FORM =
  "must be like postgres://USER@HOST:PORT/DATABASE, with one host, and any @, / or % within a part percent-encoded";

/** Anything with a scheme, so that a mistyped URL is not taken for the name of a file. */
export const isUrl = (text: string): boolean => /^\s*[a-z][\w+:]+:\/\//i.test(text);

export function readPostgresUrl(text: string, mistake: (problem: string) => Error): PostgresUrl {
  const groups = SHAPE.exec(text)?.groups;
  if (!groups) throw mistake(FORM);
  const { query, ...parts } = groups;
  const pairs = query ? query.split("&").map((pair) => pair.split(/=(.*)/s)) : [];
  const parameters: PostgresUrl["parameters"] = {};
  for (const [key, value] of [...Object.entries(parts), ...pairs]) {
    const name = PARAMETERS.find((known) => known === key);
    if (!name) throw mistake(`has an unknown parameter; expected one of: ${PARAMETERS.join(", ")}`);
    // An unset shell variable must not read as the default tenant, or as the default sslmode.
    if (!value && (name === "tenant" || name === "sslmode")) throw mistake(`has an empty ${name}`);
    try {
      if (value) parameters[name] = decodeURIComponent(value);
    } catch {
      throw mistake(FORM);
    }
  }
  const { host = "", port, dbname = "", tenant, sslmode } = parameters;
  if (port !== undefined && !(/^\d+$/.test(port) && Number(port) < 2 ** 16))
    throw mistake("has a wrong port");
  if (sslmode !== undefined && !SSL_MODES.includes(sslmode)) {
    throw mistake(`has an unknown sslmode; expected one of: ${SSL_MODES.join(", ")}`);
  }
  const server = port === undefined ? host : `${host}:${port}`;
  return { parameters, name: `postgres://${server}/${dbname}${tenant ? `?tenant=${tenant}` : ""}` };
}
