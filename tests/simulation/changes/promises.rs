//! Reads the chain in order, as an auditor would, and holds each allow against what was then in force.

use std::collections::{BTreeMap, BTreeSet};

use governed_tools::calendar::parse_rfc3339;
use governed_tools::host::Millis;
use serde_json::Value;

use super::BUSY_MS;
use super::letters::{Letter, Way};
use super::x402;
use crate::Tally;
use crate::archive::anyone_can_check;
use crate::payers::Purchase;
use crate::promises::{approvals_can_be_reviewed, paid_once, totals};
use crate::site::Site;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Status {
    Pending,
    Approved,
    Rejected,
    /// By a person.
    Withdrawn,
    /// Used, expired, or overtaken by an allow of its call.
    Over,
}

struct Request {
    /// A call's arguments, or a payment's hash.
    subject: Value,
    /// A payment's task, which equal payments share. It is null for a call.
    task: Value,
    expires_at: Millis,
    status: Status,
    /// Whether a denial has told of its withdrawal, or a new request has replaced it.
    is_end_known: bool,
}

#[derive(Default)]
struct Auditor {
    rules: BTreeSet<String>,
    is_frozen: bool,
    is_voter_dismissed: bool,
    /// When `ask-when-busy` counted each call, by the id of its check.
    counted: BTreeMap<String, Millis>,
    requests: BTreeMap<String, Request>,
    allowed_payments: BTreeSet<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().into()
}

fn time(value: &Value) -> Millis {
    parse_rfc3339(value.as_str().unwrap()).unwrap()
}

impl Auditor {
    fn read(&mut self, event: &Value, context: &str, tally: &mut Tally) {
        let payload = &event["payload"];
        let now = time(&event["occurred_at"]);
        let mut end = |status| {
            self.requests
                .get_mut(&text(&payload["approvalId"]))
                .unwrap()
                .status = status
        };
        match event["event_type"].as_str().unwrap() {
            "approval.resolved" if payload["outcome"] == "approved" => end(Status::Approved),
            "approval.resolved" => end(Status::Rejected),
            "approval.withdrawn" if payload["needless"] != true => end(Status::Withdrawn),
            "approval.withdrawn" | "approval.expired" => end(Status::Over),
            "proxy.check.released" => {
                if payload["approvalId"].is_string() {
                    end(Status::Approved);
                }
                self.counted
                    .retain(|check_id, _| payload["checkId"] != *check_id);
            }
            "approval.requested" => {
                let subject = payload
                    .get("requestHash")
                    .unwrap_or(&payload["input"])
                    .clone();
                let task = payload["input"]["task_id"].clone();
                assert!(
                    !self.was_rejected(&task),
                    "{context}: a rejected payment was asked about again"
                );
                self.requests_about(&subject)
                    .for_each(|replaced| replaced.is_end_known = true);
                let expires_at = time(&payload["expiresAt"]);
                let request = Request {
                    subject,
                    task,
                    expires_at,
                    status: Status::Pending,
                    is_end_known: false,
                };
                self.requests.insert(text(&payload["approvalId"]), request);
            }
            "enforcement.blocked" if payload["code"] == "approval_withdrawn" => {
                self.requests
                    .get_mut(&text(&payload["approvalId"]))
                    .unwrap()
                    .is_end_known = true;
            }
            "user.updated" => self.is_voter_dismissed = payload["rights"]["approver"] == false,
            "gate.frozen" => self.is_frozen = true,
            "gate.unfrozen" => self.is_frozen = false,
            "policy.changed" => {
                let listed = |name| payload["rules"][name].as_array().into_iter().flatten();
                self.rules
                    .retain(|id| !listed("removedRules").any(|removed| removed == id));
                self.rules
                    .extend(listed("rules").map(|rule| text(&rule["id"])));
                self.counted
                    .retain(|_, _| self.rules.contains("ask-when-busy"));
            }
            "proxy.check.allowed" => {
                assert!(
                    !self.rules.contains("deny"),
                    "{context}: allowed against a rule"
                );
                let is_busy = self.counted.values().any(|at| now - at < BUSY_MS);
                let must_ask =
                    is_busy || self.rules.contains("ask") || self.rules.contains("ask-briefly");
                self.allow(&payload["input"], payload, must_ask, now, context);
                if self.rules.contains("ask-when-busy") {
                    self.counted.insert(text(&payload["checkId"]), now);
                }
                tally.add("calls that needed their approval", must_ask.into());
                tally.add(
                    "calls that outlived the need",
                    (!must_ask && payload["approvalId"].is_string()).into(),
                );
            }
            "payment.decided" if payload["receipt"]["decision"] == "allow" => {
                let must_ask = payload["matchedRuleId"] != "allow";
                let task = &payload["request"]["task_id"];
                // An equal payment that was waiting at the same time goes by its own vote.
                let has_own_vote = payload["approvalId"].is_string();
                assert!(
                    has_own_vote || !self.was_rejected(task),
                    "{context}: paid after a person's no"
                );
                self.allow(&payload["requestHash"], payload, must_ask, now, context);
                assert!(
                    self.allowed_payments.insert(text(&payload["requestHash"])),
                    "{context}: allowed twice"
                );
                tally.add("payments that needed their approval", must_ask.into());
                tally.add(
                    "payments that outlived the need",
                    (!must_ask && payload["approvalId"].is_string()).into(),
                );
            }
            _ => tally.add(
                "denials by the freeze",
                (payload["code"] == "gate_frozen").into(),
            ),
        }
    }

