// What only the adapters and the command use.
export { type Admission, admit } from "./admission.js";
export {
  CallText,
  childTexts,
  endOfString,
  memberTexts,
  type Refusal,
} from "./call-text.js";
export { CALLS_CSV_HEADER, callCsvRow } from "./calls-csv.js";
export {
  type CommandSettings,
  type HookSection,
  type HookSettings,
  readCommandSettings,
  readHookSection,
  readMcpSection,
} from "./config-file.js";
export type { Classify, Ended } from "./ending.js";
export { messageOf } from "./errors.js";
export type { GateWarning, HeadShelf } from "./gate.js";
export {
  exchange,
  type GateRequest,
  type GateResponse,
  handleOf,
} from "./gate-http.js";
export {
  govern,
  whyUnrecordable,
} from "./govern.js";
export type { CallExtras, GovernOptions } from "./govern-types.js";
export { checkCall, recordCall } from "./hand-over.js";
export {
  type Ending,
  type Folder,
  type HeldRecord,
  inputDiffers,
  isAsPinned,
  type KeptRecords,
  keptFolderName,
  keptRecords,
  pinnedKeys,
  pinOf,
} from "./hosts.js";
export { foreignLetters, spellOutForeignLetters } from "./mixed-scripts.js";
export { hashPaymentPolicy } from "./policy-hash.js";
export { moveChain } from "./postgres.js";
export { applyRetention } from "./retention.js";
export {
  type PaymentApprovalRequest,
  type X402Options,
  x402Authorizer,
} from "./sbo3l/x402.js";
export { snapshot } from "./snapshot.js";
export { type SeriesVerdict, verifySeries } from "./verify.js";
