// What the approver reads is what will run.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ADMIN } from "../../../examples/console-demo/office.mjs";
import { INVOICE, openConsole, press, shows, startGate, waitingCall } from "./harness.mjs";

const MARKUP = '<img src=x onerror="alert(1)">';

/** Reads the arguments back from the page. */
async function shownArguments(page) {
  await page.getByRole("figure", { name: "Arguments" }).waitFor();
  const [names, values] = await Promise.all(
    ["dt", "dd"].map((tag) => page.locator(`figure ${tag}`).allInnerTexts()),
  );
  const unquoted = (name) => (name.startsWith('"') ? JSON.parse(name) : name);
  return Object.fromEntries(names.map((name, index) => [unquoted(name), JSON.parse(values[index])]));
}

test("markup in an argument, a label or a reason stays text", async (t) => {
  const gate = await startGate(t);
  const input = { ...INVOICE, note: MARKUP, [MARKUP]: [{ nested: MARKUP }] };
  const call = await waitingCall(t, gate, { input, label: MARKUP });
  const page = await openConsole(t, gate, { as: ADMIN });
  const images = page.locator("main img");
  assert.deepEqual(await shownArguments(page), input);
  await page.getByLabel("Reason").fill(MARKUP);
  await press(page, "Approve");
  await call.outcome;
  await shows(page.getByRole("list", { name: "Votes" }), MARKUP);
  assert.equal(await images.count(), 0);

  await page.getByRole("link", { name: "Activity" }).click();
  await page.getByRole("link", { name: MARKUP }).click();
  await shows(page.getByRole("list", { name: "Events" }), MARKUP);
  for (const summary of await page.locator("summary").all()) await summary.click();
  await shows(page.getByRole("heading", { level: 1 }), MARKUP);
  assert.equal(await images.count(), 0);
});

test("invisible and direction-changing characters are spelled out, and ordinary text is not", async (t) => {
  const gate = await startGate(t);
  const input = {
    ...INVOICE,
    file: "report\u202efdp.exe",
    "to\u200b": "a\u00a0b\u2066c\u3164d\ufe0fe\u{e0041}f\u0085",
    lines: "one\ntwo  spaces\\u202e",
    plain: "Zürich 東京 שלום 🙂",
    quoted: "250",
  };
  await waitingCall(t, gate, { input });
  const page = await openConsole(t, gate, { as: ADMIN });
  assert.deepEqual(await shownArguments(page), input);
  assert.deepEqual(
    (await page.locator("mark").allInnerTexts()).sort(),
    ["\\u202e", "\\u200b", "\\u00a0", "\\u2066", "\\u3164", "\\ufe0f", "\\udb40\\udc41", "\\u0085"].sort(),
  );
  await shows(page, input.plain);
  await shows(page, "holds invisible or direction-changing characters");
});

test("long, deep and wide arguments are shown whole, in few elements", async (t) => {
  const gate = await startGate(t);
  const input = {
    ...INVOICE,
    long: "a\u200b".repeat(20_000),
    deep: JSON.parse(`${"[".repeat(500)}1${"]".repeat(500)}`),
    wide: Array.from({ length: 5000 }, (_, index) => index),
  };
  await waitingCall(t, gate, { input });
  const page = await openConsole(t, gate, { as: ADMIN });
  assert.deepEqual(await shownArguments(page), input);
  assert.ok(!(await page.getByRole("figure").innerText()).includes("\u200b"));
  await shows(page, "Scroll the box to read them all");
  assert.ok((await page.locator("main *").count()) < 400);
});
