// For postgres.mjs: a relay that adds 2 ms to each round trip to the database at this port.
import { behindRelay } from "../tests/support/postgres.mjs";

const database = { port: Number(process.argv[2]), with: (changes) => changes };
process.send((await behindRelay(database, { delayMs: 2 })).port);
