//! A policy's hash, by which a call names the policy that decided it.
//!
//! A document and a registry must get the same hash when one has been brought to the other. So the
//! hash leaves out what applying a policy never changes: descriptions, and the skills and roles
//! that stay behind with no grant.

use std::collections::{BTreeMap, BTreeSet};

use super::Policy;
use super::limits_change::{LimitList, LimitName};
use crate::crypto::sha256_hex;
use crate::json::{CanonicalJson, Json, ObjectWriter};
use crate::object;

impl Policy {
    /// Returns the hex SHA-256 of the policy's normal form.
    pub fn hash(&self) -> String {
        let form = self.normal_form();
        // Text with no canonical form cannot be applied, so no call ever has that hash.
        match CanonicalJson::encode(&form) {
            Some(canonical) => sha256_hex(canonical.as_str()),
            None => sha256_hex(form.as_str()),
        }
    }

    fn normal_form(&self) -> Json {
        let mut granted = BTreeSet::new();
        let mut roles = ObjectWriter::default();
        for (name, role) in &self.roles {
            let grants: BTreeSet<&str> = role.grants.iter().map(String::as_str).collect();
            if !grants.is_empty() {
                let limits = limits_on(&grants, &role.limits());
                roles.put(name, &object! { "grants": grants, "limits": limits });
                granted.extend(grants);
            }
        }
        let mut skills = ObjectWriter::default();
        for reference in granted {
            let skill = self.skill(reference).unwrap_or_default();
            let mut entry = ObjectWriter::default();
            entry
                .put_some("approval", skill.approval.as_ref())
                .put_some("keep", Some(skill.keep).filter(|keep| !keep.is_empty()))
                .put("riskTier", &skill.risk_tier);
            skills.put(reference, &entry.finish());
        }
        let agents: BTreeMap<_, _> = self
            .agents
            .iter()
            .map(|(name, agent)| (name, &agent.role))
            .collect();
        let conflicts: BTreeSet<BTreeSet<_>> = self
            .conflicts
            .iter()
            .map(|conflict| conflict.roles.iter().collect())
            .collect();
        object! {
            "agents": agents,
            "conflicts": conflicts,
            "roles": roles.finish(),
            "rules": self.rules,
            "skills": skills.finish(),
            "values": self.values.clone().unwrap_or_else(Json::empty_object),
        }
    }
}

/// Returns the limits that bear on these skills, with the quotas in the order of their names.
fn limits_on(skills: &BTreeSet<&str>, limits: &Json) -> Json {
    let applies = |name: &LimitName| match name {
        LimitName::OfRun { .. } => true,
        LimitName::OfSkill { skill, .. } | LimitName::Quota { skill, .. } => {
            skills.contains(skill.as_str())
        }
    };
    LimitList::of(limits).sorted(&applies).to_json()
}
