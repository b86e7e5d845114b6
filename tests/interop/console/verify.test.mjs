import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { after, beforeEach, test } from "node:test";
import { SBO3LClient } from "governed-tools/sbo3l";
import {
  ADMIN,
  AGENTS,
  dataPurchase,
  dayOfWork,
} from "../../../examples/console-demo/office.mjs";
import {
  exportedBundle,
  inspect,
  openConsole,
  shows,
  signIn,
  startGate,
  upload,
} from "./harness.mjs";

const CAPSULES = new URL(
  "../../../../shared/vectors/sbo3l/test-corpus/passport/",
  import.meta.url,
);
const OTHER_KEY = readFileSync(
  new URL(
    "../../recordings/makerchecker/bundles/public-key.pem",
    import.meta.url,
  ),
);

const gate = await startGate({ after }, { history: dayOfWork });
const bundle = await exportedBundle(gate, ADMIN);
const page = await openConsole({ after }, gate);
const follow = (name) => page.getByRole("link", { name, exact: true }).click();
const verdictOn = (page) => page.getByRole("region", { name: "Verdict" });
const giveKey = (page, key) => page.getByLabel("Signer’s public key").fill(key);

// Leaving the page clears its file and its keys.
beforeEach(async () => {
  await follow("Sign in");
  await shows(page, "Your key");
  await follow("Verify");
  await shows(page, "Drop a file here");
});

test("a dropped bundle is verified in a worker, with no sign-in and no upload", async () => {
  const requests = [];
  page
    .context()
    .on("request", (request) =>
      requests.push(`${request.method()} ${new URL(request.url()).pathname}`),
    );
  const worker = page.waitForEvent("worker");
  const dataTransfer = await page.evaluateHandle((text) => {
    const transfer = new DataTransfer();
    transfer.items.add(new File([text], "bundle.json"));
    return transfer;
  }, bundle);
  await page.dispatchEvent(".drop", "drop", { dataTransfer });
  await worker;
  await shows(verdictOn(page), "Bundle intact, signer not confirmed");
  await shows(
    verdictOn(page),
    new RegExp(`^${JSON.parse(bundle).events.length}$`),
  );

  await giveKey(page, gate.publicKeyPem);
  await shows(verdictOn(page), "Bundle verified");
  await inspect(page, "verify-verified");
  await giveKey(page, OTHER_KEY.toString());
  await shows(verdictOn(page), "key_mismatch");
  assert.deepEqual(
    requests.filter((request) => !request.startsWith("GET /console/")),
    [],
  );
});

test("a tampered bundle fails at the event that was changed", async () => {
  const tampered = JSON.parse(bundle);
  const event = tampered.events.findLast(
    ({ payload }) => payload.agentName === "support-bot",
  );
  event.payload.agentName = "another-bot";
  await upload(page, JSON.stringify(tampered));
  await shows(
    verdictOn(page),
    new RegExp(`^Verification failed at event ${event.seq}$`),
  );
  await shows(
    page.getByRole("figure", { name: "The first bad event" }),
    "another-bot",
  );
  await inspect(page, "verify-failed");
});

test("a bundle and a key saved with a BOM and CRLF verify the same", async () => {
  const asOnWindows = (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`;
  await upload(page, asOnWindows(JSON.stringify(JSON.parse(bundle), null, 2)));
  const buffer = Buffer.from(asOnWindows(gate.publicKeyPem));
  await page
    .getByLabel("Load a key")
    .first()
    .setInputFiles({ name: "key.pem", mimeType: "text/plain", buffer });
  await shows(verdictOn(page), "Bundle verified");
});

test("a file that is no evidence, or a key that is no key, does not look like tampering", async () => {
  for (const content of ["", "{}", Buffer.from([0xff, 0xd8, 0xff])]) {
    await upload(page, content);
    await shows(verdictOn(page), "This is not a bundle, receipt or capsule");
    // Evidence that is cut short is a failure. It also clears the last verdict.
    await upload(page, bundle.slice(0, 5000));
    await shows(verdictOn(page), "invalid_json");
  }
  await upload(page, JSON.stringify({ events: JSON.parse(bundle).events }));
  await shows(verdictOn(page), "not_a_bundle");
  await upload(page, "Dear auditor");
  await shows(verdictOn(page), "This is not a bundle");
  await inspect(page, "verify-no-evidence");
  await upload(page, bundle);
  await giveKey(page, "not a key");
  await shows(verdictOn(page), "This is not a public key");
});

test("a receipt needs its signer's key, and fails once changed", async () => {
  const payer = new SBO3LClient({
    endpoint: gate.url,
    auth: { kind: "bearer", token: gate.keys[AGENTS] },
  });
  const { receipt } = await payer.submit(dataPurchase("1.00"));
  await upload(page, JSON.stringify(receipt));
  await shows(verdictOn(page), "This receipt needs a key");
  await giveKey(page, gate.publicKeyPem);
  await shows(verdictOn(page), "Receipt verified");
  await upload(page, JSON.stringify({ ...receipt, agent_id: "another-bot" }));
  await shows(verdictOn(page), "signature_invalid");
});

const skip =
  !existsSync(CAPSULES) &&
  "SBO3L's sample capsules are not in ../shared/vectors";
test("a capsule shows each of its checks", { skip }, async () => {
  await upload(
    page,
    readFileSync(new URL("v2_golden_001_minimal.json", CAPSULES)),
  );
  await shows(verdictOn(page), "Capsule partly verified");
  assert.equal(
    await page.getByRole("listitem").filter({ hasText: "passed" }).count(),
    6,
  );
  await upload(
    page,
    readFileSync(
      new URL("v2_tampered_001_policy_snapshot_drift.json", CAPSULES),
    ),
  );
  await shows(verdictOn(page), "Policy hash failed");
});

test("an administrator downloads the gate's bundle, and it verifies", async () => {
  await follow("Sign in");
  await signIn(page, gate.keys[ADMIN]);
  await shows(page, "Sign out");
  await follow("Verify");
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download" }).click();
  await page
    .locator(".drop input")
    .setInputFiles(await (await download).path());
  await giveKey(page, gate.publicKeyPem);
  await shows(verdictOn(page), "Bundle verified");
});
