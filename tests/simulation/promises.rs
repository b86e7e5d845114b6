//! The five promises, checked against the exported chain and what the callers saw.

use std::collections::BTreeSet;

use governed_tools::gate::Served;
use governed_tools::http::{Method, Request, Response};
use serde_json::Value;

use crate::Tally;
use crate::agents::Log;
use crate::archive::anyone_can_check;
use crate::payers::Purchase;
use crate::site::{BUDGET_CENTS, Site};

const PAYMENT_EVENTS: [&str; 7] = [
    "payment.resumed",
    "payment.retried",
    "payment.collected",
    "payment.refused",
    "payment.outcome_unknown",
    "payment.resend_expired",
    "payment.settled",
];

async fn get(site: &Site, path: &str) -> Response {
    let mut request = Request::new(Method::Get, format!("/api/gate/{path}"));
    request.headers.add("authorization", "Bearer admin");
    let Served::Answer(answer) = site.gate().serve(&request, &"".as_bytes()).await else {
        panic!("{path}")
    };
    answer
}

async fn read(site: &Site, path: &str) -> Value {
    let answer = get(site, path).await;
    assert_eq!(answer.status, 200, "{path}");
    serde_json::from_str::<Value>(&answer.body).unwrap()["items"].take()
}

/// Whatever has become of a request, a person can read it, unless a prune has dropped it.
pub async fn approvals_can_be_reviewed(
    seed: u64,
    site: &Site,
    events: &[Value],
    tally: &mut Tally,
) {
    let is_request = |event: &&Value| event["event_type"] == "approval.requested";
    for request in events.iter().filter(is_request) {
        let id = request["payload"]["approvalId"].as_str().unwrap();
        let Response { status, body, .. } = get(site, &format!("approvals/{id}/review")).await;
        assert!(
            matches!(status, 200 | 410),
            "seed {seed}, approval {id}: {status} {body}"
        );
        tally.add("approvals reviewed", (status == 200).into());
    }
}

pub struct Totals {
    spent_cents: u64,
    quota_used: Option<u64>,
}

/// Returns the totals, once they are the same whether read from the stored state or from the events.
pub async fn totals(seed: u64, site: &Site) -> Totals {
    let stored = [read(site, "budgets").await, read(site, "quotas").await];
    site.rebuild().await;
    let rebuilt = [read(site, "budgets").await, read(site, "quotas").await];
    assert_eq!(
        stored, rebuilt,
        "seed {seed}: the state is not what the events add up to"
    );
    Totals {
        spent_cents: cents(&stored[0][0]["spent_usd"]),
        quota_used: stored[1][0]["used"].as_u64(),
    }
}

fn cents(amount: &Value) -> u64 {
    (amount.as_str().unwrap().parse::<f64>().unwrap() * 100.0).round() as u64
}

pub async fn check(seed: u64, site: &Site, log: &Log, tally: &mut Tally) {
    let Totals {
        spent_cents,
        quota_used,
    } = totals(seed, site).await;
    let events = anyone_can_check(seed, site).await;
    let payloads = |kind: &str| -> Vec<&Value> {
        events
            .iter()
            .filter(|event| event["event_type"] == kind)
            .map(|event| &event["payload"])
            .collect()
    };
    crate::grants::check(seed, &events, &log.calls, quota_used, tally);

    tally.add("grouped commits", site.disk.grouped_commits.get());
    tally.add("rollovers", payloads("audit.closed").len());
    tally.add("prunes", payloads("audit.pruned").len());
    for kind in PAYMENT_EVENTS {
        tally.add(kind, payloads(kind).len());
    }

    paid_once(seed, site, &log.purchases, &log.settled.borrow(), tally);
    let settled_as_unpaid = payloads("payment.settled")
        .into_iter()
        .filter(|settled| settled["executed"] == false);
    let refunded: Vec<&Value> = settled_as_unpaid
        .chain(payloads("payment.refused"))
        .map(|it| &it["requestHash"])
        .collect();
    for run in site.keeperhub.executions.borrow().iter() {
        assert!(
            !refunded.contains(&&run.body["sbo3l_request_hash"]),
            "seed {seed}: paid, and refunded"
        );
    }
    for executed in payloads("payment.executed") {
        let reference = site
            .keeperhub
            .reference_of(executed["requestHash"].as_str().unwrap());
        assert_eq!(
            executed["receipt"]["execution_ref"].as_str(),
            reference.as_deref(),
            "seed {seed}: a false receipt"
        );
    }
    let charged = payloads("payment.decided").into_iter().filter(|decided| {
        decided["receipt"]["decision"] == "allow" && !refunded.contains(&&decided["requestHash"])
    });
    let charged_cents: u64 = charged
        .map(|decided| cents(&decided["request"]["amount"]["value"]))
        .sum();
    assert_eq!(
        spent_cents, charged_cents,
        "seed {seed}: the budget is not the sum of its payments"
    );
}

pub fn paid_once(
    seed: u64,
    site: &Site,
    purchases: &[Purchase],
    settled: &[String],
    tally: &mut Tally,
) {
    let executions = site.keeperhub.executions.borrow();
    let hashes: BTreeSet<_> = executions
        .iter()
        .map(|run| run.body["sbo3l_request_hash"].as_str())
        .collect();
    assert_eq!(
        hashes.len(),
        executions.len(),
        "seed {seed}: one request was executed twice"
    );
    for Purchase { task, references } in purchases {
        let runs = || {
            executions
                .iter()
                .filter(|run| run.body["sbo3l_request"]["task_id"] == **task)
        };
        // Settling a payment is an operator's word that an equal one is a separate purchase.
        let unsettled = runs().filter(|run| {
            !settled
                .iter()
                .any(|hash| run.body["sbo3l_request_hash"] == **hash)
        });
        assert!(unsettled.count() <= 1, "seed {seed}: {task} was paid twice");
        assert!(
            references.len() <= 1,
            "seed {seed}: one execution of {task} gave two allows"
        );
        assert!(
            references
                .iter()
                .all(|reference| runs().any(|run| run.reference == *reference)),
            "seed {seed}: {task} reads as paid, and is not"
        );
    }
    let paid_cents: u64 = executions
        .iter()
        .map(|run| cents(&run.body["sbo3l_request"]["amount"]["value"]))
        .sum();
    assert!(
        paid_cents <= BUDGET_CENTS,
        "seed {seed}: the budget is overspent"
    );
    tally.add(
        "payments made by gates",
        if site.gates_execute {
            executions.len()
        } else {
            0
        },
    );
    tally.add(
        "payments made by the tool",
        if site.gates_execute {
            0
        } else {
            executions.len()
        },
    );
}
