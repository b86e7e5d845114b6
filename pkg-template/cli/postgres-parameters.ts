/** The parameters that a `postgres://` URL may have: libpq's, ours, and those that hosts and ORMs add. */

export const SSL_MODES = [
  "disable",
  "allow",
  "prefer",
  "require",
  "verify-ca",
  "verify-full",
  "no-verify",
];

interface Meaning {
  /** libpq's variable, which stands in where the URL leaves the parameter out. */
  variable?: string;
  /** The values that can be honoured. By default, any text can. */
  takes?: string[] | { pattern: RegExp; inWords: string };
}

const NUMBER = { pattern: /^\d{1,6}$/, inWords: "a whole number" };
const TLS_VERSIONS = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];
const METHOD = "(?:password|md5|gss|sspi|scram-sha-256|oauth|none)";

const MEANINGS = {
  host: {
    variable: "PGHOST",
    takes: { pattern: /^[^,]*$/, inWords: "one host" },
  },
  port: { variable: "PGPORT", takes: NUMBER },
  user: {},
  password: {},
  dbname: {},
  options: {},
  application_name: {},
  fallback_application_name: {},
  connect_timeout: { variable: "PGCONNECT_TIMEOUT", takes: NUMBER },
  keepalives: { takes: ["0", "1"] },
  keepalives_idle: { takes: NUMBER },
  target_session_attrs: {
    variable: "PGTARGETSESSIONATTRS",
    takes: ["any", "read-write", "primary"],
  },
  channel_binding: {
    variable: "PGCHANNELBINDING",
    takes: ["disable", "prefer", "require"],
  },
  require_auth: {
    variable: "PGREQUIREAUTH",
    takes: {
      pattern: new RegExp(`^(!?)${METHOD}(?:,\\1${METHOD})*$`),
      inWords:
        "a list of methods, such as scram-sha-256, with a ! before all of them or none",
    },
  },
  gssencmode: { variable: "PGGSSENCMODE", takes: ["disable", "prefer"] },
  sslmode: { variable: "PGSSLMODE", takes: SSL_MODES },
  sslnegotiation: {
    variable: "PGSSLNEGOTIATION",
    takes: ["postgres", "direct"],
  },
  sslrootcert: { variable: "PGSSLROOTCERT" },
  sslcrl: { variable: "PGSSLCRL" },
  sslcert: { variable: "PGSSLCERT" },
  sslkey: { variable: "PGSSLKEY" },
  sslpassword: {},
  sslsni: { takes: ["1"] },
  ssl_min_protocol_version: {
    variable: "PGSSLMINPROTOCOLVERSION",
    takes: TLS_VERSIONS,
  },
  ssl_max_protocol_version: {
    variable: "PGSSLMAXPROTOCOLVERSION",
    takes: TLS_VERSIONS,
  },
  // This one is ours.
  tenant: {},
  // These are Prisma's.
  schema: {},
  connection_limit: {
    takes: { pattern: /^[1-9]\d*$/, inWords: "a number from 1" },
  },
  sslaccept: { takes: ["strict", "accept_invalid_certs"] },
  sslidentity: {},
  // Other drivers' words for `sslmode`, and for a socket.
  ssl: { takes: ["true", "1", "false", "0", ...SSL_MODES] },
  unix_sock: {
    takes: {
      pattern: /^\/.+\/\.s\.PGSQL\.\d+$/,
      inWords: "a path that ends in /.s.PGSQL.PORT",
    },
  },
} satisfies Record<string, Meaning>;

export type Parameter = keyof typeof MEANINGS;
export type Parameters = Partial<Record<Parameter, string>>;

/** None of these says where to connect, or how safely. They tune another program's driver, or label a link. */
const IGNORED = new Set([
  // libpq
  ...[
    "client_encoding",
    "keepalives_interval",
    "keepalives_count",
    "tcp_user_timeout",
    "sslcompression",
  ],
  // Prisma
  ...["pgbouncer", "pool_timeout", "socket_timeout", "statement_cache_size"],
  ...["max_connection_lifetime", "max_idle_connection_lifetime"],
  // Supabase and Vercel
  ...["supa", "workaround"],
  // node-postgres, SQLAlchemy, Rails and Doctrine
  ...[
    "uselibpqcompat",
    "prepared_statement_cache_size",
    "pool",
    "encoding",
    "prepared_statements",
  ],
  ...["serverVersion", "charset"],
]);

export const isParameter = (name: string): name is Parameter =>
  Object.hasOwn(MEANINGS, name);
export const isIgnored = (name: string): boolean => IGNORED.has(name);

/**
 * Returns what the value should have been, or `undefined` if it is acceptable.
 */
export function expectedOf(name: Parameter, value: string): string | undefined {
  const { takes }: Meaning = MEANINGS[name];
  if (Array.isArray(takes))
    return takes.includes(value) ? undefined : `one of: ${takes.join(", ")}`;
  if (name === "port" && Number(value) >= 2 ** 16)
    return "a number under 65536";
  return takes?.pattern.test(value) === false ? takes.inWords : undefined;
}

/** The driver reads the variables of the user, the password and the database itself. */
export function withVariables(
  given: Parameters,
  mistake: (problem: string) => Error,
): Parameters {
  const parameters = { ...given };
  for (const [name, { variable }] of Object.entries(MEANINGS) as [
    Parameter,
    Meaning,
  ][]) {
    const value = variable && process.env[variable];
    if (!value || given[name] !== undefined) continue;
    const expected = expectedOf(name, value);
    if (expected) throw mistake(`${variable} must be ${expected}`);
    parameters[name] = value;
  }
  return parameters;
}
