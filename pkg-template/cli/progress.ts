/** A progress bar on standard error, for a file that takes long enough to need one. */

import { clearLine, cursorTo } from "node:readline";
import { counted } from "./terminal.js";

const REDRAW_MS = 100;
/** Anything quicker is over before a bar would help. */
const FIRST_DRAW_MS = 250;
const WIDTH = 24;

function bar(fraction: number): string {
  const filled = "#".repeat(Math.floor(fraction * WIDTH));
  return `[${filled.padEnd(WIDTH, "-")}] ${Math.floor(fraction * 100)}%  `;
}

/** A pipe has no size, and gets only the counts. */
export function progressBar(size: number | undefined) {
  let nextDraw = performance.now() + FIRST_DRAW_MS;
  let drawn = false;
  const clear = () => {
    if (!drawn) return;
    cursorTo(process.stderr, 0);
    clearLine(process.stderr, 0);
  };
  const update = ({ bytes, events }: { bytes: number; events: number }) => {
    if (performance.now() < nextDraw) return;
    nextDraw = performance.now() + REDRAW_MS;
    clear();
    const share = size ? bar(Math.min(1, bytes / size)) : "";
    process.stderr.write(`${share}${Math.round(bytes / 1e6)} MB, ${counted(events, "event")}`);
    drawn = true;
  };
  return { update, clear };
}
