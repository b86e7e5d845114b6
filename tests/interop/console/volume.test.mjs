// A day's volume: 1,000 waiting requests, of which the oldest 20 are large.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import {
  ADMIN,
  AGENTS,
  APPROVER,
} from "../../../examples/console-demo/office.mjs";
import {
  INVOICE,
  inspect,
  openConsole,
  press,
  rowsOf,
  shows,
  startGate,
} from "./harness.mjs";

const WAITING = 1000;
const LARGE = 20;
const PAGE = 50;
const ATTACHMENT = "A line of a scanned invoice.\n".repeat(30_000);

async function history(gate, clock) {
  clock.now = Date.now();
  const { proxy } = gate.client({ as: AGENTS });
  const { session } = await proxy.openSession({ label: "Month end" });
  const checks = Array.from({ length: WAITING }, (_, index) => {
    const input = {
      ...INVOICE,
      invoice: `INV-${1000 + index}`,
      ...(index < LARGE && { scan: ATTACHMENT }),
    };
    const call =
      index % 100 === 99
        ? ["support-bot", "refund@1"]
        : ["invoice-bot", "pay-invoice@1"];
    return proxy.check(session.id, {
      agentName: call[0],
      skillRef: call[1],
      input,
    });
  });
  await Promise.all(checks);
}

const gate = await startGate({ after }, { history });
const page = await openConsole({ after }, gate, {
  as: APPROVER,
  at: "#/policy",
});
const rows = rowsOf(page);
const follow = (name) => page.getByRole("link", { name }).click();

async function filter(values) {
  for (const label of ["Search", "Agent", "Skill"])
    await page
      .getByRole("searchbox", { name: label })
      .fill(values[label] ?? "");
  await press(page, "Filter");
}

test("the first page draws from one small answer, with the true count", async () => {
  // Chromium does not always keep the body of an answer that the page has read, so the test fetches it.
  const { promise: answer, resolve } = Promise.withResolvers();
  async function overhear(route) {
    const response = await route.fetch();
    await route.fulfill({ response });
    resolve(response);
  }
  await page.route(/inbox\?.*status=pending/, overhear, { times: 1 });
  await follow(/^Approvals/);
  const text = await (await answer).text();
  assert.ok(text.length < 64_000, `the answer has ${text.length} characters`);
  assert.equal(JSON.parse(text).page.items.length, PAGE + 1);
  await shows(page, "1,000 requests waiting");
  await shows(rows.first(), "INV-1000");
  assert.equal(await rows.count(), PAGE);
  assert.ok((await page.locator("main *").count()) < 1500);
});

test("a large argument loads when its request is opened", async () => {
  await rows.first().getByRole("link").click();
  const card = page.getByRole("article");
  await shows(card, "870,000 characters. Only the first 10,000 are shown.");
  assert.ok((await card.textContent()).length < 12_000);
});

test("an idle tab with a request open asks at most once in two seconds, while the gate is busy", async () => {
  const { proxy } = gate.clientOf(AGENTS);
  const { session } = await proxy.openSession({ label: "Busy" });
  const requests = [];
  while (requests.length < 3) {
    const request = await page.waitForRequest("**");
    requests.push(request);
    await Promise.all([
      request.response(),
      proxy.check(session.id, {
        agentName: "audit-bot",
        skillRef: "read-invoice@1",
      }),
    ]);
  }
  const made = await page.evaluate(() =>
    performance
      .getEntriesByType("resource")
      .slice(-3)
      .map((it) => it.toJSON()),
  );
  for (const [index, { name, startTime }] of made.slice(1).entries()) {
    assert.match(name, /\/api\/gate\/inbox\?/);
    assert.ok(
      startTime - made[index].startTime >= 2000,
      `${name} followed within two seconds`,
    );
  }
});

test("paging, filters and search reach every request", async () => {
  await follow("Next");
  await shows(rows.first(), "INV-1050");
  await follow("Next");
  await shows(rows.first(), "INV-1100");
  await page.reload();
  await shows(page, "Page 3");
  await follow("Previous");
  await shows(rows.last(), "INV-1099");

  await filter({ Search: "inv-1999" });
  await shows(page, "1 found on this page");
  await shows(rows, "INV-1999");
  await filter({ Agent: "invoice-bot" });
  await shows(page, "990 requests");
  await filter({ Agent: "invoice-bot", Skill: "refund@1" });
  await shows(page, "No request matches");
});

test("requests are rejected in bulk, one that was settled first is named, and none is approved in bulk", async () => {
  await filter({ Skill: "refund@1" });
  await shows(page, /^10 requests$/);
  await page.getByLabel("Select all on this page").check();
  await rows.first().getByRole("checkbox").uncheck();
  await page.getByLabel("Why reject these?").fill("A runaway agent");
  assert.equal(await page.getByRole("button", { name: "Approve" }).count(), 0);
  await inspect(page, "inbox");

  const admin = gate.clientOf(ADMIN);
  async function withdrawFirst(route) {
    await admin.approvals.withdraw(route.request().url().split("/").at(-2));
    await route.continue();
  }
  await page.route("**/decision", withdrawFirst, { times: 1 });
  await press(page, "Reject 9");
  for (const text of [
    "You rejected 8 requests.",
    "It was settled first.",
    "991 requests waiting",
  ])
    await shows(page, text);
  const { items } = await admin.gate.approvals({ status: "rejected" });
  assert.deepEqual(
    items.map(({ decisions }) => decisions[0].reason),
    Array(8).fill("A runaway agent"),
  );
  assert.equal(await rows.count(), 10);
});

test("a hung gate and a stopped one are reported in view, however far the page is scrolled", async () => {
  await page.setViewportSize({ width: 360, height: 740 });
  await filter({});
  await shows(rows.first(), "INV-1000");
  await rows.last().scrollIntoViewIfNeeded();
  const notice = page.getByRole("alert").filter({
    hasText: "The gate is not answering. You cannot decide anything",
  });
  async function assertInView() {
    // The client gives up after 30 s, and the notice must not wait for that.
    await notice.waitFor({ timeout: 25_000 });
    const { y, height } = await notice.boundingBox();
    assert.ok(
      y >= 0 && y + height <= 740 && (await page.evaluate(() => scrollY)) > 740,
    );
  }

  process.kill(gate.pid, "SIGSTOP");
  await assertInView().finally(() => process.kill(gate.pid, "SIGCONT"));
  await notice.waitFor({ state: "detached" });
  await gate.stop();
  await assertInView();
  await filter({ Agent: "support-bot" });
  await shows(page, "The list could not be read");
  await inspect(page, "no-answer");
});
