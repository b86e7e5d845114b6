// Bundles examples/durable-object with wrangler, for workerd.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { root } from "../../../scripts/paths.mjs";
import { outputOf, scratchFolder } from "../../support/programs.mjs";

/** Gives a function that starts the example, always on the same storage. `worker` takes the place of its code. */
export async function bundleExample(t, { bindings, worker }) {
  const cwd = scratchFolder(t, join(import.meta.dirname, ".work"), {});
  cpSync(join(root, "examples/durable-object"), cwd, { recursive: true });
  if (worker) cpSync(worker, join(cwd, "worker.js"));
  const wrangler = join(import.meta.dirname, "node_modules/.bin/wrangler");
  const env = {
    ...process.env,
    XDG_CONFIG_HOME: cwd,
    WRANGLER_HIDE_BANNER: "true",
  };
  await outputOf(wrangler, ["deploy", "--dry-run", "--outdir", "out"], {
    cwd,
    env,
  });
  const out = join(cwd, "out");
  const settings = JSON.parse(
    readFileSync(join(cwd, "wrangler.jsonc"), "utf8").replace(
      /^ *\/\/.*/gm,
      "",
    ),
  );
  const [{ name, class_name: className }] = settings.durable_objects.bindings;
  const options = convertV4MiniflareOptions({
    modulesRoot: out,
    modules: [
      { type: "ESModule", path: join(out, "worker.js") },
      {
        type: "CompiledWasm",
        path: join(
          out,
          readdirSync(out).find((file) => file.endsWith(".wasm")),
        ),
      },
    ],
    compatibilityDate: settings.compatibility_date,
    durableObjects: {
      [name]: {
        className,
        useSQLite:
          settings.migrations[0].new_sqlite_classes.includes(className),
      },
    },
    resourcePersistencePath: join(cwd, "storage"),
    bindings,
    host: "127.0.0.1",
    cf: false,
    telemetry: { enabled: false },
  });
  return () => new Miniflare(options);
}
