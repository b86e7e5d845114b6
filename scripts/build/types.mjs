// Writes the declarations twice, for `import` and for `require`, without wasm-bindgen's glue.
import {
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { generated, pkg, root } from "../paths.mjs";
import { run, STDERR_ONLY } from "../process.mjs";
import { ADAPTERS, LIBRARY } from "./javascript.mjs";

const DECLARATION_START =
  /(?<!\*\/\n)^(?=\/\*|export |declare |interface |type )/m;
const TYPE_DECLARATION =
  /^(?:export )?(?:interface|type|declare namespace) (\w+)/m;
/** The loader's types, and the one that only the OpenAPI document is made from. */
const UNPUBLISHED = ["InitInput", "InitOutput", "SyncInitInput", "RouteTable"];
const RELATIVE_IMPORT = /(?:from |import\()"(\.[^"]*)\.js"/g;

/** The types that tsify derived from Rust, without the classes and functions that surround them. */
function wireTypes() {
  const declarations = readFileSync(join(generated, "core.d.ts"), "utf8")
    .replace(/^\/\* .*\*\/\n/gm, "")
    .split(DECLARATION_START);
  const isWireType = (declaration) => {
    const name = TYPE_DECLARATION.exec(declaration)?.[1];
    return name !== undefined && !UNPUBLISHED.includes(name);
  };
  return `${declarations.filter(isWireType).join("")}export {};\n`;
}

function emitDeclarations(folder) {
  const compiler = join(root, "node_modules/typescript/bin/tsc");
  const options = [
    "--project",
    join(root, "tsconfig.build.json"),
    "--outDir",
    folder,
  ];
  run(process.execPath, [compiler, ...options], { stdio: STDERR_ONLY });
}

/** The declarations that the public entries lead to, by module path. */
function reachable(folder) {
  const texts = new Map([[join("generated/core"), wireTypes()]]);
  const visit = (module) => {
    if (texts.has(module)) return;
    const text = readFileSync(join(folder, `${module}.d.ts`), "utf8");
    texts.set(module, text);
    for (const [, path] of text.matchAll(RELATIVE_IMPORT))
      visit(join(dirname(module), path));
  };
  for (const { source, entry } of LIBRARY)
    if (entry !== "internal") visit(join(source));
  for (const name of ADAPTERS) visit(join("adapters", name));
  return texts;
}

export function buildTypes() {
  const emitted = mkdtempSync(join(tmpdir(), "governed-tools-types-"));
  try {
    emitDeclarations(emitted);
    for (const [module, text] of reachable(emitted)) {
      for (const format of ["esm", "cjs"]) {
        const file = join(pkg, "types", format, `${module}.d.ts`);
        mkdirSync(dirname(file), { recursive: true });
        writeFileSync(file, text);
      }
    }
    writeFileSync(
      join(pkg, "types/cjs/package.json"),
      '{ "type": "commonjs" }\n',
    );
  } finally {
    rmSync(emitted, { recursive: true });
  }
}
