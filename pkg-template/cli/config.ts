/** Finds and reads the config file. What it passes on to `createGate` is checked there, by the core. */

import { existsSync } from "node:fs";
import { fromEnvironment, Variable } from "./environment.js";
import { UsageError } from "./failure.js";
import { readSettings, type Setting } from "./settings.js";

export const CONFIG_NAMES = ["governed-tools.yaml", "governed-tools.yml", "governed-tools.json"] as const;

/** The keys that are `createGate` options of the same name. */
const GATE_KEYS = [
  "policy",
  "payments",
  "paymentApproval",
  "keeperhub",
  "users",
  "jwtPublicKey",
  "memoryLimit",
] as const;
export const CONFIG_KEYS = [...GATE_KEYS, "database", "signingKeyFile", "serve", "mcp"] as const;

/** Where each option of a gate was written. */
export type GateSettings = Partial<Record<(typeof GATE_KEYS)[number], Setting>>;

export interface Config {
  /** The whole file. A command reads its own section from here. */
  root: Setting;
  gate: GateSettings;
  database: string | undefined;
  signingKeyFile: string | undefined;
  serve: { host: string; port: number; allowedOrigins: string[] };
}

export const MAX_PORT = 65_535;
export const DEFAULT_HOST = "127.0.0.1";
export const DEFAULT_PORT = 8740;

export const configOption = { config: { type: "string", short: "c" } } as const;
export const CONFIG_HELP = `  -c, --config FILE  default: $${Variable.Config}, or ${CONFIG_NAMES[0]} (.yml, .json) here`;

/** The file named by `--config` or the environment, else the one in this folder, if there is one. */
export function findConfig(flag: string | undefined): string | undefined {
  const named = flag ?? fromEnvironment(Variable.Config);
  if (named !== undefined) return named;
  const found = CONFIG_NAMES.filter((name) => existsSync(name));
  if (found.length > 1) throw new UsageError(`${found.join(" and ")} are both here; choose with --config`);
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

function refuseSecrets(root: Setting): void {
  const secrets: [Setting, string][] = [
    [root.at("signingKey"), `use signingKeyFile, or set ${Variable.SigningKey}`],
    [root.at("keeperhub", "token"), `set ${Variable.KeeperHubToken}`],
    ...root
      .at("users")
      .items()
      .map((user): [Setting, string] => [user.at("apiKey"), "give the key's SHA-256 as apiKeySha256"]),
  ];
  for (const [secret, instead] of secrets) {
    if (secret.given) throw secret.mistake(`a secret does not belong in this file; ${instead}`);
  }
}

function readOrigin(setting: Setting): string {
  const text = setting.text() ?? "";
  // Browsers send exactly this form, so any other would silently never match.
  if (URL.canParse(text) && new URL(text).origin === text) return text;
  throw setting.mistake(
    "must be an origin such as https://app.example.com, with no path, wildcard or final slash",
  );
}

function readServe(serve: Setting): Config["serve"] {
  serve.keys(["host", "port", "allowedOrigins"]);
  return {
    host: serve.at("host").text() ?? DEFAULT_HOST,
    port: serve.at("port").wholeNumber(MAX_PORT) ?? DEFAULT_PORT,
    allowedOrigins: serve.at("allowedOrigins").items().map(readOrigin),
  };
}

/** A policy is written in place, or is the name of its own file. */
function inPlaceOrFile(setting: Setting): Setting {
  const file = typeof setting.value === "string" ? setting.fileName() : undefined;
  if (file === undefined) return setting;
  if (!existsSync(file)) throw setting.mistake(`there is no file ${file}`);
  return readSettings(file);
}

export function readConfig(root: Setting): Config {
  refuseSecrets(root);
  root.keys(["$schema", ...CONFIG_KEYS]);
  const gate: GateSettings = {};
  for (const key of GATE_KEYS) {
    const setting = root.at(key);
    // A key with nothing after it is null in YAML, which must not read as "no rule".
    if (setting.value === null) throw setting.mistake("has no value; give it one, or remove the key");
    if (setting.given) gate[key] = key === "policy" || key === "payments" ? inPlaceOrFile(setting) : setting;
  }
  const database = root.at("database");
  if (database.value === ":memory:") throw database.mistake("must be a file; to keep nothing, use --memory");
  return {
    root,
    gate,
    database: database.fileName(),
    signingKeyFile: root.at("signingKeyFile").fileName(),
    serve: readServe(root.at("serve")),
  };
}
