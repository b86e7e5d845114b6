// `node migrate-until-killed.mjs PATH N` opens a database of format 1, and kills itself after its Nth write.
import { createGate } from "governed-tools";
import { isWrite, openDatabase, watched } from "./databases.mjs";
import { format1Options } from "./format-1.mjs";

let writesLeft = Number(process.argv[3]);
const db = watched(openDatabase(process.argv[2]), (text, run) => {
  const result = run();
  if (isWrite(text) && --writesLeft === 0) process.kill(process.pid, "SIGKILL");
  return result;
});
createGate(format1Options(db));
