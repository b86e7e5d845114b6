/**
 * Reads a time from a flag: RFC 3339, or a date, which stands for its first
 * instant in UTC. The gate checks it.
 */
export function instant(text: string): string {
  return /^\d{4}-\d\d-\d\d$/.test(text) ? `${text}T00:00:00Z` : text;
}
