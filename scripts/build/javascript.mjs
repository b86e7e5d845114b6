// Bundles the TypeScript half. CONTRIBUTING.md has a map of what it writes.
import { chmodSync, cpSync, readFileSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { build } from "esbuild";
import { generated, generatedClient, pkg, root, template } from "../paths.mjs";

/** The modules of lib/ that have an entry in pkg/, with their names in entries/namespaces.ts. */
const FULL_LIBRARY = [
  { source: "lib/index", entry: "index", namespace: "main" },
  { source: "lib/internal", entry: "internal", namespace: "internal" },
  { source: "lib/sbo3l/index", entry: "sbo3l", namespace: "sbo3l" },
  { source: "lib/sbo3l/auth", entry: "sbo3l-auth", namespace: "sbo3lAuth" },
  {
    source: "lib/sbo3l/cross-agent",
    entry: "sbo3l-cross-agent",
    namespace: "sbo3lCrossAgent",
  },
  {
    source: "lib/sbo3l/passport",
    entry: "sbo3l-passport",
    namespace: "sbo3lPassport",
  },
  { source: "lib/sbo3l/types", entry: "sbo3l-types", namespace: "sbo3lTypes" },
];
/** The same for entries/client-namespaces.ts. */
const CLIENT_LIBRARY = [
  { source: "lib/client-entry", entry: "client", namespace: "client" },
];
export const LIBRARY = [...FULL_LIBRARY, ...CLIENT_LIBRARY];

/** Each wasm module has bundles of its own. `name` starts their file names, and is their key in `imports`. */
const CORES = [
  {
    name: "core",
    glue: generated,
    namespaces: "namespaces",
    library: FULL_LIBRARY,
  },
  {
    name: "client-core",
    glue: generatedClient,
    namespaces: "client-namespaces",
    library: CLIENT_LIBRARY,
  },
];
export const ADAPTERS = [
  "ai",
  "claude",
  "langchain",
  "mastra",
  "mcp",
  "openai-agents",
  "x402",
];

const common = {
  absWorkingDir: root,
  bundle: true,
  target: "es2022",
  logLevel: "warning",
  metafile: true,
};

/** Sends imports of lib/ to `locate(entry)`. A second copy of lib/ would have no wasm module. */
function sharedLibrary(locate) {
  const entries = new Map(
    LIBRARY.map(({ source, entry }) => [join(template, `${source}.js`), entry]),
  );
  return {
    name: "shared-library",
    setup(bundler) {
      bundler.onResolve(
        { filter: /^\.\.\/.*\blib\// },
        ({ path, resolveDir }) => {
          const file = resolve(resolveDir, path);
          if (!file.startsWith(join(template, "lib"))) return null;
          const entry = entries.get(file);
          if (entry) return locate(entry);
          return {
            errors: [
              {
                text: "import from lib/index.js, lib/sbo3l/index.js or lib/internal.js",
              },
            ],
          };
        },
      );
    },
  };
}

const besideOutput = (extension) =>
  sharedLibrary((entry) => ({
    path: `./${entry}.${extension}`,
    external: true,
  }));

/** The sources name the full module's files. This leads them to `core`'s, and to entries/shared.ts. */
function filesOf({ name, glue, namespaces }, extension) {
  const shared = ["errors", "owners"].map((module) =>
    join(template, "lib", `${module}.js`),
  );
  const moved = new Map([
    [join(generated, "core.js"), join(glue, "core.js")],
    [
      join(template, "entries/namespaces.js"),
      join(template, `entries/${namespaces}.ts`),
    ],
  ]);
  return {
    name: "files-of-core",
    setup(bundler) {
      bundler.onResolve({ filter: /^\./ }, ({ path, resolveDir }) => {
        const file = resolve(resolveDir, path);
        if (path.startsWith("./core.wasm"))
          return { path: path.replace("core", name), external: true };
        if (shared.includes(file))
          return { path: `./shared.${extension}`, external: true };
        return moved.has(file) ? { path: moved.get(file) } : null;
      });
    },
  };
}

const FORMATS = {
  js: { format: "esm" },
  cjs: { format: "cjs", platform: "node" },
};

const bundleEntry = (entry, file, extension, options) =>
  build({
    ...common,
    ...FORMATS[extension],
    entryPoints: [join(template, `entries/${entry}.ts`)],
    outfile: join(pkg, `${file}.${extension}`),
    ...options,
  });

async function buildCore(core, openApi) {
  const { name, glue, library } = core;
  const wasm = readFileSync(join(glue, "core_bg.wasm"));
  const base64 = JSON.stringify(wasm.toString("base64"));
  writeFileSync(join(pkg, `${name}.wasm`), wasm);
  // Files of their own, so that the bundles stay readable.
  writeFileSync(join(pkg, `${name}.wasm.json`), base64);
  writeFileSync(join(pkg, `${name}.wasm.js`), `export default ${base64};\n`);

  // As a string, which costs next to nothing to load and is never parsed.
  const define = {
    OPENAPI_TEXT: JSON.stringify(
      library === FULL_LIBRARY ? JSON.stringify(openApi) : "",
    ),
  };
  const bundle = (runtime, extension) =>
    bundleEntry(runtime, `${name}.${runtime}`, extension, {
      plugins: [filesOf(core, extension)],
      define,
    });
  // One first, so that a mistake in lib/ is reported once.
  await bundle("node", "cjs");
  // Node scans the whole of a CommonJS file that is imported, which for the bundle takes Node 20 about 20 ms.
  const reexports = library
    .map(({ namespace }) => `exports.${namespace} = core.${namespace};\n`)
    .join("");
  writeFileSync(
    join(pkg, `${name}.cjs`),
    `"use strict";\nconst core = require("./${name}.node.cjs");\n\n${reexports}`,
  );
  await Promise.all(
    ["browser", "workerd", "edge-light"].map((runtime) =>
      bundle(runtime, "js"),
    ),
  );
  await Promise.all(library.map((module) => writeEntry(module, `#${name}`)));
}

async function writeEntry({ source, entry, namespace }, core) {
  const { metafile } = await build({
    ...common,
    entryPoints: [join(template, `${source}.ts`)],
    format: "esm",
    write: false,
  });
  const names = Object.values(metafile.outputs)[0].exports;
  const exported = names.map((name) => `  ${name},\n`).join("");
  const assigned = names
    .map((name) => `exports.${name} = ${namespace}.${name};\n`)
    .join("");
  writeFileSync(
    join(pkg, `${entry}.js`),
    `import { ${namespace} } from "${core}";\n\nexport const {\n${exported}} = ${namespace};\n`,
  );
  writeFileSync(
    join(pkg, `${entry}.cjs`),
    `"use strict";\nconst { ${namespace} } = require("${core}");\n\n${assigned}`,
  );
}

export async function buildLibrary(openApi) {
  for (const core of CORES) await buildCore(core, openApi);
  await Promise.all(
    Object.keys(FORMATS).map((extension) =>
      bundleEntry("shared", "shared", extension),
    ),
  );
}

export async function buildAdapters() {
  const entryPoints = ADAPTERS.map((name) =>
    join(template, `adapters/${name}.ts`),
  );
  const options = { ...common, entryPoints, outdir: pkg, packages: "external" };
  await build({ ...options, format: "esm", plugins: [besideOutput("js")] });
  await build({
    ...options,
    format: "cjs",
    platform: "node",
    outExtension: { ".js": ".cjs" },
    plugins: [besideOutput("cjs")],
  });
}

/** An `import` of these reads all their exports, and so loads many modules that the hook never uses. */
const requiredBuiltIns = {
  name: "required-built-ins",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:(fs|util)$/ }, ({ path, kind }) =>
      kind === "import-statement"
        ? { path, namespace: "required" }
        : { path, external: true },
    );
    bundler.onLoad({ filter: /./, namespace: "required" }, ({ path }) => ({
      // As a prototype, because esbuild would read each of an object's own members too.
      contents: `module.exports = Object.create(require("${path}"));`,
    }));
  },
};

