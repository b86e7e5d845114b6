//! What goes into a folder, how long it stays, and its delivery.

use std::rc::Rc;

use super::Folder;
use super::duty::Duty;
use super::file::{Content, Lease, Name, REFUSED_MS, id_of};
use crate::error::{Error, ErrorCode, Result, excerpt};
use crate::govern::{Proxy, Record, is_transient, send};
use crate::host::{Deadline, Host, Millis};
use crate::limits::{OUTBOX_BYTES, OUTBOX_RECORDS};
use crate::makerchecker::Client;
use crate::policy::Keep;

const KEEP_DAYS: Millis = 30;
/// The most notes that a folder holds. No second hook follows a call that the host refuses, so its
/// note is never taken, and the oldest notes are dropped to make room.
const MOST_NOTES: usize = 1_000;
/// This many failures end a delivery, since they mean that the gate is away.
const FAILURES_PER_DELIVERY: u32 = 3;

pub struct Shelf {
    pub(super) host: Rc<dyn Host>,
    pub(super) folder: Rc<dyn Folder>,
}

/// How many more files and bytes the folder may take. It has the same limits as an outbox.
pub(super) struct FreeSpace {
    files: usize,
    bytes: usize,
}

impl FreeSpace {
    /// Writes the duty whole if there is room, and otherwise its outcome alone. A failure leaves no file.
    pub(super) fn write(&mut self, file: Lease, duty: &Duty, keep: Keep) -> Result<Lease> {
        let text = duty.text(keep);
        let written = if self.files == 0 {
            Err(Error::new(
                ErrorCode::OutboxFull,
                "too many records are waiting in files",
            ))
        } else if text.len() <= self.bytes && file.write(&text).is_ok() {
            self.bytes -= text.len();
            Ok(())
        } else {
            file.write(&duty.shortest_text())
        };
        if let Err(error) = written {
            file.remove();
            return Err(error);
        }
        self.files -= 1;
        Ok(file)
    }
}

/// The troubles of one delivery. A person must be told of them, since the audit trail may lack
/// these records for good.
#[derive(Default)]
pub struct Undelivered {
    too_old: usize,
    cut_short: usize,
    refused: usize,
    first_refusal: Option<Error>,
}

impl Undelivered {
    /// Returns one sentence for each kind of trouble that occurred.
    pub fn sentences(&self) -> Vec<String> {
        let refusal = self.first_refusal.as_ref().map(Error::to_string);
        let refusal = excerpt(refusal.as_deref().unwrap_or_default(), 300);
        let fates = [
            (
                self.too_old,
                format!("could not be delivered in {KEEP_DAYS} days, and were dropped"),
            ),
            (
                self.cut_short,
                "were cut short while they were written, and were dropped".into(),
            ),
            (
                self.refused,
                format!("were refused, and will be tried again in an hour: {refusal}"),
            ),
        ];
        fates
            .into_iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, fate)| format!("{count} kept record(s) {fate}"))
            .collect()
    }
}

/// Why a record's first attempt failed.
#[derive(Debug)]
pub enum Unsent {
    /// The gate is likely to take it later.
    Delayed(Error),
    Refused(Error),
}

fn is_refusal(error: &Error) -> bool {
    error.status().is_some() && !is_transient(error)
}

/// A record that this process is about to send for the first time. Dropping it leaves it to a later process.
pub struct Held {
    host: Rc<dyn Host>,
    record: Rc<Record>,
    file: Option<Lease>,
}

impl Held {
    /// Returns false if no file could be written, so that this process is the record's only chance.
    pub fn is_kept(&self) -> bool {
        self.file.is_some()
    }

    /// Makes one attempt, with the whole record even if its file has only the outcome.
    pub async fn send(mut self, proxy: &dyn Proxy) -> Result<(), Unsent> {
        if self
            .file
            .as_mut()
            .is_some_and(|file| !file.renew(self.host.now()))
        {
            return Ok(());
        }
        match send(proxy, &self.record).await {
            Ok(()) => {
                if let Some(file) = self.file {
                    file.remove();
                }
                Ok(())
            }
            Err(error) if is_refusal(&error) => {
                if let Some(file) = self.file {
                    file.postpone(self.host.now() + REFUSED_MS);
                }
                Err(Unsent::Refused(error))
            }
            Err(error) => Err(Unsent::Delayed(error)),
        }
    }
}

impl Shelf {
    pub fn new(host: Rc<dyn Host>, folder: Rc<dyn Folder>) -> Self {
        Self { host, folder }
    }

