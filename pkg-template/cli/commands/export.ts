import { mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import {
  ApiError,
  type ChainList,
  type ChainSummary,
  type Client,
  type ExportOptions,
} from "../../lib/index.js";
import { defineCommand } from "../command.js";
import {
  apiKey,
  localConfig,
  remoteClient,
  remoteUrl,
  TARGET_HELP,
  targetOptions,
} from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, Failure, UsageError } from "../failure.js";
import { requireNewFile, writeNewFile } from "../new-file.js";
import { visitGate } from "../open-gate.js";
import { counted, visible, warn } from "../terminal.js";

const HELP = `Usage: governed-tools export [--session ID] [--reveal | --subject SUBJECT] 
                             [--out FILE | --out-dir FOLDER] [options]

Writes a gate's current audit chain as a signed bundle, for "governed-tools verify".
From a URL it needs an administrator's or an auditor's key in $${Variable.ApiKey}; from the database, the signing key.

  --session ID       only this session, with its approvals
  --reveal           with the private values of every session
  --subject SUBJECT  with the private values of the sessions about this subject, and no others
  -o, --out FILE     a new file; default: standard output
  --out-dir FOLDER   a new or empty folder, for a bundle of each chain that the store holds
${TARGET_HELP}`;

type Bundle = AsyncIterable<Uint8Array>;

/** A running gate, or one on the config's database. */
interface Exporter {
  client: Client;
  bundle(wanted: ExportOptions): Bundle | Promise<Bundle>;
}

async function download(
  url: string,
  { sessionId, chain, reveal }: ExportOptions,
): Promise<Bundle> {
  const filters = new URLSearchParams({
    ...(sessionId !== undefined && { sessionId }),
    ...(chain !== undefined && { chain }),
    ...(typeof reveal === "string" ? { reveal } : reveal),
  });
  const query = filters.size > 0 ? `?${filters}` : "";
  const response = await fetch(`${url}/api/gate/export${query}`, {
    headers: { authorization: `Bearer ${apiKey()}` },
  });
  if (response.status === 404 && sessionId === undefined) {
    throw new Failure(
      Exit.Failed,
      `${url} is not a gate; a MakerChecker server exports with its own command`,
    );
  }
  if (!response.ok || !response.body)
    throw new ApiError(response.status, await response.text());
  // Any other server may have ignored the query, and be handing over every session.
  if (sessionId !== undefined && !response.headers.has("governed-tools-gate")) {
    await response.body.cancel();
    throw new Failure(
      Exit.Failed,
      `${url} is not a gate of this version, so it cannot export one session`,
    );
  }
  return response.body;
}

/**
 * Escapes a bundle for a terminal. It is still the same JSON, since hidden
 * characters other than line breaks occur only inside strings.
 */
async function* forTerminal(bundle: Bundle) {
  const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  for await (const chunk of bundle)
    yield decoder
      .decode(chunk, { stream: true })
      .split("\n")
      .map(visible)
      .join("\n");
}

async function write(bundle: Bundle, file: string | undefined): Promise<void> {
  if (file === undefined) {
    return pipeline(
      process.stdout.isTTY ? forTerminal(bundle) : bundle,
      process.stdout,
      { end: false },
    );
  }
  await writeNewFile(file, bundle);
  warn(`Wrote ${file}.`);
}

function warnOfPrune({ prunedBefore }: ChainList): void {
  if (prunedBefore !== null)
    warn(
      `History before ${prunedBefore} was pruned, and is only in its archives.`,
    );
}

async function writeOne(
  { client, bundle }: Exporter,
  wanted: ExportOptions,
  file: string | undefined,
): Promise<void> {
  await write(await bundle(wanted), file);
  // The bundle is written and says itself where it begins, so a server that
  // does not answer this costs only the reminder.
  const chains = await client.gate
    .chains({ sessionId: wanted.sessionId })
    .catch(() => undefined);
  if (chains === undefined) return;
  if (chains.items.length > 1)
    warn(
      `This is the last of ${chains.items.length} chains; --out-dir FOLDER writes them all.`,
    );
  warnOfPrune(chains);
}

/** A file that was there already could hand over another subject's values. */
function requireEmptyFolder(folder: string): void {
  const found = statSync(folder, { throwIfNoEntry: false });
  if (found && (!found.isDirectory() || readdirSync(folder).length > 0))
    throw new UsageError(`${folder} exists, and is not an empty folder`);
}

/** The names sort oldest first. A server's answer cannot lead out of the folder. */
const fileNameOf = ({ firstSeq }: ChainSummary) =>
  `chain-${String(BigInt(firstSeq)).padStart(12, "0")}.json`;

async function writeEach(
  { client, bundle }: Exporter,
  wanted: ExportOptions,
  folder: string,
): Promise<void> {
  const chains = await client.gate.chains({ sessionId: wanted.sessionId });
  warnOfPrune(chains);
  if (chains.items.length === 0)
    throw new Failure(Exit.Failed, "the session's events were all pruned");
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const chain of chains.items) {
    const content = await bundle({ ...wanted, chain: chain.id });
    await writeNewFile(join(folder, fileNameOf(chain)), content);
  }
  warn(`Wrote ${counted(chains.items.length, "bundle")} to ${folder}.`);
}

/** A misspelt subject gives a bundle that verifies, and shows nothing. */
async function warnOfNoSession(client: Client, subject: string): Promise<void> {
  const { items, next } = await client.gate.sessions({ subject, limit: 1 });
  if (items.length === 0 && next === null)
    warn(
      "The store holds no session about that subject, so no value is revealed.",
    );
}

export const command = defineCommand({
  help: HELP,
  options: {
    out: { type: "string", short: "o" },
    "out-dir": { type: "string" },
    session: { type: "string" },
    reveal: { type: "boolean" },
    subject: { type: "string" },
    ...targetOptions,
  },
  async run({ flags }) {
    const { session: sessionId, subject } = flags;
    if (flags.reveal && subject !== undefined)
      throw new UsageError("give --reveal or --subject, not both");
    const all = flags.reveal ? "all" : undefined;
    const wanted: ExportOptions = {
      sessionId,
      reveal: subject === undefined ? all : { subject },
    };
    const file = flags.out === "-" ? undefined : flags.out;
    const folder = flags["out-dir"];
    if (flags.out !== undefined && folder !== undefined)
      throw new UsageError("give --out or --out-dir, not both");
    if (file !== undefined) requireNewFile(file);
    if (folder !== undefined) requireEmptyFolder(folder);
    async function writeFrom(exporter: Exporter) {
      if (folder === undefined) await writeOne(exporter, wanted, file);
      else await writeEach(exporter, wanted, folder);
      if (subject !== undefined)
        await warnOfNoSession(exporter.client, subject);
    }
    const url = remoteUrl(flags);
    if (url !== undefined) {
      await writeFrom({
        client: remoteClient(url),
        bundle: (one) => download(url, one),
      });
      return Exit.Ok;
    }
    const { gate, close } = await visitGate(localConfig(flags));
    try {
      await writeFrom({ client: gate.client(), bundle: gate.exportStream });
    } finally {
      await close();
    }
    return Exit.Ok;
  },
});
