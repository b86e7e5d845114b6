//! The tests of a policy: calls in one session, each with the decision that it should get.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tsify::Tsify;

use super::sandbox::{CallDecision, Sandbox, SandboxCall};
use crate::calendar::LATEST;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::events::DenialCode;
use crate::gate::operations::sessions::Parties;
use crate::gate::users::BUILT_IN_NAME;
use crate::host::{Host, Millis};
use crate::json::{CanonicalJson, Invalid, Json, Nulls, Value, name_of};
use crate::limits::TEST_STEP_TIMES;
use crate::makerchecker::wire::ExplainedDecision;
use crate::policy::limits::{SKILL_REF_FORM, parse_skill_ref};
use crate::policy::paths::Links;
use crate::policy::rules::parse_length;

/// Monday 1 January 2024 at midnight UTC, when a day, a week and a month all begin.
const START: Millis = 1_704_067_200_000;

#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct PolicyTests {
    /// The address of this file's JSON Schema, for editors. It has no effect on the tests.
    #[serde(rename = "$schema")]
    _schema: Option<String>,
    /// The policy to test, or the name of its file. Default: the config's.
    #[serde(rename = "policy")]
    #[cfg_attr(
        test,
        schemars(default, schema_with = "crate::config::schemas::policy_or_file")
    )]
    _policy: Option<Json>,
    #[cfg_attr(test, schemars(length(min = 1)))]
    tests: Vec<PolicyTest>,
}

/// One test. It runs on a fresh gate, with one session and a fake clock.
#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct PolicyTest {
    name: String,
    /// The context that the session is opened with.
    #[tsify(optional, type = "Record<string, unknown>")]
    #[cfg_attr(
        test,
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    context: Option<CanonicalJson>,
    /// What rules read as `session.openedBy`. Default: `administrator`.
    #[tsify(optional)]
    opened_by: Option<String>,
    /// What rules read as `session.subject`. Default: the empty text.
    #[tsify(optional)]
    subject: Option<String>,
    /// What rules read as `session.onBehalfOf`. Default: the empty text.
    #[tsify(optional)]
    on_behalf_of: Option<String>,
    #[cfg_attr(test, schemars(length(min = 1)))]
    steps: Vec<PolicyTestStep>,
}

#[derive(Deserialize, Tsify)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
struct PolicyTestStep {
    /// How far the clock moves before this step, such as `30s`, `10m`, `1h` or `2d`.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(pattern("^[1-9][0-9]*[smhd]$")))]
    after: Option<String>,
    agent: String,
    /// The skill to call, as `name@version`.
    skill: String,
    #[tsify(optional, type = "Record<string, unknown>")]
    #[cfg_attr(
        test,
        schemars(with = "Option<serde_json::Map<String, serde_json::Value>>")
    )]
    args: Option<CanonicalJson>,
    /// The symbolic links to assume: each one's absolute path with its target, or with null if it
    /// is unreadable.
    #[serde(default)]
    #[tsify(optional, type = "Record<string, string | null>")]
    #[cfg_attr(
        test,
        schemars(with = "std::collections::BTreeMap<String, Option<String>>")
    )]
    links: Links,
    expect: ExplainedDecision,
    /// A rule that must be among those that deny or ask, or with `allow` among those that observe
    /// the call.
    #[tsify(optional)]
    rule: Option<String>,
    /// The denial's code, such as `rule_unreadable`. Required if the agent or the skill does not
    /// exist.
    #[tsify(optional)]
    code: Option<String>,
    /// How often to make the call. Default: once.
    #[tsify(optional)]
    #[cfg_attr(test, schemars(range(min = 1, max = TEST_STEP_TIMES)))]
    times: Option<u32>,
    /// With `expect: ask`, this lets the call through, so that later steps see it.
    #[tsify(optional)]
    approve: Option<bool>,
}

#[derive(Serialize, Tsify)]
#[serde(rename_all = "camelCase")]
pub struct PolicyTestReport {
    ok: bool,
    results: Vec<PolicyTestResult>,
    /// The rules that denied, held or observed no call of any test.
    untested_rules: Vec<String>,
}

#[derive(Serialize, Tsify)]
struct PolicyTestResult {
    name: String,
    ok: bool,
    /// The test's first failure, at which it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<PolicyTestFailure>,
}

#[derive(Serialize, Tsify)]
struct PolicyTestFailure {
    /// The failing step's index in `steps`.
    step: usize,
    /// Which of the step's `times` failed, counted from 1.
    attempt: u32,
    expected: CallDecision,
    got: CallDecision,
}

fn is_object(value: Option<&CanonicalJson>, key: &str) -> Result<(), Invalid> {
    Invalid::unless(
        value.is_none_or(CanonicalJson::is_object),
        key,
        "must be an object",
    )
}

/// A misspelt agent or skill is denied too, which must not pass for the denial that a step is
/// about.
fn is_for_unknown_name(got: &CallDecision) -> bool {
    [DenialCode::AgentNotFound, DenialCode::SkillNotFound]
        .iter()
        .any(|code| got.code == Some(name_of(code)))
}

