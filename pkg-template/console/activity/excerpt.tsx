import { Code, Text } from "../parts/text.js";

/** An agent may send a megabyte as a name. A list shows the start, and the event has the rest. */
const start = (text: string, most: number): string =>
  text.length > most ? `${text.slice(0, most)}…` : text;

export const Excerpt = ({ of, most = 160 }: { of: string; most?: number }) => (
  <Text of={start(of, most)} />
);

export const JsonExcerpt = ({ of }: { of: unknown }) => (
  <Code of={start(JSON.stringify(of), 160)} />
);
