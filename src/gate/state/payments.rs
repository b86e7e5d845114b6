//! Spent nonces, idempotent answers, budgets, and payments that are on their way to KeeperHub.

use crate::gate::event::{EventType, Fact};
use crate::gate::exact::Exact;
use crate::host::Millis;
use crate::json::Nulls;
use crate::makerchecker::wire::{CheckDecision, PaymentOutcome};
use crate::sbo3l::aprp::payment_identity;
use crate::sbo3l::wire::Decision;
use crate::table::Table;

pub struct Payment {
    pub nonce: String,
    pub request_hash: String,
    pub agent: String,
    pub owner_id: String,
    /// `OutcomeUnknown` from the allow until KeeperHub's answer is committed.
    pub outcome: PaymentOutcome,
    pub decided_at: Millis,
    pub decided_seq: u64,
    /// Of the event that holds the latest receipt.
    pub answer_seq: u64,
    /// Whether anything but the first attempt's own answer has been heard of since.
    pub in_doubt: bool,
    /// What a refusal gives back, by account.
    charges: Vec<(String, Exact)>,
}

pub struct KeyUse {
    pub nonce: String,
    /// Nothing where the answer depends on KeeperHub, and is the payment's latest.
    pub answer_seq: Option<u64>,
}

#[derive(Default)]
pub struct Payments {
    pub by_nonce: Table<Payment>,
    /// By the key's hash.
    pub by_key: Table<KeyUse>,
    pub decisions: u64,
    pub last_decision_seq: u64,
    spent: Table<Exact>,
    /// The nonces of unfinished payments, by `payment_identity`.
    unfinished: Table<Vec<String>>,
}

fn account(agent: &str, scope: &str, bucket: &str) -> String {
    [agent, scope, bucket].join(" ")
}

impl Payments {
    pub fn spent(&self, agent: &str, scope: &str, bucket: &str) -> Exact {
        self.spent.get(&account(agent, scope, bucket)).cloned().unwrap_or_default()
    }

    /// The buckets that an agent has spent from in a scope.
    pub fn buckets(&self, agent: &str, scope: &str) -> Vec<&str> {
        let prefix = account(agent, scope, "");
        self.spent.keys_from(&prefix).map_while(|key| key.strip_prefix(&prefix)).collect()
    }

    pub fn unfinished(&self, identity: &str) -> impl Iterator<Item = &Payment> {
        let payments =
            self.unfinished.get(identity).into_iter().flatten().filter_map(|nonce| self.by_nonce.get(nonce));
        payments.filter(|payment| payment.outcome == PaymentOutcome::OutcomeUnknown)
    }

    /// Gives nothing for a payment that was neither allowed nor denied.
    pub(super) fn decide(&mut self, fact: &Fact) -> Option<CheckDecision> {
        let (nonce, agent) = (fact.text("nonce"), fact.text("agentId"));
        let executes = fact.payload.get("execute").as_bool() == Some(true);
        let (outcome, decision) = match fact.payload.at("receipt.decision").decode(Nulls::Refused) {
            Ok(Decision::Allow) if executes => (PaymentOutcome::OutcomeUnknown, Some(CheckDecision::Allowed)),
            Ok(Decision::Allow) => (PaymentOutcome::Allowed, Some(CheckDecision::Allowed)),
            Ok(Decision::Deny) => (PaymentOutcome::Denied, Some(CheckDecision::Denied)),
            Ok(Decision::RequiresHuman) => (PaymentOutcome::RequiresHuman, None),
            Err(_) => (PaymentOutcome::Failed, None),
        };
        let mut charges = Vec::new();
        for charge in fact.payload.get("charges").items() {
            let account = account(&agent, &charge.get("scope").text(), &charge.get("bucket").text());
            let amount = Exact::parse(&charge.get("amountUsd").text());
            self.spent.update(&account, |spent| *spent = spent.plus(&amount));
            charges.extend(executes.then_some((account, amount)));
        }
        if let Some(identity) = payment_identity(fact.payload.get("request")).filter(|_| executes) {
            let nonces = self
                .unfinished(&identity)
                .map(|payment| payment.nonce.clone())
                .chain([nonce.clone()])
                .collect();
            self.unfinished.put(&identity, nonces);
        }
        if outcome != PaymentOutcome::Failed {
            (self.decisions, self.last_decision_seq) = (self.decisions + 1, fact.seq);
            self.use_key(fact, (!executes).then_some(fact.seq));
        }
        let payment = Payment {
            nonce: nonce.clone(),
            request_hash: fact.text("requestHash"),
            agent,
            owner_id: fact.actor_id.into(),
            outcome,
            decided_at: fact.at,
            decided_seq: fact.seq,
            answer_seq: fact.seq,
            in_doubt: false,
            charges,
        };
        self.by_nonce.put(&nonce, payment);
        decision
    }

    fn use_key(&mut self, fact: &Fact, answer_seq: Option<u64>) {
        if let Some(key) = fact.optional("idempotencyKeySha256") {
            self.by_key.put(&key, KeyUse { nonce: fact.text("nonce"), answer_seq });
        }
    }

    pub(super) fn follow(&mut self, fact: &Fact) {
        self.use_key(fact, None);
        let Some(payment) = self.by_nonce.get_mut(&fact.text("nonce")) else { return };
        match fact.kind {
            EventType::PaymentExecuted => {
                (payment.outcome, payment.answer_seq, payment.charges) =
                    (PaymentOutcome::Executed, fact.seq, Vec::new());
            }
            EventType::PaymentRefused => {
                payment.outcome = PaymentOutcome::Refused;
                for (account, amount) in std::mem::take(&mut payment.charges) {
                    self.spent.update(&account, |spent| *spent = spent.minus(&amount));
                }
            }
            _ => payment.in_doubt = true,
        }
    }
}
