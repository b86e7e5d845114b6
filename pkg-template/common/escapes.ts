/**
 * Writes every character as a JSON escape, so that JSON text keeps its value.
 */
export function asEscapes(text: string): string {
  return text.replace(
    /[\s\S]/g,
    (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
