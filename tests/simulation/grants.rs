//! Holds the chain's grants, releases and records against what the tools really did.

use std::collections::{BTreeMap, BTreeSet};

use governed_tools::calendar::parse_rfc3339;
use governed_tools::host::Millis;
use serde_json::Value;

use crate::Tally;
use crate::agents::{ToolCall, outcome_of};
use crate::site::{CALLS_IN_TEN_SECONDS, CUSTOMER_TOTAL, QUOTA};

struct Grant<'a> {
    check: &'a Value,
    at: Millis,
}

/// The grants that have not been released, by the id of their check.
#[derive(Default)]
struct Standing<'a>(BTreeMap<&'a str, Grant<'a>>);

impl<'a> Standing<'a> {
    fn spending(&self) -> impl Iterator<Item = &Grant<'a>> {
        self.0
            .values()
            .filter(|grant| grant.check["skillRef"] == "spend@1")
    }

    fn spent_on(&self, is_counted: impl Fn(u64) -> bool) -> u64 {
        let inputs = self.spending().map(|grant| &grant.check["input"]);
        let counted = inputs.filter(|input| is_counted(input["number"].as_u64().unwrap()));
        counted.map(|input| input["amount"].as_u64().unwrap()).sum()
    }

    fn add(&mut self, check: &'a Value, at: Millis, approved: &BTreeSet<&str>, context: &str) {
        if check["skillRef"] != "spend@1" {
            let id = check["approvalId"].as_str();
            assert!(
                id.is_some_and(|id| approved.contains(id)),
                "{context}: allowed with no approval"
            );
            let is_used = self
                .0
                .values()
                .any(|grant| grant.check["approvalId"] == check["approvalId"]);
            assert!(!is_used, "{context}: an approval was used twice");
        }
        self.0
            .insert(check["checkId"].as_str().unwrap(), Grant { check, at });
        assert!(self.spent_on(|_| true) <= QUOTA, "{context}: overspent");
        for customer in 0..3 {
            let total = self.spent_on(|number| number % 3 == customer);
            assert!(
                total <= CUSTOMER_TOTAL,
                "{context}: past a customer's total"
            );
        }
        let recent = self
            .spending()
            .filter(|grant| at - grant.at < 10_000)
            .count();
        assert!(
            recent <= CALLS_IN_TEN_SECONDS,
            "{context}: past the rolling total"
        );
    }
}

pub fn check(
    seed: u64,
    events: &[Value],
    calls: &[ToolCall],
    quota_used: Option<u64>,
    tally: &mut Tally,
) {
    let mut standing = Standing::default();
    let mut approved = BTreeSet::new();
    let mut records = Vec::new();
    for event in events {
        let payload = &event["payload"];
        let at = parse_rfc3339(event["occurred_at"].as_str().unwrap()).unwrap();
        let context = format!("seed {seed}, event {}", event["seq"]);
        match event["event_type"].as_str().unwrap() {
            "approval.resolved" if payload["outcome"] == "approved" => {
                approved.insert(payload["approvalId"].as_str().unwrap());
            }
            "proxy.check.allowed" => {
                standing.add(payload, at, &approved, &context);
                tally.add("approvals used", payload["approvalId"].is_string().into());
            }
            "proxy.check.released" => {
                let released = payload["checkId"]
                    .as_str()
                    .map(|id| standing.0.remove(id).unwrap());
                tally.add("grants released", released.is_some().into());
                tally.add("claims ended before they came", released.is_none().into());
                tally.add(
                    "approvals returned",
                    payload["approvalId"].is_string().into(),
                );
            }
            // The tool acts when it is resumed, so the rolling total must have room for it then.
            "proxy.check.resumed" => {
                let paused = standing.0.remove(payload["checkId"].as_str().unwrap());
                standing.add(paused.unwrap().check, at, &approved, &context);
                tally.add("pauses resumed", 1);
            }
            "proxy.result.recorded" => records.push(payload),
            _ => {
                tally.add(
                    "denials by a lifetime total",
                    (payload["ruleId"] == "customer").into(),
                );
                tally.add(
                    "denials by a rolling total",
                    (payload["ruleId"] == "rate").into(),
                );
            }
        }
    }
    assert_eq!(
        quota_used,
        Some(standing.spent_on(|_| true)),
        "seed {seed}: the quota is not the sum of its grants"
    );

    for (number, call) in (0..).zip(calls) {
        let context = format!("seed {seed}, call {number}");
        let Some(check_id) = call.check_id.as_deref() else {
            continue;
        };
        assert!(
            call.resumed_under.iter().all(|id| id == check_id),
            "{context}: a paused call got a second grant"
        );
        assert!(
            call.resent_under.iter().all(|id| id != check_id),
            "{context}: a running call's grant went to another caller"
        );
        let grant = standing.0.remove(check_id);
        let checked = grant.map(|grant| &grant.check["input"]);
        assert_eq!(
            checked,
            Some(&call.input),
            "{context}: it ran under no grant of its own"
        );
        let (field, outcome) = outcome_of(number);
        let own: Vec<_> = records
            .extract_if(.., |record| record["checkId"] == check_id)
            .collect();
        assert_eq!(
            !own.is_empty(),
            call.has_ended,
            "{context}: only a call that ended has a record"
        );
        assert!(
            own.iter().all(|record| record[field] == outcome),
            "{context}: the record is true"
        );
        tally.add("tools run", 1);
    }
    assert!(
        records.is_empty(),
        "seed {seed}: a record says what no tool did"
    );
    let unused: Vec<_> = standing.0.keys().collect();
    assert!(
        unused.is_empty(),
        "seed {seed}: nothing ran under {unused:?}, and it is still charged"
    );
}
