use std::collections::BTreeMap;

use super::*;
use crate::policy::testing::{policy, with_rules};

const OFFICE: &str = r#"{
    "skills": {"pay@1": {"approval": {}}, "read@1": null},
    "roles": {
        "auditor": {"grants": ["read@1"]},
        "clerk": {"grants": ["pay@1", "read@1"], "limits": {"skills": {"pay@1": {"maxAmountPerInvocation": 5}}}}
    },
    "agents": {"bot": {"role": "clerk"}, "checker": {"role": "auditor"}},
    "conflicts": [{"roles": ["clerk", "auditor"]}]
}"#;

const SMALLER: &str = r#"{
    "skills": {"pay@1": {}},
    "roles": {"clerk": {"grants": ["pay@1"]}},
    "agents": {"bot": {"role": "clerk"}}
}"#;

/// Returns the registry that holds exactly this policy.
fn registry_of(policy: &Policy) -> KnownRegistry {
    let mut known_registry = KnownRegistry {
        rules: Rc::new(policy.rulebook()),
        ..KnownRegistry::default()
    };
    for name in policy.skills.keys() {
        let SkillPolicy {
            risk_tier,
            approval,
            ..
        } = policy.skill(name).unwrap();
        known_registry.skills.insert(
            name.to_owned(),
            KnownSkill {
                id: name.into(),
                risk_tier,
                approval,
                keep: Default::default(),
                is_keep_unsure: false,
            },
        );
    }
    for (name, role) in policy.roles.iter() {
        let mut grants = BTreeMap::new();
        grants.extend(
            role.grants
                .iter()
                .map(|skill| (skill.clone(), skill.clone())),
        );
        known_registry.roles.insert(
            name.to_owned(),
            KnownRole {
                id: name.into(),
                limits: role.limits(),
                grants,
            },
        );
    }
    for (name, agent) in policy.agents.iter() {
        let id = name.into();
        let role = agent.role.clone();
        known_registry.agents.insert(
            name.to_owned(),
            KnownAgent {
                id,
                role,
                status: AgentStatus::Active,
                pruned: false,
            },
        );
    }
    for conflict in &policy.conflicts {
        let roles = [conflict.roles[0].clone(), conflict.roles[1].clone()];
        known_registry.conflicts.push(KnownConflict {
            id: "conflict".into(),
            roles,
            description: String::new(),
        });
    }
    known_registry
}

fn summaries(current: &KnownRegistry, wanted: &str, scope: Scope) -> Vec<String> {
    let changes = plan(current, &policy(wanted), scope, Target::Gate).unwrap();
    changes.into_iter().map(|change| change.summary).collect()
}

fn refusal(current: &KnownRegistry, wanted: &str, target: Target) -> String {
    plan(current, &policy(wanted), Scope::Add, target)
        .err()
        .unwrap()
        .path()
        .to_string()
}

#[test]
fn conflicts_are_added_before_agents_and_grants() {
    let expected = [
        "publish skill pay@1",
        "publish skill read@1",
        "create role auditor",
        "create role clerk",
        "add a conflict between clerk and auditor",
        "create agent bot in role clerk",
        "create agent checker in role auditor",
        "grant read@1 to auditor",
        "grant pay@1 to clerk",
        "grant read@1 to clerk",
    ];
    assert_eq!(
        summaries(&KnownRegistry::default(), OFFICE, Scope::Add),
        expected
    );
}

#[test]
fn a_policy_that_holds_changes_nothing() {
    let office = policy(OFFICE);
    for scope in [Scope::Add, Scope::Prune, Scope::Since(&office)] {
        assert_eq!(summaries(&registry_of(&office), OFFICE, scope), [""; 0]);
    }
}

#[test]
fn what_is_left_out_goes_only_by_prune_or_a_restart_and_conflicts_go_last() {
    let office = policy(OFFICE);
    let current = registry_of(&office);
    let removals = [
        "change the approval rule of pay@1",
        "change the limits of role clerk",
        "revoke read@1 from auditor",
        "revoke read@1 from clerk",
        "retire agent checker",
        "remove the conflict between clerk and auditor",
    ];
    assert_eq!(summaries(&current, SMALLER, Scope::Add), [""; 0]);
    assert_eq!(summaries(&current, SMALLER, Scope::Prune), removals);
    assert_eq!(
        summaries(&current, SMALLER, Scope::Since(&office)),
        removals
    );
}

#[test]
fn a_restart_leaves_changes_made_at_run_time() {
    let office = policy(OFFICE);
    let smaller = policy(SMALLER);
    assert_eq!(
        summaries(&registry_of(&office), SMALLER, Scope::Since(&smaller)),
        [""; 0]
    );

    let mut revoked = registry_of(&office);
    revoked.roles.get_mut("clerk").unwrap().grants = BTreeMap::new();
    assert_eq!(summaries(&revoked, OFFICE, Scope::Since(&office)), [""; 0]);
    assert_eq!(
        summaries(&revoked, OFFICE, Scope::Add),
        ["grant pay@1 to clerk", "grant read@1 to clerk"]
    );
}

