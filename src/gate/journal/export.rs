//! Exports a bundle of the whole chain or of one session, a slice of events at a time.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::reveal::{Reveal, Revealer};
use super::{ChainReader, Journal, StoredEvent};
use crate::audit::{Chain, ClosedChain, Contents, Tip};
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::store::Pace;

/// The slice is small because a session's events can each take megabytes.
const SESSION_EVENTS_IN_A_SLICE: usize = 8;
/// After so many slices with no row to reveal, a space is written. That keeps a connection from
/// timing out, and lets the export end if its reader has gone.
const SLICES_IN_SILENCE: usize = 256;

#[derive(Clone)]
enum EventSource {
    Chain(ChainReader),
    /// The seqs that are still to be read.
    Session(std::vec::IntoIter<u64>),
}

/// The first of two passes over the events, which writes `revealed`.
struct Revealing {
    revealer: Revealer,
    /// The events from their start, for the second pass.
    rewound: EventSource,
    has_rows: bool,
}

/// Holds the events as they were when the export began. Later ones are not in it.
pub struct Export {
    journal: Rc<Journal>,
    source: EventSource,
    end: Tip,
    manifest: Option<String>,
    revealing: Option<Revealing>,
    /// Whether its reader has been told that no more will come.
    pub is_finished: bool,
}

impl Export {
    pub fn of_chain(journal: &Rc<Journal>, chain: &Chain) -> Result<Self> {
        let manifest = chain
            .manifest(&*journal.key()?, &iso(journal.now()?))
            .into_string();
        Ok(Self::between(
            journal,
            chain.start(),
            chain.tip.clone(),
            Some(manifest),
        ))
    }

    pub fn of_closed_chain(journal: &Rc<Journal>, closed: &ClosedChain) -> Self {
        let manifest = Some(closed.manifest.clone());
        Self::between(journal, closed.start(), closed.end(), manifest)
    }

    fn between(journal: &Rc<Journal>, start: Tip, end: Tip, manifest: Option<String>) -> Self {
        let source = EventSource::Chain(ChainReader::new(journal, start, end.seq));
        Self {
            journal: journal.clone(),
            source,
            end,
            manifest,
            revealing: None,
            is_finished: false,
        }
    }

    /// Returns `None` if an event does not carry the session as its `run_id`, as none of format 1
    /// does. The manifest comes first and covers every event, so the events are read twice.
    pub async fn of_session(
        journal: &Rc<Journal>,
        instance_id: &str,
        session_id: &str,
        seqs: Vec<u64>,
        pace: Pace,
    ) -> Result<Option<Self>> {
        let count = seqs.len() as u64;
        let first_seq = seqs.first().copied().unwrap_or(0);
        let source = EventSource::Session(seqs.clone().into_iter());
        let mut export = Self {
            journal: journal.clone(),
            source,
            end: Tip::default(),
            manifest: None,
            revealing: None,
            is_finished: false,
        };
        let mut hashes = Sha256::new();
        while export.end.seq < seqs.last().copied().unwrap_or(0) {
            for event in export.next_slice(pace).await? {
                if !event.root().get("run_id").is(session_id) {
                    return Ok(None);
                }
                export.end = Tip {
                    seq: event.seq,
                    hash: event.text("hash"),
                };
                hashes.update(if event.seq == first_seq { "" } else { "\n" });
                hashes.update(&export.end.hash);
            }
        }
        let contents = Contents {
            run_id: Some(session_id),
            count,
            first_seq,
            last: &export.end,
            hashes,
        };
        export.manifest = Some(
            contents
                .manifest(instance_id, &*journal.key()?, &iso(journal.now()?))
                .into_string(),
        );
        Ok(Some(Self {
            source: EventSource::Session(seqs.into_iter()),
            ..export
        }))
    }

    /// Adds the member `revealed`. It goes before the events, so that a verifier knows which of
    /// them to compare, and need remember no hashes.
    pub fn revealing(self, reveal: Option<Reveal>) -> Self {
        let revealing = reveal.map(|reveal| Revealing {
            revealer: Revealer::new(reveal),
            rewound: self.source.clone(),
            has_rows: false,
        });
        Self { revealing, ..self }
    }

    /// Returns the next entries of `revealed`, and after the last the start of `events`.
    async fn next_rows(&mut self, mut pass: Revealing, pace: Pace) -> Result<String> {
        let mut text = String::new();
        for _ in 0..SLICES_IN_SILENCE {
            let events = self.next_slice(pace).await?;
            if events.is_empty() {
                self.source = pass.rewound;
                let subjects = pass.revealer.earlier_subjects();
                let member =
                    subjects.map(|list| [",\"revealedSubjects\":", list.as_str()].concat());
                return Ok(["\n]", &member.unwrap_or_default(), ",\"events\":[\n"].concat());
            }
            for event in events {
                if let Some(entry) = pass.revealer.entry(&self.journal, &event).await? {
                    text.extend([if pass.has_rows { ",\n" } else { "\n" }, entry.as_str()]);
                    pass.has_rows = true;
                }
            }
            if !text.is_empty() {
                break;
            }
        }
        self.revealing = Some(pass);
        Ok(if text.is_empty() { " ".into() } else { text })
    }

    /// Returns the next events, or an empty list after the last.
    async fn next_slice(&mut self, pace: Pace) -> Result<Vec<StoredEvent>> {
        match &mut self.source {
            EventSource::Chain(reader) if reader.is_done() => Ok(Vec::new()),
            EventSource::Chain(reader) => {
                if pace == Pace::Yielding {
                    reader.pause().await;
                }
                self.journal.next_held(reader, &self.end, pace).await
            }
            EventSource::Session(seqs) => {
                let slice: Vec<u64> = seqs.take(SESSION_EVENTS_IN_A_SLICE).collect();
                if pace == Pace::Yielding && seqs.len() > 0 {
                    self.journal.host.next_turn().await;
                }
                self.journal.events(&slice).await
            }
        }
    }

    /// Returns the next part of the bundle's text, with one event to a line, or `None` once the
    /// bundle is complete.
    pub async fn next_chunk(&mut self, pace: Pace) -> Result<Option<String>> {
        let first_list = match self.revealing {
            Some(_) => ",\"revealed\":[",
            None => ",\"events\":[\n",
        };
        let opening = |manifest: String| ["{\"manifest\":", &manifest, first_list].concat();
        let mut chunk = self.manifest.take().map(opening).unwrap_or_default();
        if let Some(pass) = self.revealing.take() {
            return Ok(Some(chunk + &self.next_rows(pass, pace).await?));
        }
        let events = self.next_slice(pace).await?;
        for event in events {
            chunk.push_str(event.root().raw());
            chunk.push_str(if event.seq == self.end.seq {
                "\n]}\n"
            } else {
                ",\n"
            });
        }
        self.is_finished = chunk.is_empty();
        Ok(Some(chunk).filter(|_| !self.is_finished))
    }
}
