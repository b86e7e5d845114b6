import { readdirSync, readFileSync } from "node:fs";

const folder = new URL("../recordings/makerchecker/", import.meta.url);

/** Each is `{ name, about, steps }`; the folder's README describes a step. */
export const recordings = readdirSync(folder)
  .filter((file) => file.endsWith(".json"))
  .map((file) => JSON.parse(readFileSync(new URL(file, folder), "utf8")));
