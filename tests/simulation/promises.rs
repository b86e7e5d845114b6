//! The five promises, checked against the exported chain and what the callers saw.

use std::collections::BTreeSet;

use governed_tools::calendar::parse_rfc3339;
use governed_tools::gate::Served;
use governed_tools::http::{Method, Request};
use serde_json::Value;

use crate::Tally;
use crate::agents::{Log, outcome_of};
use crate::archive::anyone_can_check;
use crate::payers::Purchase;
use crate::site::{BUDGET_CENTS, CALLS_IN_TEN_SECONDS, CUSTOMER_TOTAL, QUOTA, Site};

const PAYMENT_EVENTS: [&str; 7] = [
    "payment.resumed",
    "payment.retried",
    "payment.collected",
    "payment.refused",
    "payment.outcome_unknown",
    "payment.resend_expired",
    "payment.settled",
];

async fn read(site: &Site, path: &str) -> Value {
    let mut request = Request::new(Method::Get, format!("/api/gate/{path}"));
    request.headers.add("authorization", "Bearer admin");
    let Served::Answer(answer) = site.gate().serve(&request, &"".as_bytes()).await else { panic!("{path}") };
    assert_eq!(answer.status, 200, "{path}");
    serde_json::from_str::<Value>(&answer.body).unwrap()["items"].take()
}

/// Gives the budget's use, once it is the same whether read from the stored state or from the events.
pub async fn spent_cents(seed: u64, site: &Site) -> u64 {
    let stored = [read(site, "budgets").await, read(site, "quotas").await];
    site.rebuild().await;
    let rebuilt = [read(site, "budgets").await, read(site, "quotas").await];
    assert_eq!(stored, rebuilt, "seed {seed}: the state is not what the events add up to");
    cents(&stored[0][0]["spent_usd"])
}

fn cents(amount: &Value) -> u64 {
    (amount.as_str().unwrap().parse::<f64>().unwrap() * 100.0).round() as u64
}

pub async fn check(seed: u64, site: &Site, log: &Log, tally: &mut Tally) {
    let spent_cents = spent_cents(seed, site).await;
    let events = anyone_can_check(seed, site).await;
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
        tally.add("tools run", call.runs as usize);
    }
    let is_known = |record: &&Value| {
        (0..log.calls.len() as u64).map(outcome_of).any(|(field, outcome)| record[field] == outcome)
    };
    assert!(records.iter().all(is_known), "seed {seed}: a record says what no tool did");
    assert!(
        allowed.iter().filter_map(|check| check["input"]["amount"].as_u64()).sum::<u64>() <= QUOTA,
        "seed {seed}: overspent"
    );

    within_rule_totals(seed, &events, tally);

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
    tally.add("approvals used", approvals_used.len());
    tally.add("grouped commits", site.disk.grouped_commits.get());
    tally.add("rollovers", payloads("audit.closed").len());
    for kind in PAYMENT_EVENTS {
        tally.add(kind, payloads(kind).len());
    }

    paid_once(seed, site, &log.purchases, &log.settled.borrow(), tally);
    let settled_as_unpaid =
        payloads("payment.settled").into_iter().filter(|settled| settled["executed"] == false);
    let refunded: Vec<&Value> =
        settled_as_unpaid.chain(payloads("payment.refused")).map(|it| &it["requestHash"]).collect();
    for run in site.keeperhub.executions.borrow().iter() {
        assert!(!refunded.contains(&&run.body["sbo3l_request_hash"]), "seed {seed}: paid, and refunded");
    }
    for executed in payloads("payment.executed") {
        let reference = site.keeperhub.reference_of(executed["requestHash"].as_str().unwrap());
        assert_eq!(
            executed["receipt"]["execution_ref"].as_str(),
            reference.as_deref(),
            "seed {seed}: a false receipt"
        );
    }
    let charged = payloads("payment.decided").into_iter().filter(|decided| {
        decided["receipt"]["decision"] == "allow" && !refunded.contains(&&decided["requestHash"])
    });
    let charged_cents: u64 = charged.map(|decided| cents(&decided["request"]["amount"]["value"])).sum();
    assert_eq!(spent_cents, charged_cents, "seed {seed}: the budget is not the sum of its payments");
}

fn within_rule_totals(seed: u64, events: &[Value], tally: &mut Tally) {
    let (mut by_customer, mut times) = ([0; 3], Vec::new());
    for event in events.iter().filter(|event| event["event_type"] == "proxy.check.allowed") {
        let input = &event["payload"]["input"];
        let Some((number, amount)) = input["number"].as_u64().zip(input["amount"].as_u64()) else { continue };
        by_customer[number as usize % 3] += amount;
        times.push(parse_rfc3339(event["occurred_at"].as_str().unwrap()).unwrap());
    }
    assert!(by_customer.iter().all(|total| *total <= CUSTOMER_TOTAL), "seed {seed}: past a customer's total");
    let is_spread = |run: &[i64]| run[CALLS_IN_TEN_SECONDS] - run[0] >= 10_000;
    assert!(times.windows(CALLS_IN_TEN_SECONDS + 1).all(is_spread), "seed {seed}: past the rolling total");
    for (rule, what) in [("customer", "denials by a lifetime total"), ("rate", "denials by a rolling total")]
    {
        tally.add(what, events.iter().filter(|event| event["payload"]["ruleId"] == rule).count());
    }
}

pub fn paid_once(seed: u64, site: &Site, purchases: &[Purchase], settled: &[String], tally: &mut Tally) {
    let executions = site.keeperhub.executions.borrow();
    let hashes: BTreeSet<_> = executions.iter().map(|run| run.body["sbo3l_request_hash"].as_str()).collect();
    assert_eq!(hashes.len(), executions.len(), "seed {seed}: one request was executed twice");
    for Purchase { task, references } in purchases {
        let runs = || executions.iter().filter(|run| run.body["sbo3l_request"]["task_id"] == **task);
        // Settling a payment is an operator's word that an equal one is a separate purchase.
        let unsettled =
            runs().filter(|run| !settled.iter().any(|hash| run.body["sbo3l_request_hash"] == **hash));
        assert!(unsettled.count() <= 1, "seed {seed}: {task} was paid twice");
        assert!(references.len() <= 1, "seed {seed}: one execution of {task} gave two allows");
        assert!(
            references.iter().all(|reference| runs().any(|run| run.reference == *reference)),
            "seed {seed}: {task} reads as paid, and is not"
        );
    }
    let paid_cents: u64 =
        executions.iter().map(|run| cents(&run.body["sbo3l_request"]["amount"]["value"])).sum();
    assert!(paid_cents <= BUDGET_CENTS, "seed {seed}: the budget is overspent");
    tally.add("payments made by gates", if site.gates_execute { executions.len() } else { 0 });
    tally.add("payments made by the tool", if site.gates_execute { 0 } else { executions.len() });
}
