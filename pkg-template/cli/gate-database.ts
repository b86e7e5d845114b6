/** What a command needs of a database, whichever kind it is. */

import type { GateStore, PostgresStore } from "../lib/index.js";

export interface Database<Store = GateStore | PostgresStore> {
  store: Store;
  hasChain(): Promise<boolean>;
  /** Returns where `store copy` took the chain, if it did. */
  movedTo(): string | undefined;
  close(): Promise<void>;
}
