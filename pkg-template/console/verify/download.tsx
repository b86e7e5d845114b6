import { ApiError } from "../../lib/index.js";
import { useAccount } from "../account.js";
import { Failure } from "../parts/forms.js";
import { saveFile } from "../parts/save-file.js";
import { useAction } from "../use-action.js";

/**
 * Downloads the whole chain, or one session of it. A plain link could not carry
 * the key in a header.
 */
export function BundleDownload({ sessionId }: { sessionId?: string }) {
  const { fetchBundle } = useAccount();
  const action = useAction();

  async function download() {
    const response = await fetchBundle(sessionId);
    if (!response.ok)
      throw new ApiError(response.status, await response.text());
    const name = sessionId
      ? `session-${sessionId}`
      : `bundle-${new Date().toISOString().slice(0, 10)}`;
    saveFile(`${name}.json`, await response.blob());
  }

  return (
    <>
      <button
        type="button"
        class="button small"
        aria-disabled={action.isBusy}
        onClick={() => action.run(download)}
      >
        {action.isBusy
          ? "Downloading…"
          : `Download this ${sessionId ? "session’s evidence" : "gate’s bundle"}`}
      </button>
      <Failure of={action} />
    </>
  );
}
