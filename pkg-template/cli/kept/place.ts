/** Where the hook and the gateway keep the records that their gate has not had yet. */

import { homedir } from "node:os";
import { isAbsolute, join, relative, resolve, sep } from "node:path";
import {
  type KeptRecords,
  keptFolderName,
  keptRecords,
} from "../../lib/internal.js";
import type { Config } from "../config.js";
import type { Setting } from "../settings.js";
import { PrivateFolder } from "./private-folder.js";

export interface Keeping {
  records: KeptRecords;
  folder: string;
}

function isInside(folder: string, path: string): boolean {
  const way = relative(folder, path);
  return way.split(sep)[0] !== ".." && !isAbsolute(way);
}

/** Returns `undefined` for a user who has no home, as in some containers. */
export function userState(): string | undefined {
  const { XDG_STATE_HOME = "" } = process.env;
  try {
    return isAbsolute(XDG_STATE_HOME)
      ? XDG_STATE_HOME
      : join(homedir(), ".local", "state");
  } catch {
    return undefined;
  }
}

/**
 * A folder beside the config is the second choice, since that may be read-only
 * or in a repository.
 */
function stateFolder(config: Setting): string {
  const state = userState();
  const project = process.env.CLAUDE_PROJECT_DIR;
  // The agent may read and write all of its project.
  if (state === undefined || (project && isInside(project, state)))
    return `${resolve(config.file)}-records`;
  return join(state, "governed-tools", "records");
}

function keepingIn(parent: string, gate: string, agent: string): Keeping {
  const folder = join(parent, keptFolderName(gate, agent));
  return { records: keptRecords(new PrivateFolder(folder)), folder };
}

export const keepingForUrl = (
  config: Setting,
  url: string,
  agent: string,
): Keeping => keepingIn(stateFolder(config), url, agent);

/** A SQLite file's records lie beside it, and move with it. */
export function keepingForDatabase(
  { root, postgres, sqliteFile }: Config,
  agent: string,
): Keeping | undefined {
  if (postgres) return keepingIn(stateFolder(root), postgres.name, agent);
  return sqliteFile === null
    ? undefined
    : keepingIn(`${resolve(sqliteFile)}-records`, "sqlite", agent);
}
