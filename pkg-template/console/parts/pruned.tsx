import { prunedShare, type Span } from "../../common/pruned.js";
import { Time } from "./facts.js";
import { Notice } from "./states.js";

/** Stands above a list, so that a pruned period never reads as a quiet one. */
export function PrunedNotice({
  before,
  span,
}: {
  before: string | null | undefined;
  span?: Span | undefined;
}) {
  const share = prunedShare(before, span);
  if (!before || share === "none") return null;
  return (
    <div class="list-notice">
      <Notice tone={share === "all" ? "wait" : "plain"}>
        <span>
          {share === "all" && "This period was pruned. "}
          History before <Time of={before} /> is only in the archived bundles.
        </span>
      </Notice>
    </div>
  );
}
