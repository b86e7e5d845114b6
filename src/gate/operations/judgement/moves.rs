//! A patch that moves its file writes to two paths, and a limit or a rule on `path` reads only one. So an
//! operation of OpenAI's `apply_patch` tool is judged a second time, as if it were made at its `moveTo`.

use std::cell::OnceCell;

use super::{Judgement, RuleInput};
use crate::gate::operations::OperationResult;
use crate::gate::operations::limits::Check;
use crate::json::{CanonicalJson, ObjectWriter};
use crate::policy::rules::{Finding, RuleOutcome};

/// The destination's key as the Agents SDK spells it, and as the model's own operation does.
const DESTINATION_KEYS: [&str; 2] = ["moveTo", "move_to"];

impl Check<'_> {
    /// Adds any denial or approval that the file's destination calls for. It is still one call, so
    /// no total is charged twice.
    pub(super) fn judge_destination(
        &self,
        input: &RuleInput,
        judgement: &mut Judgement,
    ) -> OperationResult<()> {
        for moved in DESTINATION_KEYS
            .into_iter()
            .filter_map(|key| self.input_at_destination(key))
        {
            if judgement.denial.is_none() {
                self.judge_moved(&moved, input, judgement)?;
            }
        }
        Ok(())
    }

    /// Returns the input with the destination in place of `path`, or `None` if the call moves no
    /// file.
    fn input_at_destination(&self, destination_key: &str) -> Option<CanonicalJson> {
        // Canonical text has one spelling of this, so the search spares other inputs the parsing.
        self.input_text
            .filter(|text| text.as_str().contains(r#""type":"update_file""#))?;
        let input = self.input();
        let mut moved = ObjectWriter::default();
        let destination = input.get(destination_key);
        if destination.is_nullish() || !input.get("type").is("update_file") {
            return None;
        }
        for (key, value) in input.members() {
            moved.put(
                &key.text(),
                if key.is("path") { &destination } else { &value },
            );
        }
        CanonicalJson::encode(&moved.finish())
    }

    fn judge_moved(
        &self,
        moved: &CanonicalJson,
        input: &RuleInput,
        judgement: &mut Judgement,
    ) -> OperationResult<()> {
        let Self {
            state,
            session,
            agent,
            skill_ref,
            links,
            now,
            ..
        } = *self;
        let input_text = Some(moved);
        let parsed_input = OnceCell::new();
        let check = Check {
            state,
            session,
            agent,
            skill_ref,
            input_text,
            links,
            parsed_input,
            now,
        };
        let there = check.judge_as_given(&RuleInput {
            args: &|| Some(check.input()),
            context: input.context,
            parties: input.parties,
            totals_key: input.totals_key,
            is_session_known: input.is_session_known,
        })?;
        // The same rules cover both paths, in the same order.
        for (ours, theirs) in judgement
            .verdict
            .findings
            .iter_mut()
            .zip(there.verdict.findings)
        {
            if ours.outcome == RuleOutcome::NoMatch
                || (theirs.takes_effect() && !ours.takes_effect())
            {
                *ours = Finding {
                    is_total_forgotten: theirs.is_total_forgotten,
                    rule: ours.rule,
                    outcome: theirs.outcome,
                    unreadable: theirs.unreadable,
                    is_by_link: theirs.is_by_link,
                    charge: theirs.charge,
                };
            }
        }
        for (charge, label) in there.charges.into_iter().zip(there.per_labels) {
            if judgement
                .charges
                .iter()
                .all(|known| known.total != charge.total)
            {
                judgement.charges.push(charge);
                judgement.per_labels.push(label);
            }
        }
        for quorum in there.quorums {
            if judgement
                .quorums
                .iter()
                .all(|known| known.rule_id != quorum.rule_id)
            {
                judgement.quorums.push(quorum);
            }
        }
        judgement.denial = there.denial;
        Ok(())
    }
}
