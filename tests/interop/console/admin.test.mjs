import assert from "node:assert/strict";
import { after, test } from "node:test";
import { createClient } from "governed-tools";
import {
  ADMIN,
  AGENTS,
  APPROVER,
  AUDITOR,
  dayOfWork,
} from "../../../examples/console-demo/office.mjs";
import {
  ask,
  inspect,
  openConsole,
  openRequest,
  press,
  shows,
  signIn,
  startGate,
} from "./harness.mjs";

const NEW = "new@example.com";

const gate = await startGate({ after }, { history: dayOfWork });
const page = await openConsole({ after }, gate, { as: ADMIN, at: "#/admin" });
const whoIs = (apiKey) => createClient({ baseUrl: gate.url, apiKey }).gate.me();

async function unfold(tab, email) {
  const summary = tab.locator("summary", { hasText: email });
  await summary.click();
  return tab.locator("details", { has: summary });
}

async function takeKey() {
  const key = await page.locator(".new-key").innerText();
  await press(page, "Done");
  assert.ok(!(await page.content()).includes(key));
  return key;
}

test("an administrator adds a user, changes their rights and keys, and removes them", async (t) => {
  const form = page.getByRole("form", { name: "Add a user" });
  await form.getByLabel("Email").fill(NEW);
  for (const right of ["Approver", "Auditor"])
    await form.getByRole("checkbox", { name: right }).check();
  await press(form, "Add user");
  await shows(form.getByRole("alert"), "an auditor only reads");
  await form.getByRole("checkbox", { name: "Auditor" }).uncheck();
  await form.getByLabel("Limit to these agents").fill("invoice-bot");
  await press(form, "Add user");
  await shows(form.getByRole("alert"), "a key that an agent holds never votes");
  await form.getByLabel("Limit to these agents").fill("");
  await form.getByRole("checkbox", { name: "Caller" }).uncheck();
  await press(form, "Add user");
  const firstKey = await takeKey();
  const rights = {
    email: NEW,
    admin: false,
    approver: true,
    caller: false,
    agents: null,
  };
  assert.partialDeepStrictEqual(await whoIs(firstKey), rights);
  const theirs = await openConsole(t, gate);
  await signIn(theirs, firstKey);
  await shows(theirs, "Nothing is waiting");

  const user = await unfold(page, NEW);
  await user.getByRole("checkbox", { name: "Approver" }).uncheck();
  await user
    .getByLabel("Limit to these agents")
    .fill("invoice-bot\n support-bot \n");
  await press(user, "Save rights");
  await shows(user, "only as invoice-bot, support-bot");
  await user.getByLabel("A new key expires").selectOption("In 30 days");
  await press(user, "Issue a key");
  await shows(user, "Expires on");
  await press(
    user.getByRole("listitem").filter({ hasText: "Never expires" }),
    "Revoke",
  );
  await inspect(page, "admin");
  const secondKey = await takeKey();
  assert.equal((await whoIs(firstKey)).approver, false);
  await press(user, "Confirm");
  await shows(theirs, "The gate no longer accepts your key.");
  assert.deepEqual((await whoIs(secondKey)).agents, [
    "invoice-bot",
    "support-bot",
  ]);

  await press(user, "Remove user");
  await press(user, "Confirm");
  await user.waitFor({ state: "detached" });
  await assert.rejects(whoIs(secondKey), { status: 401 });
});

test("an approver acts as no agent until the box for that is ticked again", async () => {
  const email = "both@example.com";
  const form = page.getByRole("form", { name: "Add a user" });
  await form.getByLabel("Email").fill(email);
  await form.getByRole("checkbox", { name: "Approver" }).check();
  assert.equal(
    await form.getByRole("checkbox", { name: "Caller" }).isChecked(),
    false,
  );
  await form.getByRole("checkbox", { name: "Caller" }).check();
  await press(form, "Add user");
  assert.partialDeepStrictEqual(await whoIs(await takeKey()), {
    approver: true,
    caller: true,
  });
  await shows(page.locator("summary", { hasText: APPROVER }), "as no agent");
});

test("an agent's key is offered no rules, and is told that there may be some", async (t) => {
  const theirs = await openConsole(t, gate, {
    as: AGENTS,
    at: "#/policy?view=rules",
  });
  await shows(theirs, "Rules, which your key cannot read, may allow less.");
  const tabs = theirs
    .getByRole("navigation", { name: "Part of the policy" })
    .getByRole("link");
  assert.deepEqual(await tabs.allInnerTexts(), ["Roles", "Skills"]);
});

test("the last administrator cannot be removed, and is told why", async () => {
  const user = await unfold(page, ADMIN);
  await press(user, "Remove user");
  await press(user, "Confirm");
  await shows(user.getByRole("alert"), "would leave no administrator");
});

test("a freeze shows everyone a banner on every page, until it is lifted", async (t) => {
  const request = await ask(gate);
  const theirs = await openConsole(t, gate, { as: APPROVER, at: "#/policy" });
  assert.equal(await theirs.getByRole("link", { name: "Admin" }).count(), 0);
  await page.getByLabel("Why freeze?").fill("A key has leaked");
  await press(page, "Freeze the gate");
  const [banner, ownBanner] = [theirs, page].map((tab) =>
    tab.getByRole("region", { name: "Freeze" }),
  );
  await shows(
    banner,
    /The gate is frozen\..*frozen by admin@example\.com on .*: A key has leaked/,
  );
  assert.equal((await request.check()).code, "gate_frozen");
  await openRequest(theirs, request);
  await inspect(theirs, "frozen");
  await page.getByRole("button", { name: "Add user" }).scrollIntoViewIfNeeded();
  assert.equal((await ownBanner.boundingBox()).y, 0);

  await page.getByLabel("Why unfreeze?").fill("The key is revoked");
  await press(page, "Unfreeze the gate");
  await banner.waitFor({ state: "detached" });
  assert.equal((await request.check()).code, "approval_required");
});

test("an auditor sees every read-only page, and no control that changes anything", async (t) => {
  const request = await ask(gate);
  const theirs = await openConsole(t, gate, { as: AUDITOR });
  const changers = theirs.getByRole("button", {
    name: /Approve|Reject|Withdraw|Revoke|Remove|Issue|Save|Add|reeze|Erase|Settle/,
  });
  const go = (route) => () => theirs.goto(`${gate.url}/#/${route}`);
  for (const [reach, text] of [
    [
      () => openRequest(theirs, request),
      "As an auditor you can read this, but not decide it.",
    ],
    [go(`session?id=${request.sessionId}`), "pay-invoice@1"],
    [go("activity"), "support-bot"],
    [go("payments"), "$7.50"],
    [go("policy"), "clerk"],
    [
      () =>
        theirs
          .getByRole("link", { name: "Admin" })
          .click()
          .then(() => unfold(theirs, APPROVER)),
      "Never expires",
    ],
  ]) {
    await reach();
    await shows(theirs, text);
    assert.equal(
      await changers.or(theirs.getByRole("alert")).count(),
      0,
      `beside ${text}`,
    );
  }
});