    /// Returns the names of the files with this content, oldest first.
    fn list(&self, content: Content) -> Vec<Name> {
        let texts = self.folder.names().unwrap_or_default();
        let mut names: Vec<Name> = texts
            .iter()
            .filter_map(|text| Name::parse(text))
            .filter(|name| name.content == content)
            .collect();
        names.sort();
        names
    }

    /// Removes the files that are older than `KEEP_DAYS`, and returns how many this process
    /// removed.
    fn drop_too_old(&self, content: Content) -> usize {
        let too_old = self.host.now() - KEEP_DAYS * 86_400_000;
        self.list(content)
            .iter()
            .filter(|name| name.made_at < too_old)
            .filter(|name| self.folder.remove(&name.to_string()).is_ok())
            .count()
    }

    pub(super) fn free_space(&self) -> FreeSpace {
        let names = self.list(Content::Duty);
        let sizes = names
            .iter()
            .filter_map(|name| self.folder.size(&name.to_string()).ok());
        FreeSpace {
            files: OUTBOX_RECORDS.saturating_sub(names.len()),
            bytes: sizes.fold(OUTBOX_BYTES, usize::saturating_sub),
        }
    }

    /// Writes a call's note, replacing any earlier note of the same call.
    pub(in crate::hosts) fn put_note(&self, call_ref: &str, text: &str) {
        let name = Name {
            made_at: self.host.now(),
            id: id_of(call_ref),
            content: Content::Note,
            held_until: 0,
        };
        self.drop_too_old(Content::Note);
        for (newer, old) in self.list(Content::Note).iter().rev().enumerate() {
            if old.id == name.id || newer + 1 >= MOST_NOTES {
                _ = self.folder.remove(&old.to_string());
            }
        }
        if self.folder.write(&name.to_string(), text).is_err() {
            _ = self.folder.remove(&name.to_string());
        }
    }

    /// Returns the note's text and a lease on its file, or `None` if there is no note to take. The
    /// record reuses that file, because a full disk has no room for a new one.
    pub(in crate::hosts) fn take_note(&self, call_ref: &str) -> Option<(String, Lease)> {
        let id = id_of(call_ref);
        let name = self
            .list(Content::Note)
            .into_iter()
            .find(|name| name.id == id)?;
        let text = self.folder.read(&name.to_string()).ok()?;
        Some((
            text,
            Lease::take(self.folder.clone(), &name, self.host.now())?,
        ))
    }

    pub(in crate::hosts) fn hold(&self, file: Lease, record: Record, keep: Keep) -> Held {
        let record = Rc::new(record);
        let file = self
            .free_space()
            .write(file, &Duty::Record(record.clone()), keep)
            .ok();
        Held {
            host: self.host.clone(),
            record,
            file,
        }
    }

    /// Delivers what other processes have left, oldest first, for `within_ms` at most.
    pub async fn deliver(&self, client: &Client, proxy: &dyn Proxy, within_ms: u32) -> Undelivered {
        let mut undelivered = Undelivered {
            too_old: self.drop_too_old(Content::Duty),
            ..Undelivered::default()
        };
        let deadline = Deadline::new(&*self.host, Some(within_ms), None);
        let mut failures = 0;
        for name in self.list(Content::Duty) {
            // A gate in this process answers at once, so the deadline's timer never gets a turn.
            if failures == FAILURES_PER_DELIVERY || deadline.remaining_ms(&*self.host) == Some(0) {
                break;
            }
            let now = self.host.now();
            if !name.is_free(now) {
                continue;
            }
            let Some(file) = Lease::take(self.folder.clone(), &name, now) else {
                continue;
            };
            let Ok(text) = file.read() else { continue };
            let Some(duty) = Duty::read(&text) else {
                undelivered.cut_short += 1;
                file.remove();
                continue;
            };
            // After a failure no session is closed, since the record that failed may need it open.
            if failures > 0 && matches!(duty, Duty::CloseSession(_)) {
                continue;
            }
            match deadline
                .limit(&*self.host, Box::pin(duty.perform(client, proxy)))
                .await
            {
                Ok(Ok(())) => file.remove(),
                Ok(Err(error)) if is_refusal(&error) => {
                    undelivered.refused += 1;
                    undelivered.first_refusal.get_or_insert(error);
                    file.postpone(now + REFUSED_MS);
                }
                Ok(Err(_)) | Err(_) => failures += 1,
            }
        }
        undelivered
    }
}
