// What only the adapters and the command use.
export type { Classify, Ended } from "./ending.js";
export { messageOf } from "./errors.js";
export { type GovernOptions, govern } from "./govern.js";
