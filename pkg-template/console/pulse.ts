// What every page may know of the gate, from the one request that an open tab repeats.

import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Inbox } from "../lib/index.js";

export interface Pulse
  extends Pick<Inbox, "now" | "frozen" | "waiting" | "policyRevision"> {
  /** Asks again at once, after a change that this tab has made. */
  refresh(): void;
}

export const PulseContext = createContext<Pulse | undefined>(undefined);

/** Returns `undefined` for a visitor, and until the gate's first answer. */
export const usePulse = (): Pulse | undefined => useContext(PulseContext);
