import { readFileSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { createGate } from "governed-tools";
import { scratchFolder } from "../../support/programs.mjs";
import { serveFetch } from "../../support/serve-fetch.mjs";
import { gateOptions } from "./smoke.mjs";

export const here = import.meta.dirname;
export const tool = (name) => join(here, "node_modules/.bin", name);
export const tarball = process.env.GOVERNED_TOOLS_TARBALL;

const refunded = { amount: 20, note: "café 🧾", year: 1970 };
const calls = { output: refunded, recorded: refunded, denied: "limit_amount" };

export const SMOKE_REPORT = {
  overHttp: calls,
  smallModule: calls,
  acrossModules: calls,
  inProcess: calls,
  throughGateFetch: calls,
  payments: { small: "allow", receiptVerifies: true, large: "deny" },
  evidence: { text: true, bytes: true, stream: true, tampered: false },
  afterOverflow: calls,
};

const suite = readFileSync(join(here, "smoke.mjs"), "utf8");
const printReport =
  "smoke(process.argv[2]).then((report) => console.log(JSON.stringify(report)));";

/** The suite in both module formats, and a program in each that takes the server's URL. */
export const SMOKE_FILES = {
  "smoke.mjs": suite,
  "smoke.cjs": transformSync(suite, { format: "cjs" }).code,
  "main.mjs": `import { smoke } from "./smoke.mjs";\n${printReport}`,
  "main.cjs": `const { smoke } = require("./smoke.cjs");\n${printReport}`,
};

/** A user's project, which finds the unpacked tarball and the tools in the node_modules above it. */
export const project = (t, files) =>
  scratchFolder(t, join(here, ".work"), {
    "package.json": '{ "private": true }',
    ...SMOKE_FILES,
    ...files,
  });

/** A gate over HTTP that pages of any origin may call. `intercept` may delay or answer a request. */
export async function startServer(t, intercept) {
  const gate = createGate(gateOptions);
  const url = await serveFetch(t, async (request) => {
    const response =
      request.method === "OPTIONS"
        ? new Response()
        : ((await intercept?.(request)) ?? (await gate.fetch(request)));
    response.headers.set("access-control-allow-origin", "*");
    response.headers.set(
      "access-control-allow-headers",
      "authorization, content-type",
    );
    return response;
  });
  return { gate, url };
}
