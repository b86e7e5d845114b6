export type { ErrorCode } from "../generated/core.js";
export { ApiError, GovernanceDeniedError, GovernedToolsError, type UndeliveredRecord } from "./errors.js";
