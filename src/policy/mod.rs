//! The policy document: its types, its validation, and the changes that bring a registry to it.

mod document;
pub mod expression;
mod hash;
mod keep;
pub mod limits;
mod limits_change;
pub mod paths;
pub mod plan;
pub mod rules;
#[cfg(test)]
mod testing;
mod warnings;

pub use document::{
    AgentPolicy, AgentStatus, ApprovalRule, Conflict, Policy, RiskTier, RolePolicy, SkillPolicy,
};
pub use keep::{DeniedInput, Keep, KeepPolicy, KeptIn};
