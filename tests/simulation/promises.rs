//! The five promises, checked against the exported chain and what the callers saw.

use std::collections::BTreeSet;

use governed_tools::audit::{BundleVerdict, BundleVerifier};
use serde_json::Value;

use crate::Tally;
use crate::agents::{Log, outcome_of};
use crate::site::{BUDGET_CENTS, QUOTA, Site};

fn anyone_can_check(seed: u64, site: &Site) -> Vec<Value> {
    let mut export = site.gate().export().unwrap();
    let bundle: String = std::iter::from_fn(|| export.next_chunk().unwrap()).collect();
    let mut verifier = BundleVerifier::new(Some(site.gate().public_key().unwrap().to_pem()));
    verifier.push(bundle.as_bytes());
    assert!(
        !matches!(verifier.finish(), BundleVerdict::Failed(_)),
        "seed {seed}: the bundle does not verify"
    );
    serde_json::from_str::<Value>(&bundle).unwrap()["events"].as_array().unwrap().clone()
}

pub fn check(seed: u64, site: &Site, log: &Log, tally: &mut Tally) {
    let events = anyone_can_check(seed, site);
    let payloads = |kind: &str| -> Vec<&Value> {
        events.iter().filter(|event| event["event_type"] == kind).map(|event| &event["payload"]).collect()
    };
    let (allowed, records) = (payloads("proxy.check.allowed"), payloads("proxy.result.recorded"));

    let mut checks_used = BTreeSet::new();
    for (number, call) in (0..).zip(&log.calls) {
        let context = format!("seed {seed}, call {number}");
        assert!(call.runs <= 1, "{context}: once");
        assert_eq!(
            call.returned,
            (call.runs == 1).then_some(number),
            "{context}: the result is the tool's own"
        );
        let (field, outcome) = outcome_of(number);
        let own: BTreeSet<_> = records
            .iter()
            .filter(|record| record[field] == outcome)
            .map(|record| record["checkId"].as_str().unwrap())
            .collect();
        assert_eq!(own.len(), call.runs as usize, "{context}: the record is true");
        for check_id in own {
            let check = allowed.iter().find(|check| check["checkId"] == check_id);
            assert_eq!(
                check.map(|check| &check["input"]),
                Some(&call.input),
                "{context}: what ran was checked and allowed"
            );
            assert!(checks_used.insert(check_id), "{context}: a check has conflicting records");
        }
        if call.input.get("number").is_some() {
            assert!(
                allowed.iter().filter(|check| check["input"] == call.input).count() <= 1,
                "{context}: charged twice"
            );
        }
        tally.tools_run += call.runs as usize;
    }
    let is_known = |record: &&Value| {
        (0..log.calls.len() as u64).map(outcome_of).any(|(field, outcome)| record[field] == outcome)
    };
    assert!(records.iter().all(is_known), "seed {seed}: a record says what no tool did");
    assert!(
        allowed.iter().filter_map(|check| check["input"]["amount"].as_u64()).sum::<u64>() <= QUOTA,
        "seed {seed}: overspent"
    );

    let mut approvals_used = BTreeSet::new();
    for check in allowed.iter().filter(|check| check["skillRef"] != "spend@1") {
        let is_approved =
            |vote: &&Value| vote["approvalId"] == check["approvalId"] && vote["outcome"] == "approved";
        assert!(
            payloads("approval.resolved").iter().any(is_approved),
            "seed {seed}: allowed with no approval"
        );
        assert!(
            approvals_used.insert(check["approvalId"].to_string()),
            "seed {seed}: an approval was used twice"
        );
    }
    tally.approvals_used += approvals_used.len();
    tally.payments_resumed += payloads("payment.resumed").len();
    paid_once(seed, site, log, &payloads("payment.refused"), tally);
}

fn paid_once(seed: u64, site: &Site, log: &Log, refunds: &[&Value], tally: &mut Tally) {
    let executions = site.executions.borrow();
    for (task, reported) in &log.payments {
        let paid = executions.iter().filter(|(_, body)| body["sbo3l_request"]["task_id"] == **task);
        let references: Vec<String> = paid.map(|(key, _)| format!("kh-{key}")).collect();
        assert!(references.len() <= 1, "seed {seed}: {task} was paid twice");
        assert!(
            reported.is_empty() || *reported == references,
            "seed {seed}: {task} reads as paid, and is not"
        );
    }
    let mut cents = 0;
    for body in executions.values() {
        assert!(
            refunds.iter().all(|refund| refund["requestHash"] != body["sbo3l_request_hash"]),
            "seed {seed}: paid, and refunded"
        );
        cents += body["sbo3l_request"]["amount"]["value"]
            .as_str()
            .unwrap()
            .replace('.', "")
            .parse::<u64>()
            .unwrap();
    }
    assert!(cents <= BUDGET_CENTS, "seed {seed}: the budget is overspent");
    tally.payments_made += executions.len();
}
