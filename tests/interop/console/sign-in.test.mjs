import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN, APPROVER, dayOfWork } from "../../../examples/console-demo/office.mjs";
import { openConsole, press, shows, signIn, startGate } from "./harness.mjs";

test("a wrong key is refused, and a right one lasts for its tab only", async (t) => {
  const gate = await startGate(t);
  const page = await openConsole(t, gate, { at: "#/policy" });
  await signIn(page, "not-a-key");
  await shows(page, "The gate does not know this key.");

  await signIn(page, ` ${gate.keys[ADMIN]} `);
  await shows(page, "What each role may do");
  await page.reload();
  await shows(page, "What each role may do");
  assert.equal(page.url(), `${gate.url}/#/policy`);
  assert.deepEqual(await page.context().storageState(), { cookies: [], origins: [] });

  const other = await page.context().newPage();
  await other.goto(page.url());
  await shows(other, "Your key");

  await press(page, "Sign out");
  await shows(page, "Your key");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("a key pasted with a stray character is refused without being repeated", async (t) => {
  const gate = await startGate(t);
  const page = await openConsole(t, gate);
  await signIn(page, `“${gate.keys[ADMIN]}”`);
  const message = await page.getByRole("alert").innerText();
  assert.match(message, /key/i);
  assert.ok(!message.includes(gate.keys[ADMIN]));
});

test("a user who is no administrator sees none of the others' activity", async (t) => {
  const gate = await startGate(t, { history: dayOfWork });
  const page = await openConsole(t, gate, { as: APPROVER, at: "#/activity" });
  await shows(page, "No sessions yet");
  assert.equal(await page.getByText(/Quotas|Budgets|Last 24 hours/).count(), 0);
  await page.getByRole("link", { name: "Payments" }).click();
  await shows(page, "No payments yet");

  const { items } = await gate.clientOf(ADMIN).gate.sessions();
  await page.goto(`${gate.url}/#/session?id=${items[0].session.id}`);
  await shows(page.getByRole("alert"), "The gate answered");
  await page.getByRole("link", { name: "Verify" }).click();
  await shows(page, "Drop a file here");
  assert.equal(await page.getByRole("button", { name: "Download" }).count(), 0);
});

test("a gate out of reach is reported, and the page recovers", async (t) => {
  const gate = await startGate(t);
  const page = await openConsole(t, gate, { as: ADMIN });
  await shows(page, "Nothing is waiting");
  await page.context().setOffline(true);
  await shows(page.getByRole("alert"), "The gate cannot be reached. What you see may be out of date.");
  await page.getByRole("link", { name: "Policy" }).click();
  await shows(page, "What each role may do");
  await shows(page.getByRole("alert"), "The gate cannot be reached.");
  await page.context().setOffline(false);
  await press(page, "Try again");
  await shows(page, "pay-invoice@1");
});

test("the page is served under a strict policy that refuses framing", async (t) => {
  const gate = await startGate(t);
  const policy = (await fetch(gate.url)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'/);
  assert.match(policy, /frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /'unsafe-|\*|https?:/);
});
