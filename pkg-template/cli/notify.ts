/** A config's `notify` names environment variables where the gate's option has URLs and secrets. */

import { isRecord } from "../common/is-record.js";
import type { Path, Setting } from "./settings.js";

/**
 * Returns the value of the variable that `name` names, which holds a receiver's
 * URL or its secret.
 */
export type Lookup = (name: Setting, holds: "url" | "secret") => string;

export const fromVariable: Lookup = (name) => {
  const value = process.env[String(name.value)]?.trim();
  if (value) return value;
  throw name.mistake(`the variable ${name.value} is not set`);
};

/**
 * Stands in for the variables, so that a config can be checked with no secret
 * at hand.
 */
export const standIn: Lookup = (name, holds) =>
  holds === "url"
    ? `https://${holds}.invalid/${name.value}`
    : `whsec_${"A".repeat(32)}`;

function targetOf(setting: Setting, lookup: Lookup): unknown {
  if (!isRecord(setting.value)) return setting.value;
  const { urlEnv: _url, secretEnv: _secret, ...target } = setting.value;
  for (const key of ["url", "secret"] as const) {
    const name = setting.at(`${key}Env`);
    if (key in target) {
      throw setting
        .at(key)
        .mistake(
          `a secret does not belong in this file; name its variable as ${key}Env`,
        );
    }
    if (!name.given && key === "secret") continue;
    // The value is not quoted, since it may be the secret itself.
    if (
      typeof name.value !== "string" ||
      !/^(?!whsec_)[A-Za-z_]\w*$/.test(name.value)
    ) {
      throw name.mistake(
        `must be the name of the environment variable that holds the ${key}`,
      );
    }
    target[key] = lookup(name, key);
  }
  return target;
}

/**
 * Converts the setting to the gate's option. The core finds the other mistakes.
 */
export function notifyOption(setting: Setting, lookup: Lookup): unknown {
  if (!Array.isArray(setting.value)) return setting.value;
  return setting.value.map((_, index) => targetOf(setting.at(index), lookup));
}

/** Returns the variables that hold the receivers' URLs and secrets. */
export function notifyVariables({ value }: Setting): string[] {
  const targets = Array.isArray(value) ? value.filter(isRecord) : [];
  return targets
    .flatMap(({ urlEnv, secretEnv }) => [urlEnv, secretEnv])
    .filter((name) => typeof name === "string");
}

/**
 * Rewords the core's complaint about `url` or `secret` in the config's terms.
 * Returns `undefined` for any other complaint.
 */
export function mistakeInVariable(
  notify: Setting,
  path: Path,
  problem: string,
): Error | undefined {
  const [index = 0, key] = path;
  if (problem.startsWith("unknown key")) {
    return notify
      .at(...path)
      .mistake(problem.replace(/\b(url|secret)\b/g, "$1Env"));
  }
  if (key !== "url" && key !== "secret") return undefined;
  const name = notify.at(index, `${key}Env`);
  return name.mistake(`${name.value} ${problem}`);
}
