// Whom a call or a session concerns.

import { Fragment } from "preact";
import { Excerpt } from "./excerpt.js";

/** Shows each text after its label, on one line. An absent one is left out. */
export function Parties({
  of,
}: {
  of: Record<string, string | null | undefined>;
}) {
  const known = Object.entries(of).filter(([, text]) => text);
  if (known.length === 0) return null;
  return (
    <span class="hint">
      {known.map(([label, text], index) => (
        <Fragment key={label}>
          {index > 0 && " · "}
          <span class="party">
            {label} <Excerpt of={text ?? ""} most={80} />
          </span>
        </Fragment>
      ))}
    </span>
  );
}
