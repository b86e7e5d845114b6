// `node migrate-until-killed.mjs PATH N [FORMAT]` opens a copy of a fixture, and kills itself after its Nth write.
import { createGate, sqliteStore } from "governed-tools";
import { isWrite, openDatabase, watched } from "./databases.mjs";
import { format1Options } from "./format-1.mjs";
import { format2Options } from "./format-2.mjs";

const [path, writes, format] = process.argv.slice(2);
let writesLeft = Number(writes);
const db = watched(openDatabase(path), (text, run) => {
  const result = run();
  if (isWrite(text) && --writesLeft === 0) process.kill(process.pid, "SIGKILL");
  return result;
});
createGate(
  format === "2" ? format2Options(sqliteStore(db)) : format1Options(db),
);