impl PolicyTestStep {
    fn pause(&self) -> Option<Millis> {
        self.after.as_deref().map_or(Some(0), parse_length)
    }

    fn validate(&self) -> Result<(), Invalid> {
        Invalid::unless(
            self.pause().is_some(),
            "after",
            "must be a length such as 30s, 10m, 1h or 2d",
        )?;
        Invalid::unless(
            parse_skill_ref(&self.skill).is_some(),
            "skill",
            SKILL_REF_FORM,
        )?;
        is_object(self.args.as_ref(), "args")?;
        let is_in_range = self
            .times
            .is_none_or(|times| (1..=TEST_STEP_TIMES).contains(&times));
        Invalid::unless(
            is_in_range,
            "times",
            &format!("must be from 1 to {TEST_STEP_TIMES}"),
        )?;
        let can_approve = self.approve != Some(true) || self.expect == ExplainedDecision::Ask;
        Invalid::unless(can_approve, "approve", "goes only with \"expect: ask\"")
    }

    fn is_met_by(&self, got: &CallDecision) -> bool {
        got.decision == self.expect
            && self
                .rule
                .as_ref()
                .is_none_or(|rule| got.rules.contains(rule))
            && if self.code.is_some() {
                self.code == got.code
            } else {
                !is_for_unknown_name(got)
            }
    }

    fn expected(&self) -> CallDecision {
        let rules = self.rule.iter().cloned().collect();
        CallDecision {
            decision: self.expect,
            rules,
            code: self.code.clone(),
            reason: None,
        }
    }
}

impl PolicyTest {
    fn validate(&self) -> Result<(), Invalid> {
        is_object(self.context.as_ref(), "context")?;
        Invalid::unless(
            !self.steps.is_empty(),
            "steps",
            "must list at least one call",
        )?;
        for (index, step) in self.steps.iter().enumerate() {
            step.validate()
                .map_err(|invalid| invalid.under(index).under("steps"))?;
        }
        Ok(())
    }

    /// Runs the test, and returns its first failure. Each rule that takes effect is added to
    /// `tested`.
    fn run(
        &self,
        sandbox: &mut Sandbox,
        tested: &mut BTreeSet<String>,
    ) -> Result<Option<PolicyTestFailure>> {
        let context = self
            .context
            .clone()
            .unwrap_or_else(CanonicalJson::empty_object);
        let session = sandbox.open_session(
            self.opened_by.as_deref().unwrap_or(BUILT_IN_NAME),
            Some(context),
            Parties {
                subject: self.subject.clone(),
                on_behalf_of: self.on_behalf_of.clone(),
            }
            .or(Parties::nobody()),
        );
        let mut now = START;
        let no_args = CanonicalJson::empty_object();
        for (index, step) in self.steps.iter().enumerate() {
            now = (now + step.pause().unwrap_or(0)).min(LATEST);
            let input = Some(step.args.as_ref().unwrap_or(&no_args));
            let call = SandboxCall {
                session: &session,
                agent: &step.agent,
                skill: &step.skill,
                input,
                links: &step.links,
                now,
            };
            for attempt in 1..=step.times.unwrap_or(1) {
                let tried = sandbox.decide(&call)?;
                tested.extend(tried.decided.rules.iter().chain(&tried.observed).cloned());
                if !step.is_met_by(&tried.decided) {
                    let expected = step.expected();
                    let got = tried.decided;
                    return Ok(Some(PolicyTestFailure {
                        step: index,
                        attempt,
                        expected,
                        got,
                    }));
                }
                if step.expect == ExplainedDecision::Allow || step.approve == Some(true) {
                    sandbox.count_as_run(&call, tried)?;
                }
            }
        }
        Ok(None)
    }
}

fn read_tests(document: Value) -> Result<Vec<PolicyTest>, Invalid> {
    let PolicyTests { tests, .. } = document.decode(Nulls::Refused)?;
    Invalid::unless(!tests.is_empty(), "tests", "must list at least one test")?;
    for (index, test) in tests.iter().enumerate() {
        test.validate()
            .map_err(|invalid| invalid.under(index).under("tests"))?;
    }
    Ok(tests)
}

/// Runs a policy's tests. `document` is `{ policy, tests }`.
pub fn test_policy(host: &Rc<dyn Host>, document: Value) -> Result<PolicyTestReport> {
    let fresh_sandbox = || Sandbox::new(host.clone(), document.get("policy"));
    let mut untested_rules = fresh_sandbox()?.rule_ids();
    let tests = read_tests(document)
        .map_err(|invalid| Error::invalid(ErrorCode::InvalidArgument, "tests", &invalid))?;
    let mut results = Vec::new();
    let mut tested = BTreeSet::new();
    for test in tests {
        let failure = test.run(&mut fresh_sandbox()?, &mut tested)?;
        results.push(PolicyTestResult {
            name: test.name,
            ok: failure.is_none(),
            failure,
        });
    }
    untested_rules.retain(|id| !tested.contains(id));
    Ok(PolicyTestReport {
        ok: results.iter().all(|result| result.ok),
        results,
        untested_rules,
    })
}
