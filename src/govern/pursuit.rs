//! The loop by which a client gets a grant for a tool call or a payment: it asks, repeats an
//! attempt whose answer was lost, waits for a person, and asks again. Every attempt carries the
//! same random claim, so the call is never charged twice.

use std::rc::Rc;

use crate::error::{Error, Result};
use crate::host::{Abort, Backoff, Deadline, Host};

/// How often in a row an attempt is repeated when its answer is lost.
const REPEATS: u32 = 2;

/// The result of one attempt. An attempt that ends the call returns an error instead.
pub enum Answer<Grant, E> {
    Granted(Grant),
    /// A person has been asked. The caller gets `denial` if its wait ends first.
    Asked {
        approval_id: String,
        reason: String,
        denial: E,
    },
    /// No answer came, and it is safe to try again. A check that was sent never has this result,
    /// because its client's `Sender` has already repeated it, within the user's `retries` and
    /// `timeoutMs`.
    Lost(E),
}

/// The steps of the loop that differ between a tool call and each kind of payment.
pub(crate) trait Pursuer {
    type Grant;
    type Error: From<Error>;

    async fn attempt(&mut self) -> Result<Answer<Self::Grant, Self::Error>, Self::Error>;

    /// Tells the user of a request for approval.
    async fn announce(&self, _approval_id: &str, _reason: &str) -> Result<()> {
        Ok(())
    }

    /// Waits for the approval. Returns true when another attempt is worth making, and false if this
    /// caller cannot wait.
    async fn wait(&mut self, _approval_id: &str) -> Result<bool> {
        Ok(false)
    }
}

/// Makes attempts until one is granted or the call fails. `wait_ms` is how long the caller waits
/// for a person.
pub(crate) async fn pursue<C: Pursuer>(
    pursuer: &mut C,
    host: &dyn Host,
    wait_ms: u32,
    abort: Option<Rc<dyn Abort>>,
) -> Result<C::Grant, C::Error> {
    // A call that does not wait has no deadline, so its announcement runs to the end and a failure is seen.
    let deadline = Deadline::new(host, Some(wait_ms).filter(|&ms| ms > 0), abort);
    let mut losses = 0;
    let mut backoff = Backoff::new(100, 1_000);
    loop {
        deadline.check_abort()?;
        match pursuer.attempt().await? {
            Answer::Granted(grant) => return Ok(grant),
            Answer::Lost(error) if losses == REPEATS => {
                deadline.check_abort()?;
                return Err(error);
            }
            Answer::Lost(_) => {
                losses += 1;
                let until_aborted = Deadline {
                    at: None,
                    abort: deadline.abort.clone(),
                };
                until_aborted.sleep(host, backoff.pause_ms()).await?;
            }
            Answer::Asked {
                approval_id,
                reason,
                denial,
            } => {
                losses = 0;
                let waiting = async {
                    pursuer.announce(&approval_id, &reason).await?;
                    if deadline.remaining_ms(host) > Some(0) {
                        pursuer.wait(&approval_id).await
                    } else {
                        Ok(false)
                    }
                };
                // When the deadline or an abort ends the wait, the caller gets the denial or the
                // abort's reason, not a timeout.
                if !deadline
                    .limit(host, Box::pin(waiting))
                    .await
                    .unwrap_or(Ok(false))?
                {
                    deadline.check_abort()?;
                    return Err(denial);
                }
            }
        }
    }
}
