import { generateKeyPairSync } from "node:crypto";
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Gate } from "../../lib/index.js";
import { archiveInFile } from "../archive-file.js";
import { defineCommand } from "../command.js";
import { CONFIG_HELP, configOption, loadConfig } from "../config.js";
import { Variable } from "../environment.js";
import { codeOf, describe, Exit, Failure, UsageError } from "../failure.js";
import { requireNewFile, writeNewFile } from "../new-file.js";
import { visitGate } from "../open-gate.js";
import { counted, print } from "../terminal.js";
import { readText } from "../text-file.js";

const HELP = `Usage: governed-tools store rollover --out FILE [--new-key FILE] [options]

Closes the chain in the config's database, writes its bundle, and goes on with a new chain. Gates may keep running.
All state carries over. The database keeps the closed chain until "store prune" deletes it.
If this is interrupted, run it again: it only finishes the rollover that it began. No file is overwritten.

  -o, --out FILE     a new file, for the closed chain's bundle
  --new-key FILE     sign the new chain with this private key, which is made if the file does not exist
${CONFIG_HELP}`;

/** The key is on the disk before the store depends on it. */
async function keyIn(file: string): Promise<string> {
  if (!existsSync(file)) {
    requireNewFile(file);
    const { privateKey } = generateKeyPairSync("ed25519");
    await writeNewFile(
      file,
      String(privateKey.export({ type: "pkcs8", format: "pem" })),
    );
  }
  return readText(file);
}

async function archive(
  bundle: ReadableStream<Uint8Array>,
  file: string,
): Promise<void> {
  const count = await archiveInFile(bundle, file, process.stderr.isTTY);
  print(`Wrote ${counted(count, "event")} to ${file}, and verified them.`);
}

const hasUnfinishedRollover = ({ warningDetails }: Gate): boolean =>
  warningDetails.some(
    ({ path, problem }) => path[0] === "store" && problem.includes("rollover"),
  );

const KEY_UNCHANGED =
  "This run did not change the signing key. First finish the rollover without --new-key.";

const howToTakeUp = (keyFile: string): string =>
  `Give ${keyFile} as signingKeyFile or in ${Variable.SigningKey}, and reload each gate: until then it refuses calls.`;

export const command = defineCommand({
  help: HELP,
  options: {
    out: { type: "string", short: "o" },
    "new-key": { type: "string" },
    ...configOption,
  },
  async run({ flags: { out, "new-key": keyFile, config } }) {
    if (out === undefined || out === "-")
      throw new UsageError("give --out FILE, for the closed chain's bundle");
    if (keyFile !== undefined && resolve(keyFile) === resolve(out)) {
      throw new UsageError("--out and --new-key must be different files");
    }
    const { gate, close } = await visitGate(
      loadConfig(config),
      "roll the gate over in its own process",
    );
    const firstKey = gate.publicKeyPem;
    try {
      // An interrupted run may have written the file.
      if (!hasUnfinishedRollover(gate)) requireNewFile(out);
      const key =
        keyFile === undefined ? {} : { signingKey: await keyIn(keyFile) };
      let wasAskedForBundle = false;
      await gate.rollover({
        ...key,
        archive(bundle) {
          wasAskedForBundle = true;
          return archive(bundle, out);
        },
      });
      if (!wasAskedForBundle)
        print(
          `Nothing was written to ${out}: keep the bundle that the interrupted run wrote.`,
        );
      print("The gate goes on with a new chain.");
      if (keyFile !== undefined)
        print(
          howToTakeUp(keyFile),
          "Its public key is:",
          ...gate.publicKeyPem.trim().split("\n"),
        );
      return Exit.Ok;
    } catch (error) {
      if (error instanceof Failure) throw error;
      if (codeOf(error) === "invalid_option")
        throw new Failure(Exit.Usage, `${keyFile}: ${describe(error)}`);
      const advice =
        keyFile !== undefined && codeOf(error) === "rollover_unfinished"
          ? [
              gate.publicKeyPem === firstKey
                ? KEY_UNCHANGED
                : howToTakeUp(keyFile),
            ]
          : [];
      throw new Failure(Exit.Failed, describe(error), advice);
    } finally {
      await close();
    }
  },
});
