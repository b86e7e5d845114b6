// The accounting: ordinary functions that know nothing of governance. Money is in cents.
import { readFile } from "node:fs/promises";
import { parse } from "csv-parse/sync";

const COLUMNS = ["reference", "amount"];
// Thousands may be grouped only where cents follow: a guess at 1.234 could be wrong a thousand times over.
const AMOUNT =
  /^([-+]?)(\d{1,13}|\d{1,3}(?:,\d{3}){1,3}(?=\.)|\d{1,3}(?:\.\d{3}){1,3}(?=,))(?:[.,](\d{1,2}))?$/;

function columnNames(header) {
  const names = header.map((name) => name.toLowerCase());
  const unclear = COLUMNS.find(
    (column) => names.filter((name) => name === column).length !== 1,
  );
  if (unclear)
    throw new Error(
      `the first row must name one "${unclear}" column, in UTF-8`,
    );
  return names;
}

function toEntry({ reference, amount }, { lines }) {
  if (!reference) throw new Error(`line ${lines} has no reference`);
  const [, sign, whole, fraction = ""] = AMOUNT.exec(amount) ?? [];
  if (!whole)
    throw new Error(
      `line ${lines}: write the amount "${amount}" in the form -1234.50`,
    );
  return {
    reference,
    cents: Number(sign + whole.replace(/\D/g, "") + fraction.padEnd(2, "0")),
  };
}

export async function readEntries(path) {
  const text = await readFile(path, "utf8");
  try {
    const entries = parse(text, {
      bom: true,
      trim: true,
      delimiter: /[,;\t]/.exec(text)?.[0],
      record_delimiter: ["\r\n", "\n", "\r"],
      skip_empty_lines: true,
      skip_records_with_empty_values: true,
      columns: columnNames,
      on_record: toEntry,
    });
    if (entries.length === 0) throw new Error("there are no transactions");
    return entries;
  } catch (error) {
    throw new Error(`${path}: ${error.message}`);
  }
}

function totals(entries) {
  const byReference = new Map();
  for (const { reference, cents } of entries)
    byReference.set(reference, (byReference.get(reference) ?? 0) + cents);
  return byReference;
}

/** Compares the totals of each reference. A difference is what the ledger must gain to agree with the bank. */
export function matchEntries(statement, ledger) {
  const [banked, booked] = [totals(statement), totals(ledger)];
  const differences = [...banked]
    .map(([reference, cents]) => ({
      reference,
      cents: cents - (booked.get(reference) ?? 0),
    }))
    .filter(({ cents }) => cents !== 0);
  const notAtBank = [...booked.keys()].filter(
    (reference) => !banked.has(reference),
  );
  return { matched: banked.size - differences.length, differences, notAtBank };
}
