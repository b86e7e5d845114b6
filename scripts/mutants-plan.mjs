/** The files to mutate, each with the package tests that should notice, likeliest first. */
export const TESTS_BY_FILE = {
  "src/audit/verify.rs": ["verify-bundle", "verify-differential"],
  "src/gate/check.rs": ["gate-decisions", "approvals", "recordings-gate"],
  "src/gate/payments/budgets.rs": ["gate-budgets", "sbo3l-recordings", "gate-reads"],
  "src/gate/routes/approvals.rs": ["approvals"],
  "src/gate/state/approvals.rs": ["approvals"],
  "src/gate/state/quotas.rs": ["gate-decisions", "gate-reads"],
  "src/policy/limits.rs": ["gate-decisions", "gate-options", "recordings-gate"],
  "src/sbo3l/receipt.rs": ["sbo3l-client", "sbo3l-tool", "verify-capsule"],
};
