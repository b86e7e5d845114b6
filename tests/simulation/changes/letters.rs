//! The ways to get a call approved: wait for it, call again, or leave it to those who resume.

use std::cell::RefCell;
use std::rc::Rc;

use governed_tools::error::{Denial, ErrorKind};
use governed_tools::govern::{ApprovalWait, Outcome, ProposedCall};
use governed_tools::host::LocalFuture;
use serde_json::{Value, json};

use crate::agents::Runner;

const TRIES: u64 = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    Wait,
    Resume,
    /// The model calls again, and the application also resumes each request.
    RepeatAndResume,
    WaitAndResume,
}

/// One call of `mail@1`, whose arguments no other has.
pub struct Letter {
    pub input: Value,
    pub way: Way,
    /// The id of the check behind each run.
    pub runs: Vec<String>,
    /// The last request that it waited for, and the check behind the run that followed, if one did.
    pub wait: Option<(String, Option<String>)>,
}

/// Gives the check's id if the tool ran, and else the denial, if there was one.
async fn attempt(
    runner: &Runner,
    input: &str,
    approval_id: Option<&str>,
    wait: Option<ApprovalWait<'_>>,
) -> Result<String, Option<Denial>> {
    let proposed = ProposedCall {
        approval_id,
        ..runner.proposed("mail@1", input)
    };
    let ticket = runner
        .admit(proposed, wait)
        .await
        .map_err(|error| match &*error.0 {
            ErrorKind::Denied(denial) => Some(denial.clone()),
            _ => None,
        })?;
    let check_id = ticket.check_id.clone();
    ticket
        .settle(Outcome::Output(Some(json!(check_id).to_string())), None)
        .await;
    Ok(check_id)
}

async fn resume(runner: Rc<Runner>, input: String, approval_id: String) -> Option<String> {
    for _ in 0..TRIES {
        runner.world.pause(20_000).await;
        if let Ok(check_id) = attempt(&runner, &input, Some(&approval_id), None).await {
            return Some(check_id);
        }
    }
    None
}

async fn wait(runner: &Rc<Runner>, letter: &mut Letter) {
    let input = letter.input.to_string();
    let waited_for = RefCell::new(None);
    let resumers = RefCell::new(Vec::new());
    let note = |id: &str, _: &str| -> LocalFuture<'static, _> {
        waited_for.replace(Some(id.to_owned()));
        if letter.way == Way::WaitAndResume {
            resumers.borrow_mut().push(runner.world.start(resume(
                runner.clone(),
                input.clone(),
                id.into(),
            )));
        }
        Box::pin(async { Ok(()) })
    };
    let wait = ApprovalWait {
        wait_ms: 120_000,
        on_request: Some(&note),
    };
    let run = attempt(runner, &input, None, Some(wait)).await.ok();
    letter.wait = waited_for.take().map(|id| (id, run.clone()));
    letter.runs.extend(run);
    for resumer in resumers.take() {
        letter.runs.extend(resumer.await);
    }
}

async fn ask_and_resume(runner: &Rc<Runner>, letter: &mut Letter) {
    let input = letter.input.to_string();
    let mut resumers = Vec::new();
    let mut asked = None;
    for _ in 0..if letter.way == Way::Resume { 1 } else { TRIES } {
        match attempt(runner, &input, None, None).await {
            Ok(check_id) => {
                letter.runs.push(check_id);
                break;
            }
            Err(Some(Denial {
                approval_id: Some(id),
                ..
            })) if asked.as_ref() != Some(&id) => {
                let start = |_| {
                    runner
                        .world
                        .start(resume(runner.clone(), input.clone(), id.clone()))
                };
                resumers.extend((0..2).map(start));
                asked = Some(id);
            }
            Err(_) => {}
        }
        runner.world.pause(15_000).await;
    }
    for resumer in resumers {
        letter.runs.extend(resumer.await);
    }
}

pub async fn send(runner: Rc<Runner>, number: u64) -> Letter {
    runner.world.pause(30_000).await;
    let way = runner.world.pick(&[
        Way::Wait,
        Way::Resume,
        Way::RepeatAndResume,
        Way::WaitAndResume,
    ]);
    let mut letter = Letter {
        input: json!({ "letter": number }),
        way,
        runs: Vec::new(),
        wait: None,
    };
    match way {
        Way::Wait | Way::WaitAndResume => wait(&runner, &mut letter).await,
        Way::Resume | Way::RepeatAndResume => ask_and_resume(&runner, &mut letter).await,
    }
    letter
}
