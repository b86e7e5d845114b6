/** `governed-tools hook`. The host runs a call unless its hook exits with 2, so every failure here does. */

import {
  checkHostCall,
  findCheck,
  type HostCall,
  isGoverned,
  LONGEST_TIMER_MS,
  readHostCall,
  recordHostCall,
} from "../../adapters/claude-hooks.js";
import { type Client, GovernanceDeniedError } from "../../lib/index.js";
import type { HeldRecord, HookSettings } from "../../lib/internal.js";
import { defineCommand, type Flags } from "../command.js";
import {
  CONFIG_HELP,
  findConfig,
  TAKE_OVER_HELP,
  takeOverOption,
} from "../config.js";
import { remoteUrl, targetOptions } from "../connect.js";
import { Variable } from "../environment.js";
import { describe, Exit, UsageError } from "../failure.js";
import { readSettings } from "../settings.js";
import { printJson, visible, warn } from "../terminal.js";
import { type HookTarget, hookTarget } from "./connect.js";
import { readWhole } from "./fetch.js";
import { hostSettings } from "./host-settings.js";
import { readHookSettings } from "./settings.js";
import { takeOver } from "./take-over.js";

/** The shortest default timeout that a version of the host has had. */
const DEFAULT_TIMEOUT_SECONDS = 60;
/** A timer cannot fire while SQLite waits for a lock, which takes up to half of this. */
const MARGIN_MS = 10_000;
/** How long the host may be held up by the records that earlier runs have left. */
const DELIVERY_MS = 2_000;
const TOO_LATE = "the host's timeout is near";
const BLOCK = Exit.Usage;

const HELP = `Usage: governed-tools hook [options]

A hook for Claude Code and the Claude Agent SDK. It reads one event from standard input. It checks the
call of a PreToolUse, and records that of a PostToolUse or a PostToolUseFailure. The config's "hook"
section maps tools to skills.

  --print-settings   print the host's settings that run this hook, with these options
  --timeout SECONDS  the host's timeout, before which the hook blocks the call; default: ${DEFAULT_TIMEOUT_SECONDS}
  --url URL          a running gate, with $${Variable.ApiKey}; default: the config's database
${TAKE_OVER_HELP}
${CONFIG_HELP}

Exit codes: 0 allowed, recorded or kept for later, 2 anything else, which blocks the call.`;

const OPTIONS = {
  ...targetOptions,
  ...takeOverOption,
  "print-settings": { type: "boolean" },
  timeout: { type: "string" },
} as const;

function timeoutSeconds(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  if (!/^[1-9]\d{0,6}$/.test(text))
    throw new UsageError("--timeout must be a whole number of seconds, from 1");
  return Number(text);
}

function configFile(flag: string | undefined): string {
  const file = findConfig(flag);
  if (file === undefined)
    throw new UsageError('give --config FILE, with a "hook" section');
  return file;
}

/** The model reads this. */
function explain(error: unknown, call: HostCall | undefined): string {
  if (error instanceof GovernanceDeniedError) return error.message;
  const hasRun = call !== undefined && call.event !== "PreToolUse";
  const what = hasRun
    ? "has not recorded this call, which did run"
    : "could not check this call, so it is blocked";
  return `governed-tools ${what}: ${describe(error)}`;
}

/** The host shows the error output only of a hook that blocks. It shows a person the `systemMessage` of any other. */
function tell(troubles: string[], exit: Exit): Exit {
  const lines = troubles.map((trouble) => `governed-tools: ${trouble}`);
  if (exit !== Exit.Ok) warn(lines);
  else if (lines.length > 0)
    printJson({ systemMessage: lines.map(visible).join("\n") });
  return exit;
}

async function check(
  client: Client,
  { keeping, secret }: HookTarget,
  settings: HookSettings,
  call: HostCall,
  withinMs: number,
): Promise<void> {
  const allowed = await checkHostCall(client, settings, call, {
    withinMs,
  }).catch((error) => {
    keeping?.records.mirror(client).leave(undefined);
    throw error;
  });
  keeping?.records.noteAllowed(
    client,
    secret,
    call.callRef,
    allowed,
    call.input,
  );
}

