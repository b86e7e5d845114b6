// An auditor's question about one customer, across rollovers and after a prune.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { after, test } from "node:test";
import { hashPolicy, verifyBundle } from "governed-tools";
import {
  ADMIN,
  AGENTS,
  APPROVER,
  AUDITOR,
} from "../../../examples/console-demo/office.mjs";
import { parseCsv } from "../../support/csv.mjs";
import {
  ask,
  exportedBundle,
  inspect,
  openConsole,
  openRequest,
  press,
  shows,
  startGate,
  upload,
} from "./harness.mjs";

const DAY_MS = 86_400_000;
const daysAgo = (days) => Date.now() - days * DAY_MS;
const dayOf = (days) => new Date(daysAgo(days)).toISOString().slice(0, 10);
/** This subject would break an address or a page that did not escape it. */
const ALDER = { subject: "alder&co #1 <b>", onBehalfOf: "ann@example.com" };
const BIRCH = { subject: "birch", onBehalfOf: "bo@example.com" };

/** Opens a session in which one invoice is paid, with an approval. */
async function ticket(gate, parties, invoice) {
  const { proxy } = gate.clientOf(AGENTS);
  const { session } = await proxy.openSession({ label: invoice, ...parties });
  const input = { invoice, amount: 5, currency: "EUR" };
  const request = await ask(gate, { sessionId: session.id, input });
  await gate
    .clientOf(APPROVER)
    .approvals.decide(request.approvalId, "approved");
  const { checkId } = await request.check();
  await proxy.record(session.id, { checkId, output: "paid" });
  await proxy.closeSession(session.id);
  return request;
}

let prunedRequest;

/** Leaves a pruned chain, a closed one and the current one. */
async function history(gate, clock) {
  const inProcess = { clientOf: (as) => gate.client({ as }) };
  prunedRequest = await ticket(inProcess, ALDER, "ALDER-0");
  clock.now = daysAgo(30);
  await gate.rollover({ archive: text });
  clock.now = daysAgo(20);
  await ticket(inProcess, ALDER, "ALDER-1");
  await ticket(inProcess, BIRCH, "BIRCH-1");
  clock.now = daysAgo(10);
  await gate.rollover({ archive: text });
  await gate.prune({ before: new Date(daysAgo(25)).toISOString() });
  await ticket(inProcess, ALDER, "ALDER-2");
}

const gate = await startGate({ after }, { history, since: daysAgo(40) });
const page = await openConsole({ after }, gate, { as: AUDITOR });
const go = (name, query = {}, tab = page) =>
  tab.goto(`${gate.url}/#/${name}?${new URLSearchParams(query)}`);
const rowsOf = (name, tab = page) =>
  tab.getByRole("list", { name, exact: true }).getByRole("listitem");
const verdict = page.getByRole("region", { name: "Verdict" });

/** Returns the names and the texts of the files that the button saves. */
async function saved(button, count = 1) {
  const downloads = [];
  const take = (download) => downloads.push(download);
  page.on("download", take);
  await press(page, button);
  while (downloads.length < count) await page.waitForEvent("download");
  page.off("download", take);
  return Promise.all(
    downloads.map(async (download) => ({
      name: download.suggestedFilename(),
      text: readFileSync(await download.path(), "utf8"),
    })),
  );
}

async function verify(bundle) {
  await go("verify");
  await page.getByLabel("Signer’s public key").fill(gate.publicKeyPem);
  await upload(page, bundle);
}

test("a subject's calls reach across a rollover, with who approved them and the policy", async () => {
  await go("activity");
  await page.getByRole("textbox", { name: "Subject" }).fill(ALDER.subject);
  await page.getByLabel("Outcome").selectOption("succeeded");
  await press(page, "Filter");
  await rowsOf("Calls").nth(2).waitFor({ state: "detached" });
  const { policy } = await gate.clientOf(AUDITOR).gate.policy();
  const policyHash = hashPolicy(policy);
  await shows(rowsOf("Calls").nth(1), "ALDER-1");
  await shows(
    rowsOf("Calls").nth(1),
    `Subject ${ALDER.subject} · On behalf of ann@example.com · User ${AGENTS} · Approved by ${APPROVER} · Policy ${policyHash.slice(0, 12)}`,
  );
  await inspect(page, "subject");
  const [csv] = await saved("Download CSV");
  assert.match(csv.name, /-pruned-before-/);
  assert.deepEqual(
    parseCsv(csv.text).map(({ subject }) => subject),
    [ALDER.subject, ALDER.subject],
  );
  await go("policy");
  await shows(page, policyHash);
  await go("sessions", { onBehalfOf: BIRCH.onBehalfOf });
  await shows(rowsOf("Sessions"), "BIRCH-1");
  assert.equal(await rowsOf("Sessions").count(), 1);
});

test("what was pruned is said, and never reads as nothing", async () => {
  await go("activity", { from: dayOf(45), to: dayOf(35) });
  await shows(page, "This period was pruned.");
  assert.equal(await page.getByText("No calls").count(), 0);
  await inspect(page, "pruned");
  await go("activity", { from: dayOf(22) });
  await shows(rowsOf("Calls"), "BIRCH-1");
  assert.equal(await page.getByText("archived bundles").count(), 0);
  for (const [name, query] of [
    ["sessions", {}],
    ["payments", {}],
    ["events", {}],
    ["approvals", { list: "all" }],
  ]) {
    await go("policy");
    await page.getByText("archived bundles").waitFor({ state: "detached" });
    await go(name, query);
    await shows(page, "is only in the archived bundles");
  }
  await go(`approvals/${prunedRequest.approvalId}`);
  await shows(page, "This request has been pruned");
});

