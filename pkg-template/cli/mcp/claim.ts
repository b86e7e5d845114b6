/**
 * A database has one policy, and opening it applies the config's. To the gate, a second config looks like an edit
 * of the first, and retires its agents. So each process leaves a note beside the database that says whose policy it runs.
 */

import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { sortedJson } from "../../adapters/shared.js";
import type { Config } from "../config.js";
import { codeOf } from "../failure.js";

interface Claim {
  config: string;
  policySha256: string;
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

function readClaim(file: string): Claim | undefined {
  try {
    return JSON.parse(readFileSync(file, "utf8"));
  } catch {
    // Its process has just ended, or is about to write it and will then find this one's.
    return undefined;
  }
}

export interface OwnClaim {
  withdraw(): void;
  /** Set if another config's policy is in use on the same SQLite file. */
  conflict?: Error;
}

export function claimPolicy({ root, gate, sqliteFile, postgres }: Config): OwnClaim | undefined {
  if (!gate.policy || postgres || sqliteFile === null) return undefined;
  const folder = `${sqliteFile}-policies`;
  const ownFile = join(folder, String(process.pid));
  const policySha256 = createHash("sha256").update(sortedJson(gate.policy.value)).digest("hex");
  const own: Claim = { config: realpathSync(root.file), policySha256 };
  try {
    mkdirSync(folder);
  } catch (error) {
    // Opening the database says better what is wrong with its folder.
    if (codeOf(error) !== "EEXIST") return undefined;
  }
  // It is written before the others are read, so of two that start together at least one sees the other.
  writeFileSync(ownFile, JSON.stringify(own));
  const withdraw = () => rmSync(ownFile, { force: true });
  for (const pid of readdirSync(folder).filter((name) => /^[1-9]\d*$/.test(name))) {
    const file = join(folder, pid);
    if (!isRunning(Number(pid))) rmSync(file, { force: true });
    const other = readClaim(file);
    if (!other || other.config === own.config || other.policySha256 === own.policySha256) continue;
    const conflict = root
      .at("policy")
      .mistake(
        `${sqliteFile} is in use with the policy of ${other.config}, and can hold only one policy. ` +
          "Put both servers under mcp.servers in one config, name one policy file in both, or give each its own database. " +
          `If process ${pid} is not governed-tools, delete ${file}`,
      );
    return { withdraw, conflict };
  }
  return { withdraw };
}
