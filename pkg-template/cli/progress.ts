/** Progress on standard error, for work that takes long enough to need it. */

import { counted, warn } from "./terminal.js";

const REDRAW_MS = 100;
/** Anything quicker is over before a bar would help. */
const FIRST_DRAW_MS = 250;
const WIDTH = 24;
/** Goes to the first column and erases the line. node:readline would do the same, and slow every start. */
const CLEAR_LINE = "\x1b[1G\x1b[2K";

function bar(fraction: number): string {
  const filled = "#".repeat(Math.floor(fraction * WIDTH));
  return `[${filled.padEnd(WIDTH, "-")}] ${Math.floor(fraction * 100)}%  `;
}

/** A terminal's last line, drawn again as the work goes on. */
function statusLine() {
  let nextDraw = Date.now() + FIRST_DRAW_MS;
  let drawn = false;
  const clear = () => {
    if (drawn) process.stderr.write(CLEAR_LINE);
  };
  const draw = (text: string) => {
    if (Date.now() < nextDraw) return;
    nextDraw = Date.now() + REDRAW_MS;
    clear();
    process.stderr.write(text);
    drawn = true;
  };
  return { draw, clear };
}

/**
 * Shows progress for a file that is being verified. A pipe has no size, and
 * gets only the counts.
 */
export function progressBar(size: number | undefined) {
  const { draw, clear } = statusLine();
  const update = ({ bytes, events }: { bytes: number; events: number }) => {
    const share = size ? bar(Math.min(1, bytes / size)) : "";
    draw(`${share}${Math.round(bytes / 1e6)} MB, ${counted(events, "event")}`);
  };
  return { update, clear };
}

/**
 * Shows progress for a database whose state is being built from its events. A
 * log gets a line for each tenth.
 */
export function migrationProgress(file: string) {
  const { draw, clear } = statusLine();
  let loggedTenths: number | undefined;
  const update = (done: number, total: number) => {
    if (loggedTenths === undefined)
      warn(`Migrating ${file}. It is safe to interrupt this.`);
    const fraction = total > 0 ? Math.min(1, done / total) : 1;
    const tenths = Math.floor(fraction * 10);
    const counts = `${done} of ${counted(total, "event")}`;
    if (process.stderr.isTTY) draw(bar(fraction) + counts);
    else if (tenths !== loggedTenths) warn(`  ${counts}`);
    loggedTenths = tenths;
  };
  return { update, clear };
}
