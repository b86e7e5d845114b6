// `npm run bench [-- PART...]` prints the table in docs/benchmarks.md.
import { execFileSync } from "node:child_process";
import { cpus } from "node:os";
import { fileURLToPath } from "node:url";
import { installDependencies } from "../scripts/dependencies.mjs";

const PARTS = [
  "gate",
  "rules",
  "payments",
  "client",
  "serve",
  "postgres",
  "verify",
  "start-up",
  "hook",
  "growth",
  "history",
  "retention",
  "size",
  "agentdojo",
];

const chosen = process.argv.slice(2);
const unknown = chosen.find((part) => !PARTS.includes(part));
if (unknown)
  throw new Error(
    `there is no part "${unknown}"; choose from ${PARTS.join(", ")}`,
  );
installDependencies(fileURLToPath(new URL("peers", import.meta.url)));

/** A process for each part, so that one part's heap is not the next one's cost. */
function rowsOf(part) {
  const program = `console.log(JSON.stringify(await (await import(${JSON.stringify(import.meta.resolve(`./${part}.mjs`))})).run()))`;
  const stdio = ["ignore", "pipe", "inherit"];
  return JSON.parse(
    execFileSync(process.execPath, ["--input-type=module", "-e", program], {
      encoding: "utf8",
      stdio,
    }),
  );
}

console.log(
  `Node ${process.version}, ${cpus().length} cores of ${cpus()[0].model}\n`,
);
console.log(
  "| Work | Beside | Ours | Theirs | Ratio | Target | Met |\n|---|---|---|---|---|---|---|",
);
for (const part of chosen.length > 0 ? chosen : PARTS) {
  for (const { work, beside, ours, theirs, ratio, target, met } of rowsOf(
    part,
  )) {
    const verdict = met === undefined ? "" : met ? "yes" : "**no**";
    console.log(
      `| ${[work, beside, ours, theirs, ratio?.toFixed(2), target, verdict].join(" | ")} |`,
    );
  }
}
