// Calls as CSV (RFC 4180), for the command and the console. Agents write much of the text, so no cell may
// become a formula, also in a spreadsheet that splits the file at semicolons.
import { asEscapes } from "../common/escapes.js";
import type { CallSummary } from "../generated/core.js";

const TEXT_COLUMNS = [
  "id",
  "at",
  "sessionId",
  "agent",
  "skill",
  "outcome",
  "code",
  "reason",
  "ruleId",
  "approvalId",
] as const;
const JSON_COLUMNS = [
  "input",
  "output",
  "error",
  "standIns",
  "inputDiffers",
] as const;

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
export const CALLS_CSV_HEADER = `\ufeff${[...TEXT_COLUMNS, ...JSON_COLUMNS].join(",")}\r\n`;

/** @internal Returns one line, with its ending. */
export function callCsvRow(call: CallSummary): string {
  const texts = TEXT_COLUMNS.map((name) => call[name] ?? "");
  const values = JSON_COLUMNS.map(
    (name) => JSON.stringify(call[name] ?? undefined) ?? "",
  );
  return `${[...texts, ...values].map(cell).join(",")}\r\n`;
}