#[test]
fn the_limits_of_other_skills_stay() {
    let wanted = r#"{"skills": {"read@1": {}}, "roles": {"clerk":
        {"grants": ["read@1"], "limits": {"skills": {"read@1": {"maxInvocationsPerRun": 1}}}}}}"#;
    let changes = plan(
        &registry_of(&policy(OFFICE)),
        &policy(wanted),
        Scope::Add,
        Target::Gate,
    )
    .unwrap();
    assert_eq!(
        changes[0].after.as_ref().unwrap().as_str(),
        r#"{"skills":{"pay@1":{"maxAmountPerInvocation":5},"read@1":{"maxInvocationsPerRun":1}}}"#
    );
}

#[test]
fn what_the_target_cannot_do_is_refused_by_its_path() {
    let empty = KnownRegistry::default();
    let office = registry_of(&policy(OFFICE));
    let limited = |limits: &str| {
        SMALLER.replace(
            r#"["pay@1"]"#,
            &format!(r#"["pay@1"], "limits": {{"skills": {{"pay@1": {limits}}}}}"#),
        )
    };
    let on_windows = limited(r#"{"pathScope": {"field": "path", "prefix": "C:/docs"}}"#);
    assert_eq!(
        refusal(&empty, OFFICE, Target::Server),
        "$.skills.pay@1.approval"
    );
    assert_eq!(
        refusal(
            &office,
            &limited(r#"{"maxAmountPerInvocation": 4}"#),
            Target::Server
        ),
        "$.roles.clerk.limits"
    );
    assert_eq!(
        refusal(&empty, &on_windows, Target::Server),
        "$.roles.clerk.limits.skills.pay@1.pathScope.prefix"
    );
    assert!(plan(&empty, &policy(&on_windows), Scope::Add, Target::Gate).is_ok());
    let riskier = r#"{"skills": {"pay@1": {"riskTier": "high"}}}"#;
    assert_eq!(
        refusal(&office, riskier, Target::Gate),
        "$.skills.pay@1.riskTier"
    );
}

const COUNT: &str =
    r#"{"id": "count", "over": {"per": "agent", "max": 1, "window": "60s"}, "effect": "deny"}"#;
const HOSTS: &str = r#"{"id": "hosts", "unless": "args.host in values.hosts", "effect": "deny"}"#;

/// Returns the summaries of a plan, and the ids of the rules after it.
fn rule_changes(current: &str, wanted: &str, scope: Scope) -> (Vec<String>, Vec<String>) {
    let current = registry_of(&policy(current));
    let wanted = policy(wanted);
    let changes = plan(&current, &wanted, scope, Target::Gate).unwrap();
    let after = current
        .rules
        .changed(&rules_change(&changes, &wanted, &current.rules).unwrap_or_default());
    let ids = after.rules().map(|rule| rule.id.clone()).collect();
    let again = plan(
        &KnownRegistry {
            rules: Rc::new(after),
            ..current
        },
        &wanted,
        scope,
        Target::Gate,
    )
    .unwrap();
    assert!(again.is_empty());
    (
        changes.into_iter().map(|change| change.summary).collect(),
        ids,
    )
}

#[test]
fn rules_are_replaced_by_id_and_take_the_order_of_the_policy() {
    let one = with_rules(COUNT, "{}");
    let both = with_rules(&[HOSTS, COUNT].join(","), r#"{"hosts": []}"#);
    let (changes, ids) = rule_changes(&one, &both, Scope::Add);
    assert_eq!(
        [changes, ids],
        [["add rule hosts", "add value hosts"], ["hosts", "count"]]
    );

    let swapped = with_rules(&[COUNT, HOSTS].join(","), r#"{"hosts": ["a"]}"#);
    let (changes, ids) = rule_changes(&both, &swapped, Scope::Add);
    assert_eq!(
        [changes, ids],
        [
            ["change the order of the rules", "change value hosts"],
            ["count", "hosts"]
        ]
    );

    assert_eq!(rule_changes(&both, &one, Scope::Add).0, [""; 0]);
    for scope in [Scope::Prune, Scope::Since(&policy(&both))] {
        assert_eq!(
            rule_changes(&both, &one, scope).0,
            ["remove rule hosts", "remove value hosts"]
        );
    }
    assert_eq!(
        refusal(&KnownRegistry::default(), &one, Target::Server),
        "$.rules"
    );
}

#[test]
fn a_change_says_whether_totals_start_again() {
    let after = |from, to| {
        rule_changes(
            &with_rules(COUNT, "{}"),
            &with_rules(&COUNT.replace(from, to), "{}"),
            Scope::Add,
        )
        .0
    };
    assert_eq!(after("60s", "1m"), [""; 0]);
    assert_eq!(after("\"max\": 1", "\"max\": 2"), ["change rule count"]);
    for (from, to) in [("60s", "61s"), ("agent", "role"), ("per", "sum")] {
        assert_eq!(
            after(from, to),
            ["change rule count; its totals start again"]
        );
    }
}

#[test]
fn a_restart_keeps_rules_changed_at_run_time_and_the_values_that_they_read() {
    let unused = with_rules("", r#"{"hosts": []}"#);
    let used = with_rules(HOSTS, r#"{"hosts": []}"#);
    let none = with_rules("", "{}");
    assert_eq!(
        rule_changes(&used, &none, Scope::Since(&policy(&unused))).0,
        [""; 0]
    );
    assert_eq!(
        rule_changes(&none, &used, Scope::Since(&policy(&used))).0,
        [""; 0]
    );
    assert_eq!(
        rule_changes(&none, &used, Scope::Since(&policy(&unused))).0,
        ["add rule hosts", "add value hosts"]
    );
}
