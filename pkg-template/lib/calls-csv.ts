// Calls as CSV (RFC 4180), for the command and the console. Agents write much of the text, so no cell may
// become a formula, also in a spreadsheet that splits the file at semicolons.
import { asEscapes } from "../common/escapes.js";
import type { CallSummary } from "../generated/core.js";

/** A new column goes last, so that a sheet that counts columns stays right. */
const COLUMNS = {
  id: "text",
  at: "text",
  sessionId: "text",
  agent: "text",
  skill: "text",
  outcome: "text",
  code: "text",
  reason: "text",
  ruleId: "text",
  approvalId: "text",
  input: "json",
  output: "json",
  error: "json",
  standIns: "json",
  inputDiffers: "json",
  user: "text",
  subject: "text",
  onBehalfOf: "text",
  approvers: "json",
  policyHash: "text",
} satisfies Partial<Record<keyof CallSummary, "text" | "json">>;
const NAMES = Object.keys(COLUMNS) as (keyof typeof COLUMNS)[];

/** Excel holds 32,767 characters in a cell, and would begin a new row with the rest. */
const MOST_CHARACTERS = 32_000;
const FORMULA_SIGN = "[=+\\-@＝＋－＠]";
const STARTS_A_FORMULA = new RegExp(`^\\s*${FORMULA_SIGN}`);
/** Control and format characters, line breaks, and a semicolon that a formula could follow. */
const UNSAFE = new RegExp(
  `[\\p{C}\\u2028\\u2029]|;(?=[\\s"]*${FORMULA_SIGN})`,
  "gu",
);

function cell(text: string): string {
  let safe = text.replace(UNSAFE, asEscapes);
  if (safe.length > MOST_CHARACTERS)
    safe = `${safe.slice(0, MOST_CHARACTERS)}… (cut short)`;
  return `"${STARTS_A_FORMULA.test(safe) ? "'" : ""}${safe.replaceAll('"', '""')}"`;
}

/** @internal The byte order mark is what makes Excel read the file as UTF-8. */
export const CALLS_CSV_HEADER = `\ufeff${NAMES.join(",")}\r\n`;

/** @internal Returns one line, with its ending. */
export function callCsvRow(call: CallSummary): string {
  const texts = NAMES.map((name) => {
    const value = call[name] ?? null;
    if (value === null) return "";
    return COLUMNS[name] === "json" ? JSON.stringify(value) : String(value);
  });
  return `${texts.map(cell).join(",")}\r\n`;
}
