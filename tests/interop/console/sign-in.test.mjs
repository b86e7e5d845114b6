import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  ADMIN,
  APPROVER,
  dayOfWork,
} from "../../../examples/console-demo/office.mjs";
import {
  ask,
  inspect,
  openConsole,
  press,
  shows,
  signIn,
  startGate,
} from "./harness.mjs";

const gate = await startGate({ after }, { history: dayOfWork });

test("a wrong key is refused, and a right one lasts for its tab only", async (t) => {
  const page = await openConsole(t, gate, { at: "#/policy" });
  await signIn(page, "not-a-key");
  await shows(page, "The gate does not know this key.");

  await signIn(page, ` ${gate.keys[ADMIN]} `);
  await shows(page, "What agents may do now");
  await page.reload();
  await shows(page, "What agents may do now");
  assert.equal(page.url(), `${gate.url}/#/policy`);
  assert.deepEqual(await page.context().storageState(), {
    cookies: [],
    origins: [],
  });

  const other = await page.context().newPage();
  await other.goto(page.url());
  await shows(other, "Your key");

  await press(page, "Sign out");
  await shows(page, "Your key");
  assert.equal(await page.evaluate(() => sessionStorage.length), 0);
});

test("a key may be pasted with quotes or a full stop, and other text is refused without being repeated", async (t) => {
  const page = await openConsole(t, gate);
  const key = gate.keys[ADMIN];
  await signIn(page, `key → ${key}`);
  assert.equal(
    await page.getByRole("alert").innerText(),
    "This is not a key. Copy the key again, with nothing else.",
  );
  await inspect(page, "sign-in");
  for (const pasted of [`“${key}”`, `"${key}".`, `\`${key}\`\u200b`]) {
    await signIn(page, pasted);
    await press(page, "Sign out");
  }
});

test("signing in keeps the link that one came by, even with a full stop at its end", async (t) => {
  const { approvalId } = await ask(gate);
  t.after(() => gate.clientOf(ADMIN).approvals.withdraw(approvalId));
  const page = await openConsole(t, gate, { at: `#/approvals/${approvalId}.` });
  for (const name of ["Sign in", "Verify", "Sign in"])
    await page.getByRole("link", { name, exact: true }).click();
  await signIn(page, gate.keys[APPROVER]);
  await shows(page.getByRole("article"), "INV-1");

  for (const [link, text] of [
    [`approvals/${approvalId.slice(0, 20)}`, "This link leads to no request"],
    [`approvals/${approvalId}).`, "Who can decide"],
    ["verify.", "Drop a file here"],
  ]) {
    await page.goto(`${gate.url}/#/${link}`);
    await shows(page, text);
  }
});

test("a user who is no administrator sees none of the others' activity", async (t) => {
  const page = await openConsole(t, gate, { as: APPROVER, at: "#/activity" });
  await shows(page, "No calls yet");
  assert.equal(
    await page.getByText(/Usage|Quotas|Budgets|Last 24 hours/).count(),
    0,
  );
  await page.getByRole("link", { name: "Sessions" }).click();
  await shows(page, "No sessions yet");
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
  const page = await openConsole(t, gate, { as: ADMIN });
  await shows(page, "Nothing is waiting");
  await page.context().setOffline(true);
  await shows(page.getByRole("alert"), "The gate is not answering.");
  await page.getByRole("link", { name: "Policy" }).click();
  await shows(page, "What agents may do now");
  await shows(page.getByRole("alert"), "The gate cannot be reached.");
  await page.context().setOffline(false);
  await press(page, "Try again");
  await shows(page, "invoice-bot");
});

test("the page is served under a strict policy that refuses framing", async () => {
  const policy = (await fetch(gate.url)).headers.get("content-security-policy");
  assert.match(policy, /default-src 'none'/);
  assert.match(policy, /frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /'unsafe-|\*|https?:/);
});