export async function buildCommand() {
  const { metafile } = await build({
    ...common,
    entryPoints: { cli: join(template, "cli/main.ts") },
    outdir: pkg,
    // Chunks stay beside cli.js, so that `import.meta.url` leads to the same files from each.
    chunkNames: "cli-[hash]",
    splitting: true,
    format: "esm",
    platform: "node",
    // Bundled CommonJS libraries require Node's own modules.
    banner: {
      js: 'import { createRequire as __createRequire } from "node:module";\nconst require = __createRequire(import.meta.url);',
    },
    plugins: [besideOutput("js"), requiredBuiltIns],
  });
  const command = join(pkg, "cli.js");
  writeFileSync(
    command,
    `#!/usr/bin/env node\n${readFileSync(command, "utf8").replace(/^#!.*\n/, "")}`,
  );
  chmodSync(command, 0o755);
  return metafile;
}

export async function buildConsole() {
  const { metafile } = await build({
    ...common,
    entryPoints: ["main.tsx", "verify-worker.ts", "style.css"].map((file) =>
      join(template, "console", file),
    ),
    outdir: join(pkg, "console"),
    splitting: true,
    format: "esm",
    minify: true,
    plugins: [sharedLibrary((entry) => ({ path: join(pkg, `${entry}.js`) }))],
  });
  for (const file of ["index.html", "icon.svg"])
    cpSync(join(template, "console", file), join(pkg, "console", file));
  return metafile;
}

/** `init --coding-agent` writes these files. */
export function copyStarterPolicy() {
  cpSync(join(root, "examples/coding-agent"), join(pkg, "coding-agent"), {
    recursive: true,
  });
}

export function writeSchemas(openApi) {
  cpSync(join(template, "schemas"), join(pkg, "schemas"), { recursive: true });
  writeFileSync(
    join(pkg, "schemas/openapi.json"),
    `${JSON.stringify(openApi, null, 2)}\n`,
  );
}
