// `governed-tools/client`: what a dashboard or a worker needs, on a smaller module that has no gate.
export { createClient, type FlowToolOptions, flowTool } from "./client.js";
export type * from "./client-types.js";
export type { GovernedClient } from "./custom-client.js";
export {
  ApiError,
  GovernanceDeniedError,
  GovernedToolsError,
  type UndeliveredRecord,
} from "./errors.js";
export {
  type GovernedResult,
  type GovernedTool,
  governedTool,
  type RecordedOutput,
} from "./govern.js";
export type {
  ApprovalOptions,
  ApprovalRequest,
  GovernContext,
  GovernedToolOptions,
} from "./govern-types.js";