test("a subject's evidence is a bundle for each chain, with no other subject's value", async () => {
  await go("sessions", { subject: ALDER.subject });
  const files = await saved("Download this subject’s evidence", 2);
  for (const [index, { name, text }] of files.entries()) {
    assert.match(name, /^subject-chain-\d{12}\.json$/);
    assert.ok(text.includes(`ALDER-${index + 1}`));
    assert.doesNotMatch(text, /birch|bo@example/i);
  }
  await verify(files[0].text);
  await shows(verdict, "lacks chains that may hold more of their sessions");
  await shows(verdict, ALDER.subject);
  await shows(verdict, "without the earlier and later ones");
  await inspect(page, "verify-subject");

  await page.locator(".drop input").setInputFiles(
    files.toReversed().map(({ name, text }) => ({
      name,
      mimeType: "application/json",
      buffer: Buffer.from(text),
    })),
  );
  await shows(verdict, "2 chains with no gap, without the earlier ones");
  await shows(verdict, "Bundle verified");

  const withheld = JSON.parse(files[0].text);
  withheld.revealed.pop();
  await upload(page, JSON.stringify(withheld));
  await shows(verdict, "It withholds values of 1 session");
  await upload(page, files[0].text.replaceAll("ALDER-1", "ALDER-9"));
  await shows(verdict, "revealed_mismatch");
});

test("the gate's bundles hold private values only when asked", async () => {
  await go("verify");
  const plain = await saved("Download this gate’s bundles", 2);
  for (const { text } of plain) assert.doesNotMatch(text, /alder|birch/i);
  await page.getByLabel("Chains to download").selectOption({ index: 2 });
  await page.getByLabel("With private values").check();
  const [{ name, text }] = await saved("Download this gate’s bundle");
  assert.equal(name, plain[0].name);
  assert.match(text, /BIRCH-1/);
  assert.ok((await verifyBundle(text)).revealed > 0);
});

test("a later bundle extends an earlier one, and an earlier one does not", async () => {
  const earlier = await exportedBundle(gate, AUDITOR);
  await ticket(gate, BIRCH, "BIRCH-2");
  const later = await exportedBundle(gate, AUDITOR);
  const compareWith = (bundle) =>
    page.getByLabel("Compare with an earlier bundle").setInputFiles({
      name: "earlier.json",
      mimeType: "application/json",
      buffer: Buffer.from(bundle),
    });
  await verify(later);
  await compareWith(earlier);
  await shows(
    verdict,
    `The earlier bundle, of ${JSON.parse(earlier).events.length} events`,
  );
  await shows(verdict, "without the earlier ones");
  await compareWith(later);
  await upload(page, earlier);
  await shows(verdict, "not_an_extension");
  await press(page, "Remove");
  await shows(verdict, "Bundle verified");
});

test("the list of events words what was done to the gate", async () => {
  await gate.clientOf(ADMIN).users.create({ email: "new@example.com" });
  await go("events");
  await shows(rowsOf("Events"), "Chain closed");
  await inspect(page, "events");
  await page.getByRole("link", { name: "Its session" }).first().click();
  await shows(page.getByRole("heading"), "ALDER-1");
  await page.goBack();
  await rowsOf("Events").first().waitFor();
  const added = rowsOf("Events").filter({ hasText: "User added" });
  while ((await added.count()) === 0) {
    await press(page, "Next");
    await rowsOf("Events").first().waitFor();
  }
  await shows(added, `new@example.com by ${ADMIN}`);
});

test("an approver sees on whose behalf a call asks, and an administrator closes its session", async (t) => {
  const { session } = await gate
    .clientOf(AGENTS)
    .proxy.openSession({ label: "Open", ...BIRCH });
  const request = await ask(gate, { sessionId: session.id });
  const card = await openRequest(
    await openConsole(t, gate, { as: APPROVER }),
    request,
  );
  await shows(card, BIRCH.onBehalfOf);

  await go("session", { id: session.id });
  await shows(page, "Still open");
  assert.equal(await page.getByText("Close the session").count(), 0);
  const admin = await openConsole(t, gate, {
    as: ADMIN,
    at: `#/session?id=${session.id}`,
  });
  await press(admin, "Close the session");
  await inspect(admin, "close-session");
  await press(admin, "Confirm");
  await shows(rowsOf("Events", admin), `Closed by ${ADMIN}`);
  await shows(card, "The agent’s session was closed");
});

test("an administrator erases a subject, and no other", async (t) => {
  await go("activity", { subject: BIRCH.subject });
  await shows(page, "Download this subject’s evidence");
  assert.equal(await page.getByText("Erase this subject").count(), 0);

  const admin = await openConsole(t, gate, { as: ADMIN });
  await go("activity", { subject: ALDER.subject }, admin);
  await admin.getByText("Erase this subject").click();
  await admin.getByLabel("Reason").fill("Request 17");
  await inspect(admin, "erase-subject");
  await press(admin, "Erase for good");
  await shows(admin, "The private data of 2 sessions is erased.");
  await rowsOf("Calls", admin).first().waitFor({ state: "detached" });
  await go("activity", {}, admin);
  await shows(rowsOf("Calls", admin), "BIRCH-1");
  assert.doesNotMatch(await admin.locator("main").innerText(), /alder|ann@/i);
});
