import { commandGroup } from "../command.js";
import { command as copy } from "./store-copy.js";

const HELP = `Usage: governed-tools store COMMAND [options]

  copy        move the gate in a SQLite file to PostgreSQL`;

export const command = commandGroup(HELP, { copy });
