//! `GET /metrics`, in Prometheus' text format.

use std::rc::Rc;

use crate::error::Result;
use crate::gate::journal::Tx;
use crate::gate::monitor::{BUCKETS, Histogram};
use crate::gate::operations::{Gate, require_reader};
use crate::gate::rows::Place;
use crate::gate::state::approvals::{ApprovalFilter, ApprovalRow};
use crate::gate::state::lists::List;
use crate::gate::users::Caller;
use crate::http::Response;
use crate::json::name_of;
use crate::makerchecker::wire::{ApprovalStatus, PaymentOutcome};

const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

#[derive(Default)]
struct Exposition {
    text: String,
    /// The name of the metric that is being written.
    name: String,
}

impl Exposition {
    fn begin(&mut self, name: &str, kind: &str, help: &str) {
        self.name = ["governed_tools_", name].concat();
        self.text += &[
            "# HELP ",
            &self.name,
            " ",
            help,
            "\n# TYPE ",
            &self.name,
            " ",
            kind,
            "\n",
        ]
        .concat();
    }

    fn sample(&mut self, suffix: &str, labels: &str, value: &str) {
        let (open, close) = if labels.is_empty() {
            ("", " ")
        } else {
            ("{", "} ")
        };
        self.text += &[&self.name, suffix, open, labels, close, value, "\n"].concat();
    }

    fn gauge(&mut self, name: &str, help: &str, value: u64) {
        self.begin(name, "gauge", help);
        self.sample("", "", &value.to_string());
    }

    fn histogram(&mut self, name: &str, help: &str, times: &Histogram) {
        self.begin(name, "histogram", help);
        let mut total = 0;
        let sum = times.sum_micros.get();
        for (count, (_, bound)) in times.counts.iter().zip(BUCKETS) {
            total += count.get();
            self.sample(
                "_bucket",
                &["le=\"", bound, "\""].concat(),
                &total.to_string(),
            );
        }
        self.sample(
            "_sum",
            "",
            &format!("{}.{:06}", sum / 1_000_000, sum % 1_000_000),
        );
        self.sample("_count", "", &total.to_string());
    }
}

impl Gate {
    pub(super) async fn metrics(self: &Rc<Self>, caller: &Rc<Caller>) -> Result<Response> {
        let body = self.read(caller, |gate, tx| {
            require_reader(tx.caller)?;
            Ok(gate.exposition(tx)?)
        });
        let mut response = Response {
            status: 200,
            headers: Default::default(),
            body: body.await?,
        };
        response.headers.add("content-type", CONTENT_TYPE);
        Ok(response)
    }

    fn exposition(&self, tx: &Tx) -> Result<String> {
        let mut out = Exposition::default();
        let monitor = &self.journal.monitor;
        let state = tx.state;
        out.begin(
            "decisions_total",
            "counter",
            "Checks and payments that this gate has decided.",
        );
        for (labels, count) in monitor.decisions.borrow().iter() {
            out.sample("", labels, &count.to_string());
        }
        let help = "Time from a decision's arrival to its commit.";
        out.histogram("decision_duration_seconds", help, &monitor.decision_times);
        out.histogram(
            "commit_duration_seconds",
            "Time of a write to the store.",
            &monitor.commit_times,
        );

        let pending = ApprovalFilter {
            status: Some(ApprovalStatus::Pending),
            ..Default::default()
        };
        out.gauge(
            "pending_approvals",
            "Requests that wait for a vote.",
            state.count_approvals(pending)?,
        );
        let age = match state.first_in(List::ApprovalsWithStatus(ApprovalStatus::Pending))? {
            Some(seq) => {
                tx.now
                    - state
                        .rows
                        .require::<ApprovalRow>(Place::at(seq))?
                        .requested_at
            }
            None => 0,
        };
        let help = "How long the oldest request has waited.";
        out.gauge(
            "oldest_pending_approval_age_seconds",
            help,
            age.max(0) as u64 / 1000,
        );
        let unknown = state.all_in(List::PaymentsWithOutcome(PaymentOutcome::OutcomeUnknown))?;
        out.gauge(
            "unknown_payments",
            "Payments whose outcome is unknown.",
            unknown.len() as u64,
        );

        out.begin(
            "undelivered_notifications",
            "gauge",
            "Notifications that a receiver has yet to take.",
        );
        for subscription in &self.config().subscriptions {
            let labels = format!(
                "target=\"{}\",type=\"{}\"",
                subscription.target,
                name_of(&subscription.kind)
            );
            out.sample("", &labels, &subscription.undelivered(tx)?.to_string());
        }
        out.gauge(
            "frozen",
            "1 while the gate is frozen.",
            state.freeze()?.is_some().into(),
        );
        out.gauge(
            "chain_length",
            "Events since the last rollover.",
            tx.chain().tip.seq - tx.chain().origin.after_seq,
        );
        Ok(out.text)
    }
}
