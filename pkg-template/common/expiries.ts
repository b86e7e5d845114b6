// Why an approval has expired, in the words of the command and the console.

import type { Approval } from "../lib/index.js";

export const EXPIRIES: Record<NonNullable<Approval["expiry_cause"]>, string> = {
  deadline: "The deadline passed",
  session_closed: "The agent’s session was closed",
  rule_changed: "Its approval rule changed",
  voter_lost_right: "Someone who approved it lost their vote",
  link_changed: "A symbolic link in its paths changed",
  store_restored: "The gate’s database was restored from a backup",
  replaced:
    "The agent asked afresh, as its approval rule or its approvers had changed",
};
