//! One payment request, from its idempotency key to its receipt, inside one transaction.

use super::execute::Trigger;
use super::problem;
use super::rulebook::Ruling;
use crate::calendar::{iso, parse_rfc3339};
use crate::crypto::sha256_hex;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::Gate;
use crate::gate::event::EventType;
use crate::gate::journal::Tx;
use crate::gate::routes::stage_request;
use crate::gate::state::approvals::{ApprovalRow, request_key};
use crate::gate::state::payments::Payment;
use crate::host::Millis;
use crate::http::Response;
use crate::ids::ulid;
use crate::json::{Nulls, ObjectWriter, Value, to_json};
use crate::keeperhub::{HeldBy, PAYMENT_PENDING, UnfinishedPayment};
use crate::makerchecker::wire::{ApprovalStatus, PaymentOutcome};
use crate::sbo3l::aprp::{self, payment_identity};
use crate::sbo3l::receipt::RECEIPT_TYPE;
use crate::sbo3l::wire::{Decision, PaymentRequestResponse, PolicyReceipt};

const SKEW_SECONDS: Millis = 60;

pub enum Next {
    Answer(Response),
    /// A problem that holds the idempotency key. What was staged before it is committed.
    Refuse(Error),
    Trigger(Box<Trigger>),
}

pub struct Submission<'a> {
    gate: &'a Gate,
    request: Value<'a>,
    hash: String,
    nonce: String,
    key: Option<&'a str>,
}

pub fn read_receipt(facts: Value) -> Result<PolicyReceipt> {
    let unreadable = |_| Error::new(ErrorCode::StoreCorrupt, "a payment's event holds no readable receipt");
    facts.get("receipt").decode(Nulls::Absent).map_err(unreadable)
}

/// The answer that an event with a receipt stands for.
pub fn stored_answer(facts: Value) -> Result<Response> {
    let text = |name| facts.get(name).as_str().map(String::from);
    Ok(answer(read_receipt(facts)?, text("matchedRuleId"), text("approvalId").as_deref()))
}

pub fn answer(receipt: PolicyReceipt, rule_id: Option<String>, approval_id: Option<&str>) -> Response {
    let waits_for = approval_id.filter(|_| receipt.decision == Decision::RequiresHuman);
    let response = Response::json(200, to_json(&PaymentRequestResponse::new(receipt, rule_id)));
    waits_for.into_iter().fold(response, |response, id| response.with_header(Response::APPROVAL_HEADER, id))
}

impl<'a> Submission<'a> {
    pub fn new(gate: &'a Gate, request: Value<'a>, key: Option<&'a str>) -> Self {
        Self {
            gate,
            request,
            hash: request.canonical_hash().unwrap_or_default(),
            nonce: request.get("nonce").text().into(),
            key,
        }
    }

    pub fn hold_key(&self) -> Result<()> {
        let now = self.gate.now()?;
        self.key.iter().for_each(|key| self.gate.desk.hold_key(key, now));
        Ok(())
    }

    fn is_in_flight(&self, payment: &Payment) -> bool {
        self.gate.desk.in_flight.has(&payment.nonce, self.gate.host.now())
    }

    pub fn stage(&self, tx: &mut Tx) -> Result<Next> {
        let earlier = tx.state.payments.by_nonce.get(&self.nonce);
        let repeated = earlier.filter(|payment| payment.request_hash == self.hash);
        let approval = repeated.and_then(|_| self.granted_approval(tx));
        if let Some(seq) = self.answered_before(tx)?.filter(|_| approval.is_none()) {
            return stored_answer(tx.journal.event(seq)?.facts()).map(Next::Answer);
        }
        if let Some(payment) = repeated.filter(|payment| payment.outcome == PaymentOutcome::OutcomeUnknown) {
            // Not `Next::Refuse`: this caller may need its key to resume, should the other fail.
            return if self.is_in_flight(payment) { Err(self.replay()) } else { self.resume(tx, payment) };
        }
        if let Err(problem) = self.validate(tx.now) {
            return Ok(Next::Refuse(problem));
        }
        if earlier.is_some() && approval.is_none() {
            return Ok(Next::Refuse(self.replay()));
        }
        self.refuse_twin(tx)?;
        tx.require_room()?;
        self.decide(tx, approval)
    }