async function handleEvent(flags: Flags<typeof OPTIONS>): Promise<Exit> {
  const timeoutMs =
    (timeoutSeconds(flags.timeout) ?? DEFAULT_TIMEOUT_SECONDS) * 1000;
  const lifeMs = Math.min(
    Math.max(timeoutMs - MARGIN_MS, timeoutMs / 2),
    LONGEST_TIMER_MS,
  );
  // This counts from the start of the process, as the host's timeout does.
  const leftMs = () => Math.max(0, lifeMs - process.uptime() * 1000);
  let call: HostCall | undefined;
  let held: HeldRecord | undefined;
  let isRecorded = false;
  let isRefused = false;
  const troubles: string[] = [];
  function report(error: unknown): Exit {
    if (isRecorded) return Exit.Ok;
    held?.leave();
    if (held?.isKept && !isRefused) {
      warn(
        `governed-tools has kept this call's record, and will deliver it later: ${describe(error)}`,
      );
      return Exit.Ok;
    }
    warn(explain(error, call));
    if (held?.isKept)
      warn("The record is kept, and will be tried again in an hour.");
    return BLOCK;
  }
  function fail(error: unknown): never {
    process.exit(tell(troubles, report(error)));
  }
  process.on("uncaughtException", fail);
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"])
    process.on(signal, () => fail(`it got ${signal}`));
  const watchdog = setTimeout(fail, leftMs(), TOO_LATE);
  // The model would be shown a gate's warnings with each denial. `policy check` shows them to a person.
  console.warn = () => {};
  process.removeAllListeners("warning");

  try {
    const isByHand = flags["take-over"] && process.stdin.isTTY;
    const input = isByHand
      ? ""
      : await readWhole(process.stdin, "the hook's input");
    if (flags["take-over"]) {
      await takeOver(readSettings(configFile(flags.config)), remoteUrl(flags));
      // An event is still checked, so the flag in a host's settings lets nothing through.
      if (input.length === 0) return Exit.Ok;
    }
    const hostCall = readHostCall(input);
    call = hostCall;
    const config = readSettings(configFile(flags.config));
    const settings = readHookSettings(config);
    if (!isGoverned(settings, hostCall)) return Exit.Ok;
    const target = hookTarget(
      config,
      remoteUrl(flags),
      settings.agent,
      hostCall,
    );
    const records = target.keeping?.records;
    const deliver = async (client: Client) => {
      const withinMs = Math.min(DELIVERY_MS, leftMs() / 4);
      troubles.push(...((await records?.deliver(client, withinMs)) ?? []));
    };
    if (hostCall.event === "PreToolUse") {
      await target.withClient(async (client) => {
        await deliver(client);
        await check(client, target, settings, hostCall, leftMs());
      });
      return tell(troubles, Exit.Ok);
    }
    // The record is in its file before anything that can fail, hang or be killed.
    held = records?.keepOutcome(
      target.secret,
      hostCall.callRef,
      hostCall.input,
      hostCall,
    );
    await target.withClient(async (client) => {
      if (held) {
        const refusal = await held.send(client);
        isRefused = refusal !== undefined;
        if (refusal) throw refusal;
      } else {
        const allowed = await findCheck(client, settings, hostCall);
        await recordHostCall(client, allowed, hostCall);
      }
      isRecorded = true;
      await deliver(client);
    });
    return tell(troubles, Exit.Ok);
  } catch (error) {
    return fail(error);
  } finally {
    clearTimeout(watchdog);
  }
}

export const command = defineCommand({
  help: HELP,
  options: OPTIONS,
  async run({ flags }) {
    if (!flags["print-settings"]) return handleEvent(flags);
    const config = readSettings(configFile(flags.config));
    printJson(
      hostSettings(config, remoteUrl(flags), timeoutSeconds(flags.timeout)),
    );
    return Exit.Ok;
  },
});
