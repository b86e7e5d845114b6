import type { ComponentChildren } from "preact";
import { type Status, ToneIcon } from "../parts/states.js";
import { Text } from "../parts/text.js";

export function Result({
  status,
  why,
  children,
}: {
  status: Status;
  why: string;
  children?: ComponentChildren;
}) {
  const [title, tone] = status;
  return (
    <section class="card" aria-label="Verdict">
      <div class={`verdict ${tone}`}>
        <ToneIcon tone={tone} />
        <div>
          <h2>
            <Text of={title} />
          </h2>
          <p>
            <Text of={why} />
          </p>
        </div>
      </div>
      {children && <div class="padded stack">{children}</div>}
    </section>
  );
}
