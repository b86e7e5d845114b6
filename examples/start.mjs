// What `npm start` runs: a bank reconciliation, some payments, an approval and two rules, on one audit chain.
// `npm start -- FOLDER` reconciles the statement.csv and ledger.csv of another folder.
import { mkdir, writeFile } from "node:fs/promises";
import { join, relative, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import {
  ApiError,
  applyPolicy,
  createClient,
  createGate,
  verifyBundle,
} from "governed-tools";
import { startKeeperHubStandIn } from "./keeperhub-stand-in.mjs";
import {
  approvalPolicy,
  approvalUsers,
  showApproval,
} from "./start/approval.mjs";
import { paymentPolicy, showPayments } from "./start/payments.mjs";
import { heading, print } from "./start/print.mjs";
import { reconcile, reconciliationPolicy } from "./start/reconcile.mjs";
import { rulesPolicy, showRules } from "./start/rules.mjs";
import { printTimeline } from "./start/timeline.mjs";

const here = fileURLToPath(new URL(".", import.meta.url));

async function showReconciliation(gate, books) {
  const { MAKERCHECKER_URL: baseUrl, MAKERCHECKER_API_KEY: apiKey } =
    process.env;
  // The only line that differs between the embedded gate and a server.
  const client = baseUrl ? createClient({ baseUrl, apiKey }) : gate.client();
  heading(
    `A bank reconciliation, governed by ${baseUrl ? new URL(baseUrl).origin : "the embedded gate"}`,
  );
  await applyPolicy(client, reconciliationPolicy(books));
  const sessionId = await reconcile(client, books);

  heading("The session, as the audit trail has it");
  printTimeline((await client.proxy.getSession(sessionId)).auditEvents);
  if (!baseUrl) return;
  const { ok, count } = await client.audit.verify();
  if (!ok) throw new Error("the server's audit chain does not verify");
  print(
    `The server keeps this session, in a chain of ${count} events that verifies.`,
  );
}

async function writeBundle(gate, folder) {
  heading("Signed evidence from the embedded gate");
  const bundle = gate.exportBundle();
  const verdict = await verifyBundle(bundle, {
    expectedPublicKeyPem: gate.publicKeyPem,
  });
  if (!verdict.ok)
    throw new Error(`the bundle does not verify: ${verdict.reason}`);
  const [bundleFile, keyFile] = ["bundle.json", "public-key.pem"].map((name) =>
    relative(".", join(folder, name)),
  );
  await mkdir(folder, { recursive: true });
  await writeFile(bundleFile, bundle);
  await writeFile(keyFile, gate.publicKeyPem);
  print(
    `Wrote ${bundleFile}: ${verdict.count} events, verified. To check it with MakerChecker's own verifier:`,
  );
  print(
    `  npx @makerchecker/proof-verifier verify ${bundleFile} --key ${keyFile}`,
  );
}

const keeperHub = await startKeeperHubStandIn();
try {
  const { values, positionals } = parseArgs({
    options: { out: { type: "string" } },
    allowPositionals: true,
  });
  const gate = createGate({
    policy: approvalPolicy,
    users: approvalUsers,
    payments: paymentPolicy,
    store: "memory",
    keeperhub: { webhookUrl: keeperHub.webhookUrl, token: keeperHub.token },
  });
  await showReconciliation(
    gate,
    resolve(positionals[0] ?? join(here, "books")),
  );
  await showPayments(gate, keeperHub);
  await showApproval(gate);
  await applyPolicy(gate.client(), rulesPolicy);
  await showRules(gate.client());
  await writeBundle(gate, values.out ?? join(here, "out"));
} catch (error) {
  const detail = error instanceof ApiError ? error.body : error.cause?.message;
  print(
    `error: ${error.message}${detail ? ` (${detail})` : ""}`,
    console.error,
  );
  process.exitCode = 1;
} finally {
  await keeperHub.close();
}
