//! Everything before the tool runs: the input's limits, the check, and waiting for approval.

use std::rc::Rc;

use super::record::{Outcome, Record};
use super::{Governor, Outbox, Proxy};
use crate::error::{Denial, Error, ErrorCode, Result, excerpt, strange_answer};
use crate::host::{Abort, Backoff, Deadline, LocalFuture, Timer, either};
use crate::json::{Document, Hazard, Json, ObjectWriter, Path};
use crate::limits::{BUNDLE_DEPTH, PAYLOAD_DEPTH, REQUEST_BYTES};

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub session_id: &'a str,
    pub agent_name: &'a str,
    pub skill_ref: &'a str,
    /// The text of the very copy that the tool will get.
    pub input: Option<&'a str>,
}

pub struct ApprovalWait<'a> {
    pub wait_ms: u32,
    pub abort: Option<Rc<dyn Abort>>,
    /// Told of each approval that the call starts to wait for.
    pub on_request: &'a dyn Fn(&Denial) -> LocalFuture<'static, Result<()>>,
}

/// The right to run a tool once, and the duty to say how it went.
pub struct Ticket {
    proxy: Rc<dyn Proxy>,
    outbox: Rc<Outbox>,
    session_id: String,
    check_id: String,
}

impl Ticket {
    pub async fn settle(self, outcome: Outcome) {
        self.outbox.submit(Record::new(self.proxy, self.session_id, self.check_id, outcome)).await;
    }
}

/// A path can be as long as the input.
fn brief(path: &Path) -> String {
    excerpt(&path.to_string(), 300).into()
}

pub fn refuse_input(path: Path, found: &str) -> Error {
    let place = brief(&path);
    let message = format!(
        "the input holds {found} at {place}, so the check could not see what the tool would get; \
         use plain JSON values, Date and URL, and pass anything else as a second argument"
    );
    Error::new(ErrorCode::InvalidInput, message).at(path)
}

pub fn input_too_large(path: Path) -> Error {
    let place = brief(&path);
    let message = format!(
        "the input passes 1 MiB or {PAYLOAD_DEPTH} levels at {place}; pass bulk data as a second argument"
    );
    Error::new(ErrorCode::InputTooLarge, message).at(path)
}

fn check_body(subject: Subject) -> Result<Json> {
    let mut body = ObjectWriter::default();
    body.put("agentName", subject.agent_name).put("skillRef", subject.skill_ref);
    let Some(input) = subject.input else { return Ok(body.finish()) };
    let document = Document::parse(input, PAYLOAD_DEPTH).map_err(|_| input_too_large(Path::root()))?;
    let input = document.root();
    if !input.is_object() {
        let message = format!("the input must be an object, not {}", input.kind().name());
        return Err(Error::new(ErrorCode::InvalidInput, message).at(Path::root()));
    }
    if let Some((hazard, path)) = input.first_hazard(Hazard::ALL) {
        let place = brief(&path);
        let message = format!("the input holds {hazard} at {place}, which the audit trail cannot store");
        return Err(Error::new(ErrorCode::InvalidInput, message).at(path));
    }
    let body = body.put("input", &input).finish();
    if body.as_str().len() <= REQUEST_BYTES {
        return Ok(body);
    }
    let largest = input.members().max_by_key(|(_, value)| value.raw().len());
    Err(input_too_large(largest.map_or_else(Path::root, |(key, _)| Path::of(&[&key.text()]))))
}

/// The check's id, or the denial. Anything else is an error, and so runs nothing.
fn read_verdict(answer: &str) -> Result<Result<String, Denial>> {
    let read = || {
        let document = Document::parse(answer, BUNDLE_DEPTH).ok()?;
        let text = |name| document.root().get(name).as_str().map(String::from);
        Some(if document.root().get("allowed").as_bool()? {
            Ok(text("checkId").filter(|id| !id.is_empty())?)
        } else {
            Err(Denial { code: text("code")?, reason: text("reason")?, approval_id: text("approvalId") })
        })
    };
    read().ok_or_else(|| {
        strange_answer("an allow with a checkId, or a denial with a code and a reason", answer)
    })
}

impl Governor {
    pub async fn admit(&self, subject: Subject<'_>, approval: Option<ApprovalWait<'_>>) -> Result<Ticket> {
        let host = &*self.outbox.host;
        // A call that waits for nobody still sees `on_request` to its end, or its failure would be lost.
        let waits = approval.as_ref().is_some_and(|wait| wait.wait_ms > 0);
        let waiting = approval
            .map(|wait| (Deadline::new(host, waits.then_some(wait.wait_ms), wait.abort), wait.on_request));
        let mut announced = None;
        loop {
            self.outbox.make_room()?;
            if let Some((deadline, _)) = &waiting {
                deadline.check_abort()?;
            }
            let denial =
                match read_verdict(&self.proxy.check(subject.session_id, check_body(subject)?).await?)? {
                    Ok(check_id) => {
                        let (proxy, outbox) = (self.proxy.clone(), self.outbox.clone());
                        return Ok(Ticket { proxy, outbox, session_id: subject.session_id.into(), check_id });
                    }
                    Err(denial) => denial,
                };
            // Another call may use the approval first; this one then waits for its own.
            let is_new = denial.code == "approval_required" && denial.approval_id != announced;
            let (Some((deadline, on_request)), Some(id), true) = (&waiting, &denial.approval_id, is_new)
            else {
                return Err(Error::Denied(Box::new(denial)));
            };
            announced = Some(id.clone());
            let decided = async {
                on_request(&denial).await?;
                Ok(deadline.remaining_ms(host) > Some(0) && self.until_settled(id).await?)
            };
            match deadline.limit(host, Box::pin(decided)).await {
                Ok(Ok(true)) => {}
                Ok(Err(error)) => return Err(error),
                Ok(Ok(false)) | Err(_) => {
                    return deadline.check_abort().and(Err(Error::Denied(Box::new(denial))));
                }
            }
        }
    }

    /// Gives false if the client cannot tell. Polling `check` instead would write an event each time.
    async fn until_settled(&self, approval_id: &str) -> Result<bool> {
        let mut backoff = Backoff::new(100, 2_000);
        loop {
            self.outbox.check_open()?;
            let changed = self.proxy.approval_changed();
            let Some(reading) = self.proxy.approval(approval_id) else { return Ok(false) };
            match reading.await {
                Ok(answer) => {
                    let document = Document::parse(answer.as_str(), BUNDLE_DEPTH).ok();
                    let status =
                        document.as_ref().and_then(|document| document.root().at("approval.status").as_str());
                    if status.ok_or_else(|| strange_answer("an approval with a status", &answer))?
                        != "pending"
                    {
                        return Ok(true);
                    }
                }
                // A wait of hours should outlast a restart of the gate.
                Err(error)
                    if matches!(error.status(), None | Some(429 | 500..))
                        && error.code() != Some(ErrorCode::GateClosed) => {}
                Err(error) => return Err(error),
            }
            // The timer also covers a vote that another gate writes to a shared store.
            either(changed, Some(self.outbox.host.sleep(backoff.pause_ms(), Timer::Needed))).await;
        }
    }
}
