// What a list lacks after a prune, for the command and the console.

/** The span of time that a list was asked for, in RFC 3339. */
export interface Span {
  from?: string | undefined;
  to?: string | undefined;
}

/** Returns how much of the span lies before `prunedBefore`. */
export function prunedShare(
  prunedBefore: string | null | undefined,
  { from, to }: Span = {},
): "none" | "part" | "all" {
  if (!prunedBefore) return "none";
  const edge = Date.parse(prunedBefore);
  if (from && Date.parse(from) > edge) return "none";
  return to && Date.parse(to) <= edge ? "all" : "part";
}
