import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout } from "node:timers/promises";
import {
  AUDITOR,
  dataPurchase,
  office,
} from "../../../examples/console-demo/office.mjs";
import { openConsole, press, shows, startGate } from "./harness.mjs";

const CALLS = 100_000;
const CALLS_AT_ONCE = 100;
const POLL_MS = 2000;

const watch = {
  id: "watch",
  skills: ["write-report"],
  over: { per: "args.path", max: 5, window: "lifetime" },
  effect: "deny",
};
const settings = { ...office, policy: { ...office.policy, rules: [watch] } };

/** Half of the calls are in one session, the newest. The only denial is in the middle of it. */
async function history(gate, clock) {
  clock.now = Date.now();
  const { proxy } = gate.client();
  const times = (length, work) =>
    Promise.all(Array.from({ length }, (_, index) => work(index)));
  const check = (session, skillRef, input) =>
    proxy.check(session.id, { agentName: "audit-bot", skillRef, input });
  const read = (session, calls) =>
    times(calls, () => check(session, "read-invoice@1", { invoice: "INV-1" }));

  for (let index = 0; index < 200; index++)
    await gate.paymentClient().submit(dataPurchase("0.01"));
  for (let index = 0; index < CALLS / 2 / 25; index++) {
    const { session } = await proxy.openSession({ label: `Short ${index}` });
    await Promise.all([
      read(session, 24),
      check(session, "write-report@1", { path: `/reports/${index}` }),
    ]);
  }
  const { session } = await proxy.openSession({ label: "The long one" });
  for (let made = 0; made < CALLS / 2; made += CALLS_AT_ONCE) {
    if (made === CALLS / 4)
      await check(session, "refund@1", { order: "The needle" });
    await read(session, CALLS_AT_ONCE);
  }
}

const gate = await startGate({ after }, { settings, history });
const page = await openConsole({ after }, gate, { as: AUDITOR });
const go = (route) => () => page.goto(`${gate.url}/#/${route}`);
const follow = (name) => () => page.getByRole("link", { name }).first().click();
const isPoll = (url) => new URL(url).pathname === "/api/gate/inbox";

test("with 100,000 calls in the gate, each page draws from one small answer for each list", async (t) => {
  const answers = [];
  const isRead = (url) => url.pathname.startsWith("/api/") && !isPoll(url);
  await page.route(isRead, async (route) => {
    const response = await route.fetch();
    answers.push({
      pathname: new URL(route.request().url()).pathname,
      text: await response.text(),
    });
    return route.fulfill({ response });
  });
  t.after(() => page.unroute(isRead));

  for (const [step, text] of [
    [follow("Activity"), "INV-1"],
    [() => press(page, "Next"), "Page 2"],
    [
      go("activity?agent=audit-bot&skill=read-invoice@1&outcome=denied"),
      "No calls match",
    ],
    [go("activity?agent=audit-bot&outcome=denied"), "The needle"],
    [follow("The needle"), "skill_not_granted"],
    [go("sessions"), "The long one"],
    [follow("The long one"), "Opened by"],
    [go("payments"), "$0.01"],
    [follow("$0.01"), "Timeline"],
    [go("usage"), "Limits"],
    [go("policy?view=rules"), "Has not taken effect"],
  ]) {
    const started = performance.now();
    await step();
    await shows(page, text);
    await page.locator(".loading").first().waitFor({ state: "detached" });
    t.diagnostic(`${text}: ${Math.round(performance.now() - started)} ms`);
    assert.ok((await page.locator("main *").count()) < 1500);
    const loaded = answers.splice(0);
    assert.equal(
      new Set(loaded.map(({ pathname }) => pathname)).size,
      loaded.length,
      "a list was read twice",
    );
    for (const answer of loaded) {
      assert.ok(
        answer.text.length < 64_000,
        `${answer.pathname} gave ${answer.text.length} characters`,
      );
    }
  }
});

test("an idle tab makes at most one request every two seconds", async () => {
  for (const [route, text] of [
    ["policy?view=rules", "Has not taken effect"],
    ["usage", "Page 1"],
  ]) {
    await go(route)();
    await shows(page, text);
    await page.locator(".loading").first().waitFor({ state: "detached" });
    const [requests, started] = [[], performance.now()];
    const note = (request) => requests.push(request.url());
    page.on("request", note);
    await setTimeout(2 * POLL_MS);
    page.off("request", note);
    assert.ok(
      requests.every(isPoll) &&
        requests.length <= 1 + (performance.now() - started) / POLL_MS,
      `${requests}`,
    );
  }
});

test("a long CSV shows its progress, and saves nothing if it is stopped", async () => {
  const downloads = [];
  page.once("download", (download) => downloads.push(download));
  await go("activity")();
  await press(page, "Download CSV");
  await shows(page, /00 calls read/);
  await press(page, "Stop");
  await shows(page, "Download CSV");
  assert.deepEqual([downloads, await page.getByRole("alert").count()], [[], 0]);
});

test("its bundle downloads and verifies, with progress on the way", async () => {
  page.setDefaultTimeout(180_000);
  await go("verify")();
  const download = page.waitForEvent("download");
  await press(page, "Download this gate’s bundle");
  await page
    .locator(".drop input")
    .setInputFiles(await (await download).path());
  await page.waitForFunction(
    () => document.querySelector("progress")?.value > 0,
  );
  await shows(page, "Bundle intact");
  await shows(page, /^102,\d{3}$/);
});
