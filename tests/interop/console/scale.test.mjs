import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ADMIN, dataPurchase } from "../../../examples/console-demo/office.mjs";
import { openConsole, press, shows, startGate } from "./harness.mjs";

const EVENTS = 100_000;
const PAGE = 50;

/** Half of the events are in one session, the newest. */
async function history(gate, clock) {
  clock.now = Date.now();
  const { proxy } = gate.client();
  const check = { agentName: "audit-bot", skillRef: "read-invoice@1", input: { invoice: "INV-1" } };
  async function fill(label, events) {
    const { session } = await proxy.openSession({ label });
    for (let event = 1; event < events; event++) await proxy.check(session.id, check);
  }
  for (let index = 0; index < 200; index++) await gate.paymentClient().submit(dataPurchase("0.01"));
  for (let index = 0; index < EVENTS / 20; index++) await fill(`Short ${index}`, 10);
  await fill("The long one", EVENTS / 2);
}

const gate = await startGate({ after }, { history });

const longestList = (value) =>
  typeof value === "object" && value !== null
    ? Math.max(Array.isArray(value) ? value.length : 0, ...Object.values(value).map(longestList))
    : 0;

test("with 100,000 events in the gate, no page loads more than a page of them", async (t) => {
  assert.ok((await gate.clientOf(ADMIN).audit.verify()).count > EVENTS);
  const page = await openConsole(t, gate, { as: ADMIN });
  const answers = [];
  await page.route("**/api/**", async (route) => {
    const { pathname } = new URL(route.request().url());
    if (pathname === "/api/gate/inbox") return route.continue();
    const response = await route.fetch();
    answers.push({ pathname, text: await response.text() });
    return route.fulfill({ response });
  });

  const follow = (name) => () => page.getByRole("link", { name }).click();
  for (const [step, text] of [
    [follow("Activity"), "The long one"],
    [follow("The long one"), "Page 1"],
    [() => press(page, "Next"), "Page 2"],
    [follow("Policy"), "Conflicts"],
    [() => page.goto(`${gate.url}/#/activity?agent=nobody`), /No sessions match|Nothing on this page/],
    [follow("Payments"), "$0.01"],
    [follow("Verify"), "Drop a file here"],
  ]) {
    await step();
    await shows(page, text);
    assert.ok((await page.locator("main *").count()) < 1500);
    const loaded = answers.splice(0);
    assert.equal(
      new Set(loaded.map(({ pathname }) => pathname)).size,
      loaded.length,
      "a list was read twice",
    );
    for (const answer of loaded) {
      assert.ok(longestList(JSON.parse(answer.text)) <= PAGE, `${answer.pathname} gave more than a page`);
      assert.ok(answer.text.length < 64_000, `${answer.pathname} gave ${answer.text.length} characters`);
    }
  }
});

test("its bundle downloads and verifies, with progress on the way", async (t) => {
  const page = await openConsole(t, gate, { as: ADMIN, at: "#/verify" });
  page.setDefaultTimeout(180_000);
  const download = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download" }).click();
  await page.locator(".drop input").setInputFiles(await (await download).path());
  await page.waitForFunction(() => document.querySelector("progress")?.value > 0);
  await shows(page, "Bundle intact");
  await shows(page, /^100,\d{3}$/);
});
