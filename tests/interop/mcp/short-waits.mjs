// Loaded into the command before it starts, so that a wait of five minutes is over at once.
const { setTimeout } = globalThis;
globalThis.setTimeout = (callback, ms, ...rest) =>
  setTimeout(callback, ms === 300_000 ? 1 : ms, ...rest);
