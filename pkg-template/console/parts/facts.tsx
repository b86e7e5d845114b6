import type { ComponentChildren } from "preact";

const DAY_AND_TIME = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "short",
});
const TO_THE_SECOND = new Intl.DateTimeFormat(undefined, {
  dateStyle: "medium",
  timeStyle: "medium",
});

export function Time({
  of,
  seconds = false,
}: {
  of: string;
  seconds?: boolean;
}) {
  const date = new Date(of);
  return (
    <time dateTime={of} title={of}>
      {Number.isNaN(date.getTime())
        ? of
        : (seconds ? TO_THE_SECOND : DAY_AND_TIME).format(date)}
    </time>
  );
}

/** Labelled values in a row. Those that are absent are left out. */
export function Facts({ of }: { of: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts">
      {Object.entries(of).map(
        ([label, value]) =>
          value && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}
