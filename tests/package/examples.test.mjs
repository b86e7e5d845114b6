import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { createGate } from "governed-tools";
import { matchEntries, readEntries } from "../../examples/start/books.mjs";
import { root } from "../../scripts/paths.mjs";
import { outputOf, scratchFolder } from "../support/programs.mjs";
import { serveFetch } from "../support/serve-fetch.mjs";

const RECONCILIATION = `
  Read 8 bank lines and 7 ledger entries: 5 match.
  done     adjust INV-1042 by -17.60
  refused  adjust WIRE-7781 by -4800.00 (limit_amount)
  done     adjust FEE-03 by -12.50
  refused  delete CHQ-0208, which the bank has not seen (skill_not_granted)
  refused  look for an explanation in the payroll (limit_path)
  refused  sign off in the session that did the work (sod_violation)
  Now 7 match. Left for a person: WIRE-7781, CHQ-0208.
`;

async function start(t, { args = [], env } = {}) {
  const out = scratchFolder(t, tmpdir());
  const printed = await outputOf(
    process.execPath,
    ["examples/start.mjs", "--out", out, ...args],
    {
      cwd: root,
      env: { ...process.env, MAKERCHECKER_URL: "", ...env },
    },
  );
  return { printed, out };
}

test("npm start reconciles, pays, waits for approval and writes a bundle that anyone can check", async (t) => {
  const { printed, out } = await start(t);
  assert.ok(printed.includes(RECONCILIATION), printed);
  assert.equal(printed.match(/^ {2}[\d:.]{12} {2}REFUSED/gm).length, 4);
  assert.deepEqual(
    printed.replace(/kh-\w+/g, "kh-ID").match(/^ {2}(allowed|denied) +\$.*/gm),
    [
      "  allowed  $0.40 to rates.example.com, executed as kh-ID",
      "  denied   $0.40 to unknown.example.net (policy.deny_unknown_provider)",
      "  allowed  $0.40 to rates.example.com, executed as kh-ID",
      "  denied   $0.40 to rates.example.com (policy.budget_exceeded)",
    ],
  );
  assert.match(printed, /ran its workflow 2 times/);
  assert.match(
    printed,
    /so far: 0\n +refused +the approval of treasurer.*\n +accepted .* controller.*\n.* now: 1\n/,
  );

  assert.deepEqual(printed.match(/^ {2}\w+ +a statement to [^:\n]*/gm), [
    "  refused  a statement to customer@example.org.example.net (only-to-the-customer)",
    "  sent     a statement to customer@example.org",
    "  refused  a statement to Customer@example.org (one-statement-a-day)",
  ]);

  const verify = ["verify", "bundle.json", "--key", "public-key.pem", "--json"];
  const verdict = JSON.parse(
    await outputOf(join(root, "node_modules/.bin/agent-proof"), verify, {
      cwd: out,
    }),
  );
  assert.equal(verdict.ok, true);
});

test("with MAKERCHECKER_URL the same job runs against that server, and can run again", async (t) => {
  const server = createGate({
    users: [
      {
        email: "admin@example.com",
        admin: true,
        apiKey: "mk_example_admin_key",
      },
    ],
  });
  const env = {
    MAKERCHECKER_URL: await serveFetch(t, server.fetch),
    MAKERCHECKER_API_KEY: "mk_example_admin_key",
  };
  for (const sessions of [1, 2]) {
    const { printed } = await start(t, { env });
    assert.ok(printed.includes(RECONCILIATION), printed);
    assert.equal(
      (await server.client().gate.sessions()).items.length,
      sessions,
    );
  }
  await assert.rejects(
    start(t, { env: { ...env, MAKERCHECKER_API_KEY: "mk_wrong" } }),
    /error: .*status 401/,
  );
});

test("a file's text cannot drive the terminal", async (t) => {
  const books = scratchFolder(t, tmpdir(), {
    "statement.csv": "reference,amount\nA\u001b[2J,1.00\n",
    "ledger.csv": "reference,amount\nB\u009b2J,1.00\n",
  });
  const { printed } = await start(t, { args: [books] });
  assert.match(printed, /adjust A\ufffd\[2J by 1.00/);
  assert.doesNotMatch(printed, /[^\P{Cc}\n]/u);
});

const entriesOf = (t, text) =>
  readEntries(
    join(scratchFolder(t, tmpdir(), { "books.csv": text }), "books.csv"),
  );

test("a statement reads the same however a spreadsheet saved it", async (t) => {
  const plain = readFileSync(
    join(root, "examples/books/statement.csv"),
    "utf8",
  );
  const expected = await entriesOf(t, plain);
  assert.deepEqual(expected[1], { reference: "RENT-03", cents: -210_000 });
  const european = plain
    .replaceAll(",", ";")
    .replaceAll(".", ",")
    .replace("-2100", "-2.100");
  const grouped = plain.replace("-2100.00", '"-2,100.00"');
  for (const saved of [
    `\ufeff${plain.replaceAll("\n", "\r\n")},,,\r\n`,
    european,
    grouped,
  ]) {
    assert.deepEqual(await entriesOf(t, saved), expected);
  }
});

test("a statement that could be misread is refused, with the place", async (t) => {
  await assert.rejects(
    entriesOf(t, "reference,amount\nA,1\nB,1.234\n"),
    /books.csv: line 3: .*"1.234"/,
  );
  await assert.rejects(
    entriesOf(t, "reference,total\nA,1\n"),
    /one "amount" column/,
  );
  await assert.rejects(
    entriesOf(t, "reference,amount\n,1\n"),
    /line 2 has no reference/,
  );
});

test("lines that share a reference are matched by their total", () => {
  const instalments = [100, 250].map((cents) => ({ reference: "A", cents }));
  assert.deepEqual(
    matchEntries(instalments, [{ reference: "A", cents: 350 }]),
    {
      matched: 1,
      differences: [],
      notAtBank: [],
    },
  );
});

test("the Node agent is refused a large refund and makes a small one", async () => {
  assert.equal(
    await outputOf(process.execPath, ["examples/node-agent.mjs"], {
      cwd: root,
    }),
    'governance denied (limit_amount): skill "refund@1" amount 500 exceeds the per-invocation limit of 50\n' +
      "Refunded $50 on order A-17\n",
  );
});

test("the resume example runs an approved call once, with no process waiting", async () => {
  const printed = await outputOf(
    process.execPath,
    ["examples/resume/main.mjs"],
    { cwd: root },
  );
  assert.match(
    printed,
    /approval_required\n.*"amount":500.*\n.* approval.resolved: approved\n.*: refunded \$500 on order A-17\n.*: approval_used\n/,
  );
});

test("the support example takes its context from the helpdesk alone", async () => {
  const printed = await outputOf(
    process.execPath,
    ["examples/support-agent/main.mjs"],
    { cwd: root },
  );
  assert.match(
    printed,
    /: refunded\n.*: denied by plain-refund\n.*: denied by helpdesk-sessions\n/,
  );
});