    fn granted_approval<'s>(&self, tx: &Tx<'s>) -> Option<&'s ApprovalRow> {
        let [agent, task] = ["agent_id", "task_id"].map(|name| self.request.get(name).text());
        let latest = tx.state.approvals.latest(&request_key(&self.hash, &agent, &task, self.request));
        // Votes that were gathered under another rule do not count under this one.
        latest.filter(|approval| {
            approval.status(tx.now) == ApprovalStatus::Approved
                && approval.rule == self.gate.config.payment_approval
        })
    }

    /// The event that holds the answer which this key got, if it got one.
    fn answered_before(&self, tx: &Tx) -> Result<Option<u64>> {
        let Some(key) = self.key else { return Ok(None) };
        let in_flight = |title, detail| {
            Err(problem(409, "protocol.idempotency_in_flight", title, &format!("key={key} {detail}")))
        };
        let payments = &tx.state.payments;
        let used = payments
            .by_key
            .get(&sha256_hex(key))
            .and_then(|used| Some((used.answer_seq, payments.by_nonce.get(&used.nonce)?)));
        match used.filter(|(answer_seq, payment)| {
            answer_seq.is_some() || payment.outcome != PaymentOutcome::Refused
        }) {
            Some((_, payment)) if payment.request_hash != self.hash => {
                let detail = format!("key={key} was used previously with a different canonical request body");
                Err(problem(409, "protocol.idempotency_conflict", "Idempotency-Key conflict", &detail))
            }
            Some((Some(seq), _)) => Ok(Some(seq)),
            Some((None, payment)) if payment.outcome == PaymentOutcome::Executed => {
                Ok(Some(payment.answer_seq))
            }
            Some((None, payment)) if self.is_in_flight(payment) => {
                in_flight("Idempotency-Key in flight", "is still being processed")
            }
            // A repeat that was refused a moment ago may have been approved since.
            None if self.gate.desk.held_keys.has(key, tx.now) && self.granted_approval(tx).is_none() => {
                in_flight(
                    "Idempotency-Key in flight (failed within grace window)",
                    "failed in last 60s; retries are blocked during the grace window",
                )
            }
            _ => Ok(None),
        }
    }

    fn replay(&self) -> Error {
        let detail = format!(
            "agent_id={}, nonce={} — replay rejected",
            self.request.get("agent_id").text(),
            self.nonce
        );
        problem(409, "protocol.nonce_replay", "Nonce has already been used", &detail)
    }

    fn expiry(&self) -> Millis {
        parse_rfc3339(&self.request.get("expiry").text()).unwrap_or(0)
    }

    fn validate(&self, now: Millis) -> Result<()> {
        aprp::validate(self.request, &*self.gate.host)
            .map_err(|mistake| problem(400, mistake.code, mistake.title, &mistake.detail()))?;
        let late = (now - self.expiry()) / 1000;
        if late > SKEW_SECONDS {
            let (expiry, now) = (self.request.get("expiry").text(), iso(now));
            let detail = format!(
                "request.expiry {expiry} is {late}s in the past (now={now}, skew tolerance={SKEW_SECONDS}s)"
            );
            return Err(problem(400, "protocol.aprp_expired", "APRP expired", &detail));
        }
        Ok(())
    }

    /// A model that hears "unknown" tends to ask again with a new nonce, and would pay twice.
    /// A first attempt that is simply under way is no reason to refuse a parallel payment.
    fn refuse_twin(&self, tx: &Tx) -> Result<()> {
        let Some(identity) = self.gate.desk.executor.as_ref().and_then(|_| payment_identity(self.request))
        else {
            return Ok(());
        };
        let is_doubtful = |twin: &&Payment| {
            let is_under_way = self.gate.desk.first_attempts.has(&twin.nonce, self.gate.host.now());
            twin.in_doubt || !is_under_way
        };
        match tx.state.payments.unfinished(&identity).find(is_doubtful) {
            Some(twin) => Err(problem(
                409,
                PAYMENT_PENDING,
                "Payment pending",
                &UnfinishedPayment::new(twin.request_hash.clone(), twin.nonce.clone(), 0)
                    .pending_advice(HeldBy::Gate),
            )),
            None => Ok(()),
        }
    }

    fn payload(&self) -> ObjectWriter {
        let mut payload = ObjectWriter::default();
        payload
            .put("agentId", &self.request.get("agent_id"))
            .put("nonce", &self.nonce)
            .put("requestHash", &self.hash);
        payload.put_some("idempotencyKeySha256", self.key.map(sha256_hex));
        payload
    }

    fn resume(&self, tx: &mut Tx, payment: &Payment) -> Result<Next> {
        let decided = tx.journal.event(payment.decided_seq)?;
        tx.change(EventType::PaymentResumed, &self.hash, self.payload().finish())?;
        let (facts, request) = (decided.facts(), to_json(&self.request));
        let rule_id = facts.get("matchedRuleId").as_str().map(String::from);
        Ok(Next::Trigger(Box::new(Trigger {
            request,
            nonce: self.nonce.clone(),
            receipt: read_receipt(facts)?,
            rule_id,
            is_resumed: true,
        })))
    }

    fn decide(&self, tx: &mut Tx, approval: Option<&ApprovalRow>) -> Result<Next> {
        let config = &self.gate.config;
        let mut payload = self.payload();
        payload.put("request", &self.request);
        let ruling =
            match config.payments.decide(self.request, approval.is_some(), &tx.state.payments, tx.now) {
                Ok(ruling) => ruling,
                // The nonce is spent whatever follows, and that must survive a restart.
                Err(fault) => {
                    tx.change(
                        EventType::PaymentFailed,
                        &self.hash,
                        payload.put("code", &fault.code).put("detail", &fault.detail).finish(),
                    )?;
                    return Ok(Next::Refuse(fault.into()));
                }
            };
        let approval_id = match ruling.decision {
            Decision::RequiresHuman => {
                let [agent, task] = ["agent_id", "task_id"].map(|name| self.request.get(name).text());
                let subject = [self.hash.as_str(), &agent, &task];
                Some(stage_request(
                    tx,
                    "requestHash",
                    subject,
                    self.request,
                    &config.payment_approval,
                    Some(self.expiry()),
                )?)
            }
            _ => approval.map(|approval| approval.id.clone()),
        };
        let receipt = self.receipt(tx, &ruling)?;
        let executes = ruling.decision == Decision::Allow && self.gate.desk.executor.is_some();
        payload
            .put("receipt", &receipt)
            .put("matchedRuleId", &ruling.rule_id)
            .put("charges", &ruling.charges);
        payload.put("execute", &executes).put_some("approvalId", approval_id.as_ref());
        tx.change(EventType::PaymentDecided, &self.hash, payload.finish())?;
        Ok(match executes {
            true => {
                let (request, nonce) = (to_json(&self.request), self.nonce.clone());
                Next::Trigger(Box::new(Trigger {
                    request,
                    nonce,
                    receipt,
                    rule_id: ruling.rule_id,
                    is_resumed: false,
                }))
            }
            false => Next::Answer(answer(receipt, ruling.rule_id, approval_id.as_deref())),
        })
    }

    fn receipt(&self, tx: &Tx, ruling: &Ruling) -> Result<PolicyReceipt> {
        let rulebook = &self.gate.config.payments;
        let receipt = PolicyReceipt {
            agent_id: self.request.get("agent_id").text().into(),
            audit_event_id: format!("evt-{}", ulid(&*self.gate.host, tx.now)?),
            decision: ruling.decision,
            deny_code: ruling.deny_code.clone(),
            execution_ref: None,
            expires_at: None,
            // Upstream's verifier rewrites a time with the fewest digits before it checks a signature.
            issued_at: iso(tx.now).replace(".000Z", "Z"),
            policy_hash: rulebook.hash.clone(),
            policy_version: Some(rulebook.policy.version),
            receipt_type: RECEIPT_TYPE.into(),
            request_hash: self.hash.clone(),
            signature: None,
            version: 1,
        };
        Ok(receipt.sign(tx.journal.key()?))
    }
}
