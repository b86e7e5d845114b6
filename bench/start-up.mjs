// From import to the first finished call, each time in a new process.
import { execFileSync } from "node:child_process";
import { interleave, timesAsLong } from "./measure.mjs";
import { GRANTED } from "./workload.mjs";

function firstCall(path) {
  const program = `
    await import(${JSON.stringify(import.meta.resolve("./workload.mjs"))});
    const start = performance.now();
    const call = await (await import(${JSON.stringify(import.meta.resolve(path))})).createPeer();
    if (!(await call(...${JSON.stringify(GRANTED[0])}))) throw new Error("denied");
    console.log(String((performance.now() - start) * 1000));`;
  return Number(
    execFileSync(process.execPath, ["--input-type=module", "-e", program], {
      encoding: "utf8",
    }),
  );
}

export async function run() {
  const rounds = await interleave({
    ours: () => firstCall("./ours.mjs"),
    microsoft: () => firstCall("./peers/microsoft.mjs"),
    cedar: () => firstCall("./peers/cedar.mjs"),
  });
  const work = "Import to first governed call";
  return [
    timesAsLong(
      rounds,
      { work, beside: "Microsoft's SDK", theirs: "microsoft" },
      0.5,
    ),
    timesAsLong(rounds, { work, beside: "Cedar", theirs: "cedar" }, 0.5),
  ];
}
