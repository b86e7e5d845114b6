import { generateKeyPairSync } from "node:crypto";
import { existsSync } from "node:fs";
import { verifyBundle } from "../../lib/index.js";
import { defineCommand } from "../command.js";
import { CONFIG_HELP, configOption, loadConfig } from "../config.js";
import { Variable } from "../environment.js";
import { codeOf, describe, Exit, Failure, UsageError } from "../failure.js";
import { requireNewFile, writeNewFile } from "../new-file.js";
import { visitGate } from "../open-gate.js";
import { streamFile } from "../stream-file.js";
import { counted, print } from "../terminal.js";
import { readText } from "../text-file.js";

const HELP = `Usage: governed-tools store rollover --out FILE [--new-key FILE] [options]

Closes the chain in the config's database, writes its bundle, and goes on with a new chain. Gates may keep running.
All state carries over. The old events are dropped once the bundle is on the disk and verified.
If this is interrupted, run it again: it finishes the rollover that it began.

  -o, --out FILE     a new file, for the closed chain's bundle
  --new-key FILE     sign the new chain with this private key, which is made if the file does not exist
${CONFIG_HELP}`;

/** The key is on the disk before the store depends on it. */
async function keyIn(file: string): Promise<string> {
  if (!existsSync(file)) {
    requireNewFile(file);
    const { privateKey } = generateKeyPairSync("ed25519");
    await writeNewFile(file, String(privateKey.export({ type: "pkcs8", format: "pem" })));
  }
  return readText(file);
}

async function archive(bundle: ReadableStream<Uint8Array>, file: string): Promise<void> {
  await writeNewFile(file, bundle);
  const verdict = await streamFile(file, process.stderr.isTTY, (source, onProgress) =>
    verifyBundle(source, { onProgress }),
  );
  if (!verdict.ok) throw new Failure(Exit.Failed, `${file} does not verify: ${verdict.reason}`);
  print(`Wrote ${counted(verdict.count, "event")} to ${file}, and verified them.`);
}

const howToTakeUp = (keyFile: string): string =>
  `Give ${keyFile} as signingKeyFile or in ${Variable.SigningKey}, and reload each gate: until then it refuses calls.`;

export const command = defineCommand({
  help: HELP,
  options: { out: { type: "string", short: "o" }, "new-key": { type: "string" }, ...configOption },
  async run({ flags: { out, "new-key": keyFile, config } }) {
    if (out === undefined || out === "-")
      throw new UsageError("give --out FILE, for the closed chain's bundle");
    requireNewFile(out);
    const { gate, close } = await visitGate(loadConfig(config), "roll the gate over in its own process");
    try {
      const key = keyFile === undefined ? {} : { signingKey: await keyIn(keyFile) };
      await gate.rollover({ ...key, archive: (bundle) => archive(bundle, out) });
      print("The gate goes on with a new chain.");
      if (keyFile !== undefined)
        print(howToTakeUp(keyFile), "Its public key is:", ...gate.publicKeyPem.trim().split("\n"));
      return Exit.Ok;
    } catch (error) {
      if (codeOf(error) === "invalid_option") throw new Failure(Exit.Usage, `${keyFile}: ${describe(error)}`);
      const advice =
        keyFile !== undefined && codeOf(error) === "rollover_unfinished" ? [howToTakeUp(keyFile)] : [];
      throw new Failure(Exit.Failed, describe(error), advice);
    } finally {
      await close();
    }
  },
});
