import { moveChain } from "../../lib/internal.js";
import { defineCommand } from "../command.js";
import {
  CONFIG_HELP,
  type Config,
  configOption,
  loadConfig,
} from "../config.js";
import { openSqlite } from "../database.js";
import { Variable } from "../environment.js";
import { describe, Exit, Failure, UsageError } from "../failure.js";
import { visitGate } from "../open-gate.js";
import { openPostgres } from "../postgres.js";
import { type PostgresUrl, readPostgresUrl } from "../postgres-url.js";
import { print, warn } from "../terminal.js";

const HELP = `Usage: governed-tools store copy --to URL [options]

Moves the gate in the config's SQLite file to PostgreSQL, and verifies the copy. The target must be empty.
From then on the file can be read, but decides nothing, so that the chain cannot fork.
If this is interrupted, run it again with the same URL.

  --to URL           postgres://USER@HOST:PORT/DATABASE, with the password in $PGPASSWORD
${CONFIG_HELP}`;

/** Reads the whole chain back, and returns its end. */
async function verified(
  config: Config,
): Promise<{ count: number; headHash: string | null }> {
  const { gate, close } = await visitGate(config);
  try {
    const verdict = await gate.client().audit.verify();
    if (!verdict.ok)
      throw new Failure(Exit.Failed, `${config.database}: ${verdict.reason}`);
    return verdict;
  } finally {
    await close();
  }
}

/** `check` runs once the target is known to be free, and before the source is touched. */
async function move(
  file: string,
  url: PostgresUrl,
  check: () => Promise<unknown>,
): Promise<void> {
  const target = await openPostgres(url);
  try {
    if (await target.hasChain())
      throw new Failure(
        Exit.Failed,
        `${url.name} is not empty: it holds a chain`,
      );
    await check();
    const source = await openSqlite(file, "copy it on another machine");
    try {
      await moveChain(source.store, target.store, url.name);
    } catch (error) {
      const retired = `\n${file} decides nothing any more. To finish an interrupted copy, run it again.`;
      const advice = source.movedTo() === url.name ? retired : "";
      throw new Failure(
        Exit.Failed,
        `cannot copy to ${url.name}: ${describe(error)}${advice}`,
      );
    } finally {
      await source.close();
    }
  } finally {
    await target.close();
  }
}

export const command = defineCommand({
  help: HELP,
  options: { to: { type: "string" }, ...configOption },
  // A URL without its `--to` would be quoted as an unexpected argument, password and all.
  operands: Number.POSITIVE_INFINITY,
  async run({ flags, operands }) {
    if (flags.to === undefined || operands.length > 0)
      throw new UsageError("give the target as --to URL");
    const url = readPostgresUrl(
      flags.to,
      (problem) => new UsageError(`--to ${problem}`),
    );
    if (url.hasSecret)
      warn(
        "warning: other users can see a command's arguments; use PGPASSWORD",
      );
    const config = loadConfig(flags.config);
    const file = config.sqliteFile;
    if (file === null)
      throw config.root
        .at("database")
        .mistake("must name the SQLite file to copy");
    const source = { ...config, database: file, postgres: null };

    await move(file, url, () => verified(source));
    // Running gates may have added events until the file was retired, so its end is read again.
    const original = await verified(source);
    const copy = await verified({
      ...config,
      database: url.name,
      postgres: url,
    });
    if (
      copy.count < original.count ||
      (copy.count === original.count && copy.headHash !== original.headHash)
    ) {
      throw new Failure(
        Exit.Failed,
        `${url.name} does not end as ${file} does; do not use it`,
      );
    }
    print(
      `Copied ${file} to ${url.name}, and verified the copy.`,
      `${file} decides nothing any more. Give the URL as the config's database, or in ${Variable.DatabaseUrl}.`,
    );
    return Exit.Ok;
  },
});
