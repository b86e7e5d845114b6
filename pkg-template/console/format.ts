// The console's words are English, so its numbers are too. Times follow the reader's locale and zone.

const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 20 });

export const number = (value: number): string => numbers.format(value);

export const count = (value: number, noun: string): string =>
  `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** Works on the decimal text, because a float would round it. */
export function dollars(decimal: string): string {
  const [, whole, fraction = ""] = /^(\d+)(?:\.(\d+))?$/.exec(decimal) ?? [];
  return whole
    ? `$${numbers.format(BigInt(whole))}.${fraction.replace(/0+$/, "").padEnd(2, "0")}`
    : decimal;
}

export function duration(ms: number): string {
  const seconds = Math.max(0, Math.floor(ms / 1000));
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes === 0) return `${seconds} s`;
  if (hours === 0) return `${minutes} min`;
  if (hours >= 48) return count(Math.floor(hours / 24), "day");
  return minutes % 60 === 0 ? `${hours} h` : `${hours} h ${minutes % 60} min`;
}

export function fileSize(bytes: number): string {
  return bytes < 1e6
    ? `${Math.ceil(bytes / 1e3)} kB`
    : `${number(Math.round(bytes / 1e5) / 10)} MB`;
}

/**
 * Reads a text from a payload, whose members `redact` may have removed or
 * replaced.
 */
export function textAt(value: unknown, ...path: string[]): string {
  const found = path.reduce(
    (parent, name) => (parent as Record<string, unknown> | undefined)?.[name],
    value,
  );
  return typeof found === "string" ? found : "";
}

export function paymentAmount(request: unknown): string {
  return dollars(textAt(request, "amount", "value"));
}

/**
 * Returns who is paid. For a token transfer this is the recipient, not the
 * token's contract.
 */
export function payee(request: unknown): string {
  const named = ["url", "address", "recipient"].map((name) =>
    textAt(request, "destination", name),
  );
  return named.find(Boolean) ?? "";
}

export const QUOTA_WINDOWS = {
  session: "per session",
  day: "per day",
  week: "per week",
  month: "per month",
  lifetime: "in total",
};
