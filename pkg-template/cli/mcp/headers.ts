/** The HTTP headers that repeat parts of a request's body, in protocol 2026-07-28. */

import { asRecord, type Fields, Meta } from "./wire.js";

const ENCODED = /^=\?base64\?(.*)\?=$/;
const PLAIN = /^[!-~](?:[ -~]*[!-~])?$/;
const HEADER_NAME = /^[\w!#$%&'*+.^`|~-]+$/;

const encode = (value: string) =>
  PLAIN.test(value) && !ENCODED.test(value)
    ? value
    : `=?base64?${Buffer.from(value).toString("base64")}?=`;

function decode(header: string): string {
  const encoded = ENCODED.exec(header)?.[1];
  return encoded === undefined
    ? header
    : Buffer.from(encoded, "base64").toString();
}

/** Yields the arguments that a tool's schema marks with `x-mcp-header`. */
function* mirrored(
  schema: unknown,
  input: Fields,
): Generator<[string, unknown]> {
  for (const [key, property] of Object.entries(
    asRecord(asRecord(schema).properties),
  )) {
    const [name, text] = [asRecord(property)["x-mcp-header"], input.text(key)];
    if (text?.startsWith("{")) yield* mirrored(property, input.object(key));
    else if (typeof name === "string" && HEADER_NAME.test(name))
      yield [`mcp-param-${name.toLowerCase()}`, input.value(key)];
  }
}

function expected(
  method: string,
  params: Fields,
  inputSchema: unknown,
): [string, unknown][] {
  const ofCall: [string, unknown][] =
    method === "tools/call"
      ? [
          ["mcp-name", params.value("name")],
          ...mirrored(inputSchema, params.object("arguments")),
        ]
      : [];
  const all: [string, unknown][] = [
    ["mcp-protocol-version", params.object("_meta").value(Meta.Version)],
    ["mcp-method", method],
    ...ofCall,
  ];
  // An integer that a double cannot hold is left out, so that no header says another value than the body.
  return all.filter(([, value]) =>
    typeof value === "number"
      ? Math.abs(value) <= Number.MAX_SAFE_INTEGER
      : ["string", "boolean"].includes(typeof value),
  );
}

export function headersFor(
  method: string,
  params: Fields,
  inputSchema?: unknown,
): Record<string, string> {
  return Object.fromEntries(
    expected(method, params, inputSchema).map(([name, value]) => [
      name,
      encode(String(value)),
    ]),
  );
}

/**
 * Returns the name of the first header that is missing, or disagrees with the
 * body.
 */
export function mismatchedHeader(
  header: (name: string) => string | undefined,
  method: string,
  params: Fields,
  inputSchema: unknown,
): string | undefined {
  return expected(method, params, inputSchema).find(([name, value]) => {
    const sent = header(name);
    return (
      sent === undefined ||
      (typeof value === "number"
        ? Number(sent) !== value
        : decode(sent) !== String(value))
    );
  })?.[0];
}
