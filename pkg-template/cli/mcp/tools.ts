/** A server's list of tools. */

import { childTexts, pinnedKeys } from "../../lib/internal.js";
import type { Connection } from "./connection.js";
import { Fields, MAX_MESSAGE_BYTES, RpcError } from "./wire.js";

const MAX_PAGES = 1_000;
/** The protocol makes it a cursor like any other, but some servers mean the end by it. */
const EMPTY_CURSOR = '""';

export interface Listing {
  /** The tools, by the server's own names. */
  tools: Map<string, Fields>;
  /** What was wrong with the list, and was passed over. */
  oddities: Set<string>;
}

/** How the JSON text of each optional member must begin. */
const OPENINGS = {
  title: '"',
  description: '"',
  annotations: "{",
  outputSchema: "{",
  icons: "[",
  _meta: "{",
};

let knownKeys: string[] | undefined;

/** A host that ignores case, as Go's JSON reader does, would take `Description` for the text that was pinned. */
function isLookalike(key: string): boolean {
  const folded = (text: string) => text.toUpperCase().toLowerCase();
  knownKeys ??= ["name", ...pinnedKeys()];
  return knownKeys.some(
    (known) => known !== key && folded(known) === folded(key),
  );
}

/**
 * Repairs an odd tool. The official clients refuse a whole list for one such
 * tool, which would hide every other server's tools too. Returns whether
 * anything had to be changed.
 */
function mend(tool: Fields): boolean {
  const schema = tool.object("inputSchema");
  const properties = schema.object("properties");
  const dropUnless = (fields: Fields, key: string, opening: string) =>
    fields.text(key)?.startsWith(opening) === false &&
    fields.setText(key, undefined);
  const changes = [
    ...tool
      .keys()
      .map((key) => isLookalike(key) && tool.setText(key, undefined)),
    ...Object.entries(OPENINGS).map(([key, opening]) =>
      dropUnless(tool, key, opening),
    ),
    schema.value("type") !== "object" && schema.set("type", "object"),
    dropUnless(schema, "properties", "{"),
    dropUnless(schema, "required", "["),
  ];
  // JSON Schema's `true` and `false` are rewritten as objects.
  const bare = properties
    .keys()
    .filter((key) => !properties.text(key)?.startsWith("{"));
  for (const key of bare)
    properties.set(key, properties.value(key) === false ? { not: {} } : {});
  changes.push(bare.length > 0 && schema.setText("properties", properties));
  if (!changes.some(Boolean)) return false;
  tool.setText("inputSchema", schema);
  return true;
}

/** `cursor` is JSON text. Resolves to `undefined` if there is no such page. */
async function readPage(
  connection: Connection,
  cursor: string | undefined,
  signal?: AbortSignal,
) {
  try {
    return await connection.request(
      "tools/list",
      new Fields().setText("cursor", cursor),
      { signal },
    );
  } catch (error) {
    if (cursor === EMPTY_CURSOR && error instanceof RpcError) return undefined;
    throw error;
  }
}

export async function listTools(
  connection: Connection,
  signal?: AbortSignal,
): Promise<Listing> {
  const { tools, oddities }: Listing = {
    tools: new Map(),
    oddities: new Set(),
  };
  const cursors = new Set<string | undefined>();
  let cursor: string | undefined;
  for (let [pages, chars] = [1, 0]; ; pages++) {
    const page = await readPage(connection, cursor, signal);
    if (!page) break;
    const [list, known] = [page.text("tools"), tools.size];
    if (!list?.startsWith("["))
      throw new Error("the answer is malformed: it has no list of tools");
    for (const tool of childTexts(list).map((text) => new Fields(text))) {
      const name = tool.value("name");
      if (typeof name !== "string" || name === "")
        oddities.add("a tool has no name, and was left out");
      else if (!tools.has(name)) {
        if (mend(tool))
          oddities.add(
            `the description or a schema of "${name.slice(0, 200)}" is malformed, and was mended`,
          );
        tools.set(name, tool);
      }
    }
    cursors.add(cursor);
    cursor = page.text("nextCursor") ?? "null";
    if (cursor === "null") break;
    chars += list.length + cursor.length;
    // A cursor is opaque, so one that repeats ends the list only once it brings nothing new.
    const goesRound = cursors.has(cursor) && tools.size === known;
    if (goesRound && cursor === EMPTY_CURSOR) break;
    if (goesRound || pages >= MAX_PAGES || chars > MAX_MESSAGE_BYTES) {
      oddities.add(
        `the list of tools does not end, so only its first ${pages} pages were read`,
      );
      break;
    }
  }
  return { tools, oddities };
}
