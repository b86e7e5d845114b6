// What everyone must see, on any page and however far it is scrolled.

import { explain, isUnreachable } from "../failure.js";
import { usePulse } from "../pulse.js";
import { Time } from "./facts.js";
import { Text } from "./text.js";

export function FreezeBanner() {
  const frozen = usePulse()?.frozen;
  if (!frozen) return null;
  return (
    <section class="banner bad" aria-label="Freeze">
      <p role="alert">
        <strong>The gate is frozen.</strong> No call or payment runs, even if it
        is approved. It was frozen by <Text of={frozen.by} /> on{" "}
        <Time of={frozen.at} />
        {frozen.reason === null ? "." : ": "}
        <Text of={frozen.reason ?? ""} />
      </p>
    </section>
  );
}

/** It floats over the page, so that no button moves when it comes and goes. */
export function ConnectionNotice({
  isLate,
  error,
}: {
  isLate: boolean;
  error: unknown;
}) {
  if (!isLate && error === undefined) return null;
  const isSilent = error === undefined || isUnreachable(error);
  return (
    <section class="floating bad" aria-label="Connection">
      <p role="alert">
        <strong>
          {isSilent ? "The gate is not answering." : explain(error)}
        </strong>{" "}
        You cannot decide anything for now, and what you see may be out of date.
        This page keeps trying.
      </p>
    </section>
  );
}
