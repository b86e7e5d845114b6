// Runs each target of fuzz/ for some seconds: `npm run fuzz -- SECONDS [TARGET...]`.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { root } from "./paths.mjs";
import { run, runAll, script, withPath } from "./process.mjs";
import { cargoFuzz, rustEnvironment } from "./tools.mjs";

const SEEDS = {
  aprp: "fuzz/seeds/aprp",
  bundle: "tests/recordings/makerchecker/bundles",
  canonical: "fuzz/seeds/canonical",
  expression: "fuzz/seeds/expression",
  router: "fuzz/seeds/router",
  rule: "fuzz/seeds/rule",
};

await script(() => {
  const [seconds = "180", ...chosen] = process.argv.slice(2);
  const env = withPath([cargoFuzz()], rustEnvironment());
  const fuzz = (target) => {
    const corpus = join(root, "fuzz/corpus", target);
    mkdirSync(corpus, { recursive: true });
    // Sanitizers need nightly Rust, and the core has no unsafe code for them to check.
    const cargo = [
      "fuzz",
      "run",
      "--sanitizer=none",
      "--debug-assertions",
      "--release",
      target,
    ];
    run(
      "cargo",
      [
        ...cargo,
        corpus,
        SEEDS[target],
        "--",
        `-max_total_time=${seconds}`,
        "-timeout=10",
      ],
      {
        env,
      },
    );
  };
  const targets = chosen.length > 0 ? chosen : Object.keys(SEEDS);
  runAll(
    Object.fromEntries(targets.map((target) => [target, () => fuzz(target)])),
  );
});
