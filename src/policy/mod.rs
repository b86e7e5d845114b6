//! The policy document: its types, its validation, and the changes that bring a registry to it.

mod document;
pub mod limits;
mod limits_change;
pub mod plan;

pub use document::{AgentStatus, ApprovalRule, Policy, RiskTier, SkillPolicy};
