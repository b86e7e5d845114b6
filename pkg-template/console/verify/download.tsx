import { useState } from "preact/hooks";
import { ApiError, type Client } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { count } from "../format.js";
import { Time } from "../parts/facts.js";
import { Failure } from "../parts/forms.js";
import { saveFile } from "../parts/save-file.js";
import { Loaded } from "../parts/states.js";
import { useAction } from "../use-action.js";
import { useLoad } from "../use-load.js";

type Chains = Awaited<ReturnType<Client["gate"]["chains"]>>;
type Chain = Chains["items"][number];

/** With neither member, the bundles are the whole gate's. */
interface Scope {
  sessionId?: string;
  subject?: string;
}

/** As the command names its files, so that they sort oldest first. */
const SEQ_DIGITS = 12;

function chainInWords({ firstSeq, closedAt }: Chain): string {
  const end = closedAt
    ? `closed ${new Date(closedAt).toLocaleDateString()}`
    : "current";
  return `From event ${firstSeq}, ${end}`;
}

function buttonLabel({ sessionId, subject }: Scope, files: number): string {
  if (sessionId) return "Download this session’s evidence";
  if (subject) return "Download this subject’s evidence";
  return `Download this gate’s bundle${files > 1 ? "s" : ""}`;
}

/** The subject stays out of the name, which travels further than the file. */
function fileName({ sessionId, subject }: Scope, { firstSeq }: Chain): string {
  const whose = sessionId ? `session-${sessionId}-` : subject ? "subject-" : "";
  return `${whose}chain-${`${firstSeq}`.padStart(SEQ_DIGITS, "0")}.json`;
}

/**
 * Saves a bundle for each chain that the gate holds, or for one of them. A
 * plain link could not carry the key in a header.
 */
export function BundleDownloads(scope: Scope) {
  const { client, fetchBundle } = useAccount();
  const { sessionId, subject } = scope;
  const readChains = (options?: { signal: AbortSignal }) =>
    client.gate.chains(sessionId ? { sessionId } : {}, options);
  const load = useLoad(readChains, [sessionId]);
  const action = useAction();
  const [chosenId, setChosenId] = useState("");
  const [reveals, setReveals] = useState(false);
  const [saved, setSaved] = useState(0);

  async function download() {
    setSaved(0);
    // A rollover or a prune may have run since the page was drawn.
    const { items } = chosenId ? (load.value as Chains) : await readChains();
    for (const chain of items.filter(
      ({ id }) => !chosenId || id === chosenId,
    )) {
      const response = await fetchBundle({
        chain: chain.id,
        ...scope,
        ...(reveals && { reveal: "all" }),
      });
      if (!response.ok)
        throw new ApiError(response.status, await response.text());
      saveFile(fileName(scope, chain), await response.blob());
      setSaved((before) => before + 1);
    }
  }

  return (
    <Loaded load={load}>
      {({ items, prunedBefore }) => (
        <div class="actions downloads">
          <button
            type="button"
            class="button small"
            aria-disabled={action.isBusy}
            onClick={() => action.run(download)}
          >
            {action.isBusy
              ? "Downloading…"
              : buttonLabel(scope, chosenId ? 1 : items.length)}
          </button>
          {items.length > 1 && (
            <label class="field">
              <span class="unseen">Chains to download</span>
              <select
                value={chosenId}
                onChange={(event) => setChosenId(event.currentTarget.value)}
              >
                <option value="">All {items.length} chains, a file each</option>
                {items.toReversed().map((chain) => (
                  <option key={chain.id} value={chain.id}>
                    {chainInWords(chain)}
                  </option>
                ))}
              </select>
            </label>
          )}
          {subject ? (
            <span class="hint">
              It has every event, and only this subject’s private values.
            </span>
          ) : (
            <label class="hint">
              <input
                type="checkbox"
                checked={reveals}
                onChange={(event) => setReveals(event.currentTarget.checked)}
              />
              With private values
            </label>
          )}
          {prunedBefore && !sessionId && !subject && (
            <span class="hint">
              History before <Time of={prunedBefore} /> is only in the archived
              bundles.
            </span>
          )}
          <span class="hint" role="status">
            {saved > 1 && `${count(saved, "file")} sent to your downloads.`}
          </span>
          <Failure of={action} />
        </div>
      )}
    </Loaded>
  );
}
