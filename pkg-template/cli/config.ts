/** Finds the config file and the files that it names. The core checks what they say. */

import { existsSync, realpathSync } from "node:fs";
import { type CommandSettings, readCommandSettings } from "../lib/internal.js";
import { fromEnvironment, Variable } from "./environment.js";
import { Exit, Failure, UsageError } from "./failure.js";
import { isUrl, type PostgresUrl, readPostgresUrl } from "./postgres-url.js";
import { readSettings, type Setting } from "./settings.js";
import { tracing } from "./trace.js";

export const CONFIG_NAMES = [
  "governed-tools.yaml",
  "governed-tools.yml",
  "governed-tools.json",
] as const;
export const TESTS_NAMES = [
  "policy.test.yaml",
  "policy.test.yml",
  "policy.test.json",
] as const;

/** The keys that are `createGate` options of the same name. */
const GATE_KEYS = [
  "policy",
  "payments",
  "paymentApproval",
  "keeperhub",
  "users",
  "jwtPublicKey",
  "keep",
  "deniedInput",
  "notify",
  "publicUrl",
  "memoryLimit",
  "rateLimit",
] as const;
export const CONFIG_KEYS = [
  ...GATE_KEYS,
  "name",
  "database",
  "signingKeyFile",
  "retention",
  "serve",
  "mcp",
  "hook",
] as const;

/** Where each option of a gate was written. */
export type GateSettings = Partial<Record<(typeof GATE_KEYS)[number], Setting>>;

/** A loaded config. Its file names are relative to the current folder. */
export interface Config extends CommandSettings {
  /** The whole file. A command reads its own section from here. */
  root: Setting;
  /** What a database knows this config by: its key `name`, or else its path. */
  name: string;
  /** The real path of its file. */
  path: string;
  gate: GateSettings;
  /** The database in use: a file, or a URL's printable name. */
  database: string | null;
  /** This is set if the database is PostgreSQL. */
  postgres: PostgresUrl | null;
  /** The file that the config names, even where the environment's URL outranks it. */
  sqliteFile: string | null;
  /** Set by a command that opens the database for a single call. */
  shortLived?: boolean;
  /** Set by a command that uses the database without starting the config's gate. */
  visitor?: boolean;
  /** Set by `serve`. */
  served?: boolean;
}

export const { host: DEFAULT_HOST, port: DEFAULT_PORT } = readCommandSettings(
  {},
).serve;

export const configOption = { config: { type: "string", short: "c" } } as const;
export const CONFIG_HELP = `  -c, --config FILE  default: $${Variable.Config}, or ${CONFIG_NAMES[0]} (.yml, .json) here`;

export const takeOverOption = { "take-over": { type: "boolean" } } as const;
export const TAKE_OVER_HELP =
  "  --take-over        apply this config even if another has set up the database, or has replaced this one";

/**
 * Returns the file named by `--config` or the environment, else the one in this
 * folder, if there is one.
 */
export function findConfig(flag: string | undefined): string | undefined {
  const named = flag ?? fromEnvironment(Variable.Config);
  if (named !== undefined) return named;
  const found = CONFIG_NAMES.filter((name) => existsSync(name));
  if (found.length > 1)
    throw new UsageError(
      `${found.join(" and ")} are both here; choose with --config`,
    );
  return found[0];
}

export function loadConfig(flag: string | undefined): Config {
  const file = findConfig(flag);
  if (file === undefined) {
    throw new UsageError(
      `there is no ${CONFIG_NAMES[0]} here; give --config FILE, or run "governed-tools init"`,
    );
  }
  return readConfig(readSettings(file));
}

/** A policy is written in place, or is the name of its own file. */
export function inPlaceOrFile(setting: Setting): Setting {
  if (typeof setting.value !== "string") return setting;
  const file = setting.fileNamed(setting.value);
  if (!existsSync(file)) throw setting.mistake(`there is no file ${file}`);
  return readSettings(file);
}

function urlInConfig(setting: Setting): PostgresUrl | null {
  if (typeof setting.value !== "string" || !isUrl(setting.value)) return null;
  const url = readPostgresUrl(setting.value, (problem) =>
    setting.mistake(problem),
  );
  if (!url.hasSecret) return url;
  const instead = `put the whole URL in ${Variable.DatabaseUrl}, or the password in PGPASSWORD`;
  throw setting.mistake(`a secret does not belong in this file; ${instead}`);
}

function urlInEnvironment(): PostgresUrl | null {
  const text = fromEnvironment(Variable.DatabaseUrl);
  if (text === undefined) return null;
  return readPostgresUrl(
    text,
    (problem) => new Failure(Exit.Usage, `${Variable.DatabaseUrl} ${problem}`),
  );
}

/** Reads a config. Of the gate's options it reads only `gateKeys`. */
export function readConfig(
  root: Setting,
  gateKeys: readonly (keyof GateSettings)[] = GATE_KEYS,
): Config {
  // This comes first, because the core's complaints may quote a part of the URL.
  const ownUrl = urlInConfig(root.at("database"));
  const settings = tracing(root, () => readCommandSettings(root.value));
  const gate: GateSettings = {};
  for (const key of gateKeys) {
    const setting = root.at(key);
    if (setting.given)
      gate[key] =
        key === "policy" || key === "payments"
          ? inPlaceOrFile(setting)
          : setting;
  }
  const { database, signingKeyFile } = settings;
  const postgres = urlInEnvironment() ?? ownUrl;
  const sqliteFile = database && !ownUrl ? root.fileNamed(database) : null;
  const path = realpathSync(root.file);
  return {
    ...settings,
    root,
    name: settings.name ?? path,
    path,
    gate,
    database: postgres?.name ?? sqliteFile,
    postgres,
    sqliteFile,
    signingKeyFile: signingKeyFile ? root.fileNamed(signingKeyFile) : null,
  };
}
