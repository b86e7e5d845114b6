/** Text from files and agents must not drive the terminal. */
export const print = (line, write = console.log) =>
  write(`  ${line.replace(/\p{Cc}/gu, "\ufffd")}`);

export const heading = (title) => console.log(`\n${title}\n`);
