import { useEffect, useRef, useState } from "preact/hooks";
import { prunedShare } from "../../common/pruned.js";
import type { CallQuery } from "../../lib/index.js";
import { CALLS_CSV_HEADER, callCsvRow } from "../../lib/internal.js";
import { useAccount } from "../account.js";
import { count } from "../format.js";
import { Failure } from "../parts/forms.js";
import { saveFile } from "../parts/save-file.js";
import { useAction } from "../use-action.js";

const PAGE_ENTRIES = 200;

/** Saves every call that matches, or nothing: a file that was cut short would pass for the whole list. */
export function CsvDownload({ query }: { query: CallQuery }) {
  const { client } = useAccount();
  const action = useAction();
  const [rows, setRows] = useState(0);
  const controller = useRef<AbortController>(null);
  const stop = () => controller.current?.abort();
  useEffect(() => stop, []);

  async function download() {
    controller.current = new AbortController();
    const { signal } = controller.current;
    // The browser may keep a blob on disk, which it cannot do with a string.
    const parts = [new Blob([CALLS_CSV_HEADER])];
    let cursor: string | null = null;
    let prunedBefore: string | null = null;
    setRows(0);
    try {
      do {
        const page = await client.gate.calls(
          { ...query, cursor, limit: PAGE_ENTRIES },
          { signal },
        );
        const { items } = page;
        parts.push(new Blob([items.map(callCsvRow).join("")]));
        setRows((before) => before + items.length);
        cursor = page.next;
        prunedBefore = page.prunedBefore;
      } while (cursor !== null);
    } catch (error) {
      if (signal.aborted) return;
      throw error;
    }
    // The file travels without the page's notice, so its name says what it lacks.
    const lack =
      prunedShare(prunedBefore, query) === "none"
        ? ""
        : `-pruned-before-${prunedBefore?.slice(0, 10)}`;
    saveFile(
      `calls-${new Date().toISOString().slice(0, 10)}${lack}.csv`,
      new Blob(parts, { type: "text/csv" }),
    );
  }

  return (
    <>
      <button
        type="button"
        class="button"
        onClick={action.isBusy ? stop : () => action.run(download)}
      >
        {action.isBusy ? "Stop" : "Download CSV"}
      </button>
      {action.isBusy && <span class="hint">{count(rows, "call")} read…</span>}
      <Failure of={action} />
    </>
  );
}
