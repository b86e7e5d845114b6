// Runs its arguments with Node 24 or later, whichever Node started it.
import { run, script } from "./process.mjs";
import { modernNodeEnvironment } from "./tools.mjs";

await script(() =>
  run("node", process.argv.slice(2), { env: modernNodeEnvironment() }),
);
