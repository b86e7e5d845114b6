import { useState } from "preact/hooks";
import { ApiError } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { explain } from "../failure.js";
import { Notice } from "../parts/states.js";

/** The browser needs the address only until the download has begun. */
const RELEASE_AFTER_MS = 60_000;

/** A plain link could not carry the key in a header. */
export function BundleDownload() {
  const { fetchBundle } = useAccount();
  const [busy, setBusy] = useState(false);
  const [problem, setProblem] = useState("");

  async function download() {
    if (busy) return;
    setBusy(true);
    setProblem("");
    try {
      const response = await fetchBundle();
      if (!response.ok) throw new ApiError(response.status, await response.text());
      const link = document.createElement("a");
      link.href = URL.createObjectURL(await response.blob());
      link.download = `bundle-${new Date().toISOString().slice(0, 10)}.json`;
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), RELEASE_AFTER_MS);
    } catch (error) {
      setProblem(explain(error));
    }
    setBusy(false);
  }

  return (
    <>
      <button type="button" class="button small" aria-disabled={busy} onClick={download}>
        {busy ? "Downloading…" : "Download this gate’s bundle"}
      </button>
      {problem && <Notice tone="bad">{problem}</Notice>}
    </>
  );
}
