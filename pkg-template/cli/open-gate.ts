/** Makes a gate from settings, and traces the core's complaints back to the files. */

import { existsSync } from "node:fs";
import { isRecord } from "../common/is-record.js";
import {
  type Gate,
  type GateOptions,
  GovernedToolsError,
  type OpenGateOptions,
  openGate,
} from "../lib/index.js";
import type { Config, GateSettings } from "./config.js";
import { type Database, openDatabase } from "./database.js";
import { fromEnvironment, Variable } from "./environment.js";
import { Exit, Failure } from "./failure.js";
import {
  fromVariable,
  mistakeInVariable,
  notifyOption,
  standIn,
} from "./notify.js";
import { migrationProgress } from "./progress.js";
import { headShelves } from "./saved-heads.js";
import type { Setting } from "./settings.js";
import { readText } from "./text-file.js";
import { isLocated, mistakeIn } from "./trace.js";

export interface OpenGate {
  gate: Gate;
  /** Signs the head of the chain, and closes the database. */
  close(): Promise<void>;
}

function settingFor(
  settings: GateSettings,
  option: unknown,
): Setting | undefined {
  return Object.entries(settings).find(([name]) => name === option)?.[1];
}

/** Only editors need `$schema`, and the daemon's format has no place for it. */
export function withoutSchema(payments: unknown): unknown {
  if (!isRecord(payments)) return payments;
  const { $schema: _, ...rest } = payments;
  return rest;
}

function optionsFrom(
  settings: GateSettings,
  keeperHubToken: string | undefined,
  lookup = fromVariable,
): GateOptions {
  const options = Object.fromEntries(
    Object.entries(settings).map(([name, { value }]) => [name, value]),
  );
  if (isRecord(options.keeperhub))
    options.keeperhub = { ...options.keeperhub, token: keeperHubToken };
  if (settings.notify) options.notify = notifyOption(settings.notify, lookup);
  if (settings.payments) options.payments = withoutSchema(options.payments);
  return options;
}

/**
 * Runs work, and adds to any complaint about an option the place where that
 * option was written.
 */
async function traced<Result>(
  settings: GateSettings,
  attempt: Promise<Result>,
  signingKeySource = "",
): Promise<Result> {
  try {
    return await attempt;
  } catch (error) {
    if (!isLocated(error)) throw error;
    const { problem } = error;
    const [option, ...rest] = error.path;
    if (option === "signingKey")
      throw new Failure(Exit.Usage, `${signingKeySource}: ${problem}`);
    if (option === "keeperhub" && rest[0] === "token") {
      throw new Failure(Exit.Usage, `${Variable.KeeperHubToken}: ${problem}`);
    }
    const setting = settingFor(settings, option);
    const inVariable =
      option === "notify" &&
      setting &&
      mistakeInVariable(setting, rest, problem);
    if (inVariable) throw inVariable;
    throw setting ? mistakeIn(setting.at(...rest), error) : error;
  }
}

function build(
  settings: GateSettings,
  options: OpenGateOptions,
  signingKeySource?: string,
): Promise<Gate> {
  // A gate without a database is one that --memory asked for, or one that only checks the settings.
  return traced(
    settings,
    openGate({ store: "memory", ...options }),
    signingKeySource,
  );
}

/** A gate's warnings, each with its file and line. */
export interface Findings {
  /** What cannot work as it is written. */
  problems: string[];
  /** What works, but perhaps not as its writer meant. */
  advice: string[];
}

/**
 * Throws the first mistake, or returns the warnings. It needs no secret, and
 * touches no database.
 */
export async function checkSettings(settings: GateSettings): Promise<Findings> {
  // The gate would print them itself, without their places.
  const { warn } = console;
  console.warn = () => {};
  try {
    const { warningDetails } = await build(settings, {
      ...optionsFrom(settings, "wfb_never_sent", standIn),
      command: {
        config: "",
        isServe: false,
        isVisitor: false,
        takesOver: false,
      },
    });
    const findings: Findings = { problems: [], advice: [] };
    for (const { message, path, problem, isAdvice } of warningDetails) {
      const [option, ...rest] = path;
      const placed = settingFor(settings, option)
        ?.at(...rest)
        .mistake(problem).message;
      findings[isAdvice ? "advice" : "problems"].push(placed ?? message);
    }
    return findings;
  } finally {
    console.warn = warn;
  }
}

export function signingKeyOf(
  config: Config,
): { pem: string; source: string } | undefined {
  const pem = fromEnvironment(Variable.SigningKey);
  if (pem !== undefined) return { pem, source: Variable.SigningKey };
  const file = config.signingKeyFile;
  return file === null ? undefined : { pem: readText(file), source: file };
}

function keeperHubTokenFor({ keeperhub }: GateSettings): string | undefined {
  const token = fromEnvironment(Variable.KeeperHubToken);
  if (keeperhub && token === undefined)
    throw keeperhub.mistake(
      `needs its webhook key in ${Variable.KeeperHubToken}`,
    );
  return token;
}

