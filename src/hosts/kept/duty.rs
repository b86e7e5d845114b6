//! What a process may still owe its gate when it ends, and how much of that goes into a file.

use std::rc::Rc;

use crate::error::Result;
use crate::govern::{News, Notice, Proxy, Record, Recorded, Stored, Unstorable, send};
use crate::json::{Document, Json, Value, to_json};
use crate::limits::BUNDLE_DEPTH;
use crate::makerchecker::{ApiCall, Client, Route};
use crate::object;
use crate::policy::{Keep, KeptIn};

pub enum Duty {
    Record(Rc<Record>),
    Release { session_id: String, claim: String },
    CloseSession(String),
}

/// Returns the record with a stand-in for each value of which `keep` allows only a hash. It still
/// says whether the call succeeded. As at the gate, answers follow the setting for the input, and
/// an error is hidden if either the input or the output is.
fn without(record: &Record, keep: Keep, why: &str) -> Record {
    let reason = format!("the record had to wait in a file, and {why}");
    let unstorable = Unstorable::because(reason);
    let stand_in = unstorable.stand_in();
    let recorded = match &record.recorded {
        Recorded::Nothing => Recorded::Nothing,
        Recorded::Output(_) if keep.output == KeptIn::Hash => Recorded::Output(stand_in.clone()),
        Recorded::Output(output) => Recorded::Output(output.clone()),
        Recorded::Error(_) if keep.has_hash() => {
            Recorded::Error(unstorable.stand_in_for_error("the tool failed"))
        }
        Recorded::Error(error) => Recorded::Error(error.clone()),
    };
    let answers = match &record.answers {
        Some(_) if keep.input == KeptIn::Hash => Some(to_json([stand_in].as_slice())),
        answers => answers.clone(),
    };
    record.with(recorded, answers)
}

fn read_record(session_id: String, body: Value) -> Option<Record> {
    let text_of = |name| {
        let value = body.get(name);
        (!value.is_missing()).then(|| Json::from_valid(value.raw().into()))
    };
    let recorded = match (text_of("output"), text_of("error")) {
        (_, Some(error)) => Recorded::Error(error),
        (Some(output), None) => Recorded::Output(output),
        (None, None) => Recorded::Nothing,
    };
    let check_id = body.get("checkId").as_str()?.into();
    Some(Record {
        session_id,
        check_id,
        recorded,
        answers: text_of("answers"),
        input_differs: body.get("inputDiffers").as_bool() == Some(true),
    })
}

impl Duty {
    /// Returns a text that identifies the duty: equal duties share it, and no others do.
    pub fn subject(&self) -> String {
        match self {
            Self::Record(record) => record.check_id.clone(),
            Self::Release { .. } | Self::CloseSession(_) => self.text(Keep::default()),
        }
    }

    pub fn text(&self, keep: Keep) -> String {
        self.text_without(keep, "the policy keeps only a hash of this")
    }

    /// Returns the duty with stand-ins for all its values, so that it fits in one block of a disk.
    pub fn shortest_text(&self) -> String {
        self.text_without(Keep::HASHES, "there was no room for this")
    }

    fn text_without(&self, keep: Keep, why: &str) -> String {
        let text = match self {
            Self::Record(record) => {
                object! { "sessionId": record.session_id, "record": without(record, keep, why).body() }
            }
            Self::Release { session_id, claim } => {
                object! { "sessionId": session_id, "release": claim }
            }
            Self::CloseSession(session_id) => object! { "closeSession": session_id },
        };
        text.into_string()
    }

    /// Reads a duty from its file's text. Returns `None` if the text was cut short.
    pub fn read(text: &str) -> Option<Self> {
        let document = Document::parse(text, BUNDLE_DEPTH).ok()?;
        let root = document.root();
        if let Some(session_id) = root.get("closeSession").as_str() {
            return Some(Self::CloseSession(session_id.into()));
        }
        let session_id = root.get("sessionId").as_str()?.into();
        Some(match root.get("release").as_str() {
            Some(claim) => Self::Release {
                session_id,
                claim: claim.into(),
            },
            None => Self::Record(Rc::new(read_record(session_id, root.get("record"))?)),
        })
    }

    /// Makes one attempt at a duty that an earlier process may have done already.
    pub async fn perform(&self, client: &Client, proxy: &dyn Proxy) -> Result<()> {
        match self {
            Self::Record(record) => {
                // The look-up fails for an unknown session, so a different gate at the same address
                // is never sent the result.
                let is_stored = match proxy.look_for(record).await? {
                    Stored::This(is_stored) => is_stored,
                    Stored::InSession(checks) => checks.contains(&record.check_id),
                };
                if is_stored {
                    Ok(())
                } else {
                    send(proxy, record).await
                }
            }
            Self::Release { session_id, claim } => {
                proxy
                    .notify(&Notice {
                        session_id: session_id.clone(),
                        claim: claim.clone(),
                        news: News::Release,
                    })
                    .await
            }
            Self::CloseSession(session_id) => {
                let call = ApiCall::new(Route::CloseSession, session_id);
                match client
                    .call(ApiCall {
                        single_attempt: true,
                        ..call
                    })
                    .await
                {
                    // The session is closed already.
                    Err(error) if error.status() == Some(409) => Ok(()),
                    answer => answer.map(drop),
                }
            }
        }
    }
}
