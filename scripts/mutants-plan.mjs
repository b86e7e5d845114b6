/** The files to mutate, each with the package tests that should notice, likeliest first. */
export const TESTS_BY_FILE = {
  "src/audit/verify.rs": ["verify-bundle", "verify-differential", "rollover"],
  "src/gate/action/step.rs": [
    "gate-claims",
    "approvals",
    "payments-approvals",
    "resume",
  ],
  "src/gate/operations/approvals.rs": [
    "approvals",
    "approvals-binding",
    "rules-decisions",
    "resume",
  ],
  "src/gate/operations/judgement.rs": [
    "rules-decisions",
    "gate-decisions",
    "rules-totals",
    "recordings-gate",
  ],
  "src/gate/operations/limits.rs": ["gate-decisions", "recordings-gate"],
  "src/gate/operations/votes.rs": [
    "approvals",
    "approvals-binding",
    "rules-decisions",
    "users",
  ],
  "src/gate/payments/budgets.rs": [
    "gate-budgets",
    "sbo3l-recordings",
    "gate-reads",
  ],
  "src/gate/state/approvals.rs": [
    "approvals",
    "gate-lists",
    "approvals-binding",
    "rules-totals",
    "privacy",
  ],
  "src/gate/state/rule_totals.rs": ["rules-totals", "rules-examples"],
  "src/gate/state/totals.rs": ["gate-decisions", "gate-clock", "gate-reads"],
  "src/policy/limits/mod.rs": [
    "gate-decisions",
    "gate-options",
    "recordings-gate",
  ],
  "src/policy/rules/rolling.rs": ["rules-totals", "rules-examples"],
  "src/policy/rules/verdict.rs": [
    "rules-decisions",
    "rules-totals",
    "rules-examples",
  ],
  "src/sbo3l/receipt.rs": ["sbo3l-client", "sbo3l-tool", "verify-capsule"],
};
