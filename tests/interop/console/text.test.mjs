// What the approver reads is what will run.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { ADMIN, AGENTS } from "../../../examples/console-demo/office.mjs";
import {
  ask,
  INVOICE,
  openConsole,
  openRequest,
  press,
  rowsOf,
  shows,
  startGate,
  waitingCall,
} from "./harness.mjs";

const MARKUP = '<img src=x onerror="alert(1)">';
const WARNING = "holds invisible or direction-changing characters";

const gate = await startGate({ after });
const page = await openConsole({ after }, gate, { as: ADMIN });
const cardFor = async (input, options) =>
  openRequest(page, await ask(gate, { input, ...options }));

/** Reads the arguments back from their rows. */
async function shownArguments(card) {
  const [names, values] = await Promise.all(
    ["dt", "dd"].map((tag) => card.locator(`figure ${tag}`).allInnerTexts()),
  );
  const unquoted = (name) => (name.startsWith('"') ? JSON.parse(name) : name);
  return Object.fromEntries(
    names.map((name, index) => [unquoted(name), JSON.parse(values[index])]),
  );
}

async function exactArguments(card) {
  await press(card, "Exact JSON");
  for (const button of await card
    .getByRole("button", { name: "Show all" })
    .all())
    await button.click();
  return JSON.parse(await card.locator("figure code").textContent());
}

test("markup in an argument, a label or a reason stays text", async (t) => {
  const input = { ...INVOICE, note: MARKUP, [MARKUP]: [{ nested: MARKUP }] };
  const call = await waitingCall(t, gate, { input, label: MARKUP });
  const card = await openRequest(page, call);
  const images = page.locator("main img");
  assert.deepEqual(await shownArguments(card), input);
  await shows(rowsOf(page), MARKUP);
  await card.getByLabel("Reason").fill(MARKUP);
  await press(card, "Approve");
  await call.outcome;
  await shows(card.getByRole("list", { name: "Votes" }), MARKUP);
  assert.equal(await images.count(), 0);

  await card.getByRole("link", { name: MARKUP }).click();
  await shows(page.getByRole("list", { name: "Events" }), MARKUP);
  for (const summary of await page
    .getByRole("list", { name: "Events" })
    .locator("summary")
    .all())
    await summary.click();
  await shows(page.getByRole("heading", { level: 1 }), MARKUP);
  assert.equal(await images.count(), 0);
});

test("a mail's short fields come first and never scroll, and its body is lines", async () => {
  const body = 'Dear customer,\n\nYour "refund" is on its way.\n'.repeat(60);
  const input = {
    body,
    reply: { quoted: body, to: "other@example.org" },
    to: "customer@example.org",
  };
  const card = await cardFor(input, {
    agent: "support-bot",
    skill: "send-mail@1",
  });
  assert.deepEqual(await card.locator("figure dt").allInnerTexts(), [
    "reply.to",
    "to",
    "body",
    "reply.quoted",
  ]);
  assert.deepEqual(await card.locator(".scrolls").allTextContents(), [
    body,
    body,
  ]);
  await shows(card, "Text, 181 lines");
  assert.deepEqual(await exactArguments(card), input);
});

test("a letter of another script is spelled out, in the list too, and ordinary text is not", async () => {
  const input = {
    ...INVOICE,
    to: "p\u0430y@example.com",
    note: "😀 g\u03bf\u200bogle",
  };
  const card = await cardFor(input);
  await shows(card, "A word in this request mixes scripts");
  assert.deepEqual(await shownArguments(card), input);
  const marks = await card.locator("figure mark").allInnerTexts();
  assert.deepEqual(marks, ["\\u03bf", "\\u200b", "\\u0430"]);
  await shows(rowsOf(page), "p\\u0430y@example.com");
  assert.deepEqual(await exactArguments(card), input);

  const note =
    "新しいiPhoneのβ版, 삼성Galaxy를, 请把PDF文件发给我, счёт IT-отдела";
  const ordinary = await cardFor({ ...INVOICE, note });
  await shows(ordinary, note);
  assert.equal(
    await ordinary
      .locator("mark")
      .or(ordinary.getByText("mixes scripts"))
      .count(),
    0,
  );
});

test("a path that passes through a link shows where it leads", async () => {
  const { proxy } = gate.clientOf(AGENTS);
  const { session } = await proxy.openSession({ label: "links" });
  const body = JSON.stringify({
    agentName: "invoice-bot",
    skillRef: "pay-invoice@1",
    input: { ...INVOICE, file: "/srv/app/notes.txt" },
    links: { "/srv/app/notes.txt": `../${MARKUP}` },
  });
  const headers = {
    authorization: `Bearer ${gate.keys[AGENTS]}`,
    "content-type": "application/json",
  };
  const url = `${gate.url}/api/proxy/sessions/${session.id}/check`;
  const card = await openRequest(
    page,
    await (await fetch(url, { method: "POST", headers, body })).json(),
  );
  await shows(
    card,
    `"/srv/app/notes.txt" is a link to ${JSON.stringify(`../${MARKUP}`)}`,
  );
});

test("invisible and direction-changing characters are spelled out", async () => {
  const input = {
    ...INVOICE,
    file: "report\u202efdp.exe",
    "to\u200b": "b\u2066c\u3164d\ufe0fe\u{e0041}f\u0085",
    joined: "pay\u200cpal 🙂\u200d🙂",
    smuggled: "🏴\u{e0067}\u{e0068}\u{e007f}",
    literal: "two  spaces\\u202e",
    quoted: "250",
  };
  const card = await cardFor(input);
  assert.deepEqual(await shownArguments(card), input);
  const marks = [
    "202e",
    "200b",
    "2066",
    "3164",
    "fe0f",
    "db40 dc41",
    "0085",
    "200c",
    "200d",
    "db40 dc67 db40 dc68 db40 dc7f",
  ];
  assert.deepEqual(
    (await card.locator("mark").allInnerTexts()).sort(),
    marks.map((units) => `\\u${units.replaceAll(" ", "\\u")}`).sort(),
  );
  await shows(card, WARNING);
});

test("emoji, no-break spaces and ordinary spelling raise no warning", async () => {
  const input = {
    ...INVOICE,
    emoji:
      "❤️ 👨‍👩‍👧‍👦 👩🏽‍💻 1️⃣ ⭐\ufe0f 🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
    price: "1\u202f250\u00a0€",
    plain: "Zürich 東京\u3000שלום می\u200cخواهم",
    lines: "one\r\n\ttwo",
  };
  const card = await cardFor(input);
  assert.equal(
    await card.locator("mark").or(card.getByText(WARNING)).count(),
    0,
  );
  assert.deepEqual(await exactArguments(card), input);
  await shows(card.locator("mark"), "\\u00a0");
});

test("long, deep and wide arguments are shown whole on demand, in few elements", async () => {
  const input = {
    ...INVOICE,
    long: "a\u200b".repeat(20_000),
    deep: JSON.parse(`${"[".repeat(500)}1${"]".repeat(500)}`),
    wide: Array.from({ length: 5000 }, (_, index) => index),
  };
  const card = await cardFor(input);
  await shows(card, "Only the first 10,000 are shown");
  assert.ok(!(await card.getByRole("figure").innerText()).includes("\u200b"));
  assert.ok((await card.locator("*").count()) < 400);
  assert.deepEqual(await exactArguments(card), input);
  assert.ok((await card.locator("*").count()) < 400);
});
