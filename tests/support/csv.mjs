// Reads the CSV that the command and the console write.
import assert from "node:assert/strict";

/** The rows of a file whose cells are all quoted and hold no line break. */
const cellsOf = (line) =>
  [...line.matchAll(/"((?:[^"]|"")*)"(?:,|$)/gy)].map(([, text]) =>
    text.replaceAll('""', '"'),
  );

export function parseCsv(text) {
  assert.ok(text.startsWith("\ufeff") && text.endsWith("\r\n"));
  const [header, ...lines] = text.slice(1, -2).split("\r\n");
  const names = header.split(",");
  return lines.map((line) => {
    const cells = cellsOf(line);
    assert.equal(cells.length, names.length, line);
    return Object.fromEntries(
      names.map((name, column) => [name, cells[column]]),
    );
  });
}
