import { pipeline } from "node:stream/promises";
import { ApiError, type ExportOptions } from "../../lib/index.js";
import { defineCommand } from "../command.js";
import {
  apiKey,
  localConfig,
  remoteUrl,
  TARGET_HELP,
  targetOptions,
} from "../connect.js";
import { Variable } from "../environment.js";
import { Exit, Failure, UsageError } from "../failure.js";
import { requireNewFile, writeNewFile } from "../new-file.js";
import { visitGate } from "../open-gate.js";
import { visible, warn } from "../terminal.js";

const HELP = `Usage: governed-tools export [--session ID] [--reveal | --subject SUBJECT] [--out FILE] [options]

Writes a gate's whole audit chain as a signed bundle, for "governed-tools verify".
From a URL it needs an administrator's or an auditor's key in $${Variable.ApiKey}; from the database, the signing key.

  --session ID       only this session, with its approvals
  --reveal           with the private values of every session
  --subject SUBJECT  with the private values of the sessions about this subject, and no others
  -o, --out FILE     a new file; default: standard output
${TARGET_HELP}`;

type Bundle = AsyncIterable<Uint8Array>;

async function download(
  url: string,
  { sessionId, reveal }: ExportOptions,
): Promise<Bundle> {
  const filters = new URLSearchParams({
    ...(sessionId !== undefined && { sessionId }),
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

export const command = defineCommand({
  help: HELP,
  options: {
    out: { type: "string", short: "o" },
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
    if (file !== undefined) requireNewFile(file);
    const url = remoteUrl(flags);
    if (url !== undefined) {
      await write(await download(url, wanted), file);
      return Exit.Ok;
    }
    const { gate, close } = await visitGate(localConfig(flags));
    try {
      await write(gate.exportStream(wanted), file);
    } finally {
      await close();
    }
    return Exit.Ok;
  },
});
