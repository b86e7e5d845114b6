/**
 * @internal
 * UTF-8 would turn a lone surrogate into U+FFFD, so the core would judge other text than the caller
 * has. As a JSON escape it keeps its meaning. Existing escapes are stepped over, broken ones too.
 */
export function escapeLoneSurrogates(jsonText: string): string {
  if (jsonText.isWellFormed()) return jsonText;
  return jsonText.replace(/\\.|(\p{Cs})/gsu, (found, lone) =>
    lone ? JSON.stringify(lone).slice(1, -1) : found,
  );
}
