// Every subpath's code is in one bundle, so that each error class exists once however it is loaded.
export * as main from "../lib/index.js";
export * as internal from "../lib/internal.js";
export * as sbo3lAuth from "../lib/sbo3l/auth.js";
export * as sbo3lCrossAgent from "../lib/sbo3l/cross-agent.js";
export * as sbo3l from "../lib/sbo3l/index.js";
export * as sbo3lPassport from "../lib/sbo3l/passport.js";
export * as sbo3lTypes from "../lib/sbo3l/types.js";
