import { commandGroup } from "../command.js";
import { command as copy } from "./store-copy.js";
import { command as prune } from "./store-prune.js";
import { command as rollover } from "./store-rollover.js";

const HELP = `Usage: governed-tools store COMMAND [options]

  rollover    archive the chain and go on with a new one, optionally under a new key
  prune       delete old archived chains from the database
  copy        move the gate in a SQLite file to PostgreSQL`;

export const command = commandGroup(HELP, { copy, prune, rollover });
