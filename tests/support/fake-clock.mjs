// Preloaded into the command. It moves the clock by the milliseconds in the
// file that CLOCK_SHIFT_FILE names, and makes the wait between two looks at
// retention short.
import { readFileSync } from "node:fs";

const RETENTION_WAIT_MS = 60_000;

const RealDate = Date;
const realSetTimeout = setTimeout;
const now = () =>
  RealDate.now() + Number(readFileSync(process.env.CLOCK_SHIFT_FILE, "utf8"));

globalThis.Date = new Proxy(RealDate, {
  get: (target, name) => (name === "now" ? now : target[name]),
  construct: (target, parts) =>
    new target(...(parts.length > 0 ? parts : [now()])),
});
globalThis.setTimeout = (run, delay, ...rest) =>
  realSetTimeout(run, delay === RETENTION_WAIT_MS ? 25 : delay, ...rest);