/** A gate that is served has a rate limit even if its config names none. */
function optionsToRun(config: Config, takesOver = false): OpenGateOptions {
  const { name, path, gate, served = false, visitor = false } = config;
  return {
    ...(served && { rateLimit: {} }),
    ...optionsFrom(gate, keeperHubTokenFor(gate)),
    command: {
      config: name,
      path,
      isServe: served,
      isVisitor: visitor,
      takesOver,
    },
  };
}

/**
 * Returns the config's workflow, checked as a gate checks it, for a command
 * that starts it without a gate.
 */
export async function keeperHubOf({
  keeperhub,
}: GateSettings): Promise<GateOptions["keeperhub"]> {
  if (!keeperhub) return undefined;
  const options = optionsFrom({ keeperhub }, keeperHubTokenFor({ keeperhub }));
  await build({ keeperhub }, options);
  return options.keeperhub;
}

function adviceOn({ code }: GovernedToolsError): string[] {
  const advice = `After a rollover with --new-key, also an interrupted one, give that key as signingKeyFile or in ${Variable.SigningKey}.`;
  return code === "store_key_mismatch" ? [advice] : [];
}

async function openStored(
  config: Config,
  otherwise: string,
  requireFit: (database: Database) => Promise<void>,
  takesOver = false,
): Promise<OpenGate> {
  if (config.database === null)
    throw config.root
      .at("database")
      .mistake(`is required; set it, or ${otherwise}`);
  const key = signingKeyOf(config);
  if (key === undefined) {
    throw config.root
      .at("signingKeyFile")
      .mistake(
        `is required with a database, unless ${Variable.SigningKey} is set`,
      );
  }
  const options = { ...optionsToRun(config, takesOver), signingKey: key.pem };
  const database = await openDatabase(
    config.postgres ?? config.database,
    otherwise,
  );
  const progress = migrationProgress(config.database);
  try {
    await requireFit(database);
    const { shortLived = false } = config;
    const stored = {
      ...options,
      store: database.store,
      onProgress: progress.update,
      shortLived,
      headShelves: headShelves(config),
    };
    const gate = await build(config.gate, stored, key.source).finally(
      progress.clear,
    );
    const close = async () => {
      try {
        await gate.close();
      } finally {
        await database.close();
      }
    };
    return { gate, close };
  } catch (error) {
    await database.close();
    throw error instanceof GovernedToolsError
      ? new Failure(
          Exit.Failed,
          `${config.database}: ${error.message}`,
          adviceOn(error),
        )
      : error;
  }
}

/** Returns every option but the store, and where the signing key came from. */
function optionsOf(config: Config): [OpenGateOptions, string | undefined] {
  const key = signingKeyOf(config);
  const options = optionsToRun(config);
  return [{ ...options, ...(key && { signingKey: key.pem }) }, key?.source];
}

async function openInMemory(config: Config): Promise<OpenGate> {
  const gate = await build(config.gate, ...optionsOf(config));
  return { gate, close: async () => gate.close() };
}

/** If this rejects, the gate keeps the options that it had. */
export async function reloadGate(gate: Gate, config: Config): Promise<void> {
  const [options, keySource] = optionsOf(config);
  await traced(config.gate, gate.reload(options), keySource);
}

interface StartFlags {
  memory?: boolean | undefined;
  "take-over"?: boolean | undefined;
}

/**
 * Opens the gate that a config describes, with its policy, payments and users
 * applied. It rejects if the core finds that the database is another config's.
 * Warnings go to standard error.
 */
export async function openConfiguredGate(
  config: Config,
  { memory = false, "take-over": takesOver = false }: StartFlags,
): Promise<OpenGate> {
  if (memory) return openInMemory(config);
  return openStored(
    config,
    "use --memory, which forgets everything on exit",
    async (database) => {
      const destination = database.movedTo();
      if (destination === undefined) return;
      throw new Failure(
        Exit.Failed,
        `${config.database} was moved to ${destination}; use that as the database`,
      );
    },
    takesOver,
  );
}

/**
 * Opens the gate in a config's database as it stands: no policy or list of
 * users is applied, and KeeperHub is never called.
 */
export async function visitGate(
  config: Config,
  otherwise = "reach a running gate with --url",
): Promise<OpenGate> {
  const advice = `"governed-tools serve" makes it; or ${otherwise}`;
  const missing = (what: string) =>
    config.root.at("database").mistake(`there is no ${what} yet; ${advice}`);
  if (
    !config.postgres &&
    config.database !== null &&
    !existsSync(config.database)
  ) {
    throw missing(`file ${config.database}`);
  }
  const { users, keep } = config.gate;
  return openStored(
    {
      ...config,
      visitor: true,
      gate: { ...(users && { users }), ...(keep && { keep }) },
    },
    otherwise,
    async (database) => {
      if (!(await database.hasChain()))
        throw missing(`chain in ${config.database}`);
    },
  );
}
