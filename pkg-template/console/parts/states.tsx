// Loading, empty and failed states, and the marks that carry a status.

import type { ComponentChildren } from "preact";
import { explain } from "../failure.js";
import type { Load } from "../use-load.js";

export type Tone = "good" | "bad" | "wait" | "plain";

/** A status in words, and the tone to show it in. */
export type Status = readonly [label: string, tone: Tone];

const ICON_PATHS: Record<Tone, string> = {
  good: "M3.5 8.5l3 3 6-7",
  bad: "M4.5 4.5l7 7m0-7l-7 7",
  wait: "M8 3.5v5.5m0 3.4v.1",
  plain: "M8 8v.01M7 8a1 1 0 1 0 2 0a1 1 0 1 0-2 0",
};

/** Each tone has its own shape, so that colour is never the only sign. */
export function ToneIcon({ tone }: { tone: Tone }) {
  return (
    <svg class={`icon ${tone}`} viewBox="-3 -3 22 22" aria-hidden="true">
      <path d={ICON_PATHS[tone]} />
    </svg>
  );
}

export function Badge({ status: [label, tone] }: { status: Status }) {
  return <span class={`badge ${tone}`}>{label}</span>;
}

export function Notice({
  tone,
  children,
}: {
  tone: Tone;
  children: ComponentChildren;
}) {
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : undefined}>
      {children}
    </div>
  );
}

export function Loading() {
  return (
    <p class="placeholder loading" role="status">
      Loading…
    </p>
  );
}

export function Empty({
  title,
  children,
}: {
  title: string;
  children?: ComponentChildren;
}) {
  return (
    <p class="placeholder">
      <strong>{title}</strong>
      {children}
    </p>
  );
}

export function Loaded<T>({
  load,
  children,
}: {
  load: Load<T>;
  children(value: T): ComponentChildren;
}) {
  const { value, error, reload } = load;
  return (
    <>
      {error !== undefined && (
        <Notice tone="bad">
          <span>
            {explain(error)}{" "}
            {value !== undefined && "What you see may be out of date."}
          </span>
          <button type="button" class="button small" onClick={reload}>
            Try again
          </button>
        </Notice>
      )}
      {value === undefined
        ? error === undefined && <Loading />
        : children(value)}
    </>
  );
}