    fn was_rejected(&self, task: &Value) -> bool {
        task.is_string()
            && self
                .requests
                .values()
                .any(|request| request.task == *task && request.status == Status::Rejected)
    }

    fn requests_about(&mut self, subject: &Value) -> impl Iterator<Item = &mut Request> {
        self.requests
            .values_mut()
            .filter(move |request| request.subject == *subject)
    }

    fn allow(
        &mut self,
        subject: &Value,
        payload: &Value,
        must_ask: bool,
        now: Millis,
        context: &str,
    ) {
        assert!(!self.is_frozen, "{context}: allowed while frozen");
        assert!(
            !(must_ask && self.is_voter_dismissed),
            "{context}: allowed by a vote that no longer counts"
        );
        if let Some(id) = payload["approvalId"].as_str() {
            let request = self.requests.get_mut(id).unwrap();
            assert_eq!(
                request.status,
                Status::Approved,
                "{context}: its approval was not to be had"
            );
            // Only an x402 payment may take up the approval of an equal one.
            let is_same_purchase =
                request.task == x402::TASK && payload["request"]["task_id"] == x402::TASK;
            assert!(
                request.subject == *subject || is_same_purchase,
                "{context}: the approval is of something else"
            );
            assert!(
                now <= request.expires_at,
                "{context}: the approval had expired"
            );
            request.status = Status::Over;
        } else {
            assert!(!must_ask, "{context}: allowed with no approval");
        }
        for request in self.requests_about(subject) {
            assert_ne!(
                request.status,
                Status::Rejected,
                "{context}: allowed after a person's no"
            );
            if request.status == Status::Withdrawn {
                assert!(
                    request.is_end_known,
                    "{context}: allowed with no word of a withdrawal"
                );
            } else {
                request.status = Status::Over;
            }
        }
    }
}

pub async fn check(
    seed: u64,
    site: &Site,
    letters: &[Letter],
    purchases: &[Purchase],
    signatures: usize,
    tally: &mut Tally,
) {
    totals(seed, site).await;
    let events = anyone_can_check(seed, site).await;
    approvals_can_be_reviewed(seed, site, &events, tally).await;
    let mut auditor = Auditor::default();
    for event in &events {
        auditor.read(
            event,
            &format!("seed {seed}, event {}", event["seq"]),
            tally,
        );
    }
    for kind in [
        "gate.unfrozen",
        "user.updated",
        "policy.changed",
        "approval.withdrawn",
        "approval.expired",
    ] {
        tally.add(
            kind,
            events
                .iter()
                .filter(|event| event["event_type"] == kind)
                .count(),
        );
    }
    let mut checks_used = BTreeSet::new();
    for Letter {
        input,
        way,
        runs,
        wait,
    } in letters
    {
        let context = format!("seed {seed}, {input}");
        let of_check = |kind: &str, check_id: &str| {
            let found = events
                .iter()
                .find(|it| it["event_type"] == kind && it["payload"]["checkId"] == check_id);
            &found.unwrap_or_else(|| panic!("{context}: ran with no {kind}"))["payload"]
        };
        // Where the application also resumes, a second approval may give a second run.
        assert!(
            !matches!(way, Way::Wait | Way::Resume) || runs.len() <= 1,
            "{context}: once"
        );
        if let Some((approval_id, run)) = wait {
            let used = run
                .as_ref()
                .map(|check_id| &of_check("proxy.check.allowed", check_id)["approvalId"]);
            // It may have used a later approval, if the answer that named that one was lost.
            assert!(
                used.is_none_or(Value::is_string),
                "{context}: waited, and ran with no approval"
            );
            let is_withdrawn = auditor.requests[approval_id].status == Status::Withdrawn;
            assert!(
                !is_withdrawn || run.is_none(),
                "{context}: ran although its request was withdrawn"
            );
            tally.add("waits that ended in a run", run.iter().count());
        }
        for check_id in runs {
            assert_eq!(
                of_check("proxy.check.allowed", check_id)["input"],
                *input,
                "{context}: what ran was checked"
            );
            assert_eq!(
                of_check("proxy.result.recorded", check_id)["output"],
                **check_id,
                "{context}: the record is true"
            );
            assert!(
                checks_used.insert(check_id),
                "{context}: one allow gave two runs"
            );
        }
    }
    for run in site.keeperhub.executions.borrow().iter() {
        let hash = text(&run.body["sbo3l_request_hash"]);
        assert!(
            auditor.allowed_payments.contains(&hash),
            "seed {seed}: paid with no allow"
        );
    }
    let is_allow_of_order = |event: &&Value| {
        event["payload"]["request"]["task_id"] == x402::TASK
            && event["payload"]["receipt"]["decision"] == "allow"
    };
    let allows = events.iter().filter(is_allow_of_order).count();
    assert!(
        signatures <= allows,
        "seed {seed}: an x402 payment was signed with no allow of its own"
    );
    tally.add("x402 signatures", signatures);
    paid_once(seed, site, purchases, &[], tally);
}
