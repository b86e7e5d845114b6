//! Exports a bundle of the whole chain or of one session, a slice of events at a time.

use std::rc::Rc;

use sha2::{Digest, Sha256};

use super::{ChainReader, Journal, StoredEvent};
use crate::audit::{Chain, ClosedChain, Contents, Tip};
use crate::calendar::iso;
use crate::error::Result;
use crate::gate::store::Pace;

/// The slice is small because a session's events can each take megabytes.
const SESSION_EVENTS_IN_A_SLICE: usize = 8;

enum EventSource {
    Chain(ChainReader),
    /// The seqs that are still to be read.
    Session(std::vec::IntoIter<u64>),
}

/// Holds the events as they were when the export began. Later ones are not in it.
pub struct Export {
    journal: Rc<Journal>,
    source: EventSource,
    end: Tip,
    manifest: Option<String>,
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

    pub fn of_closed_chain(journal: &Rc<Journal>, closed: &ClosedChain, last_seq: u64) -> Self {
        let end = Tip {
            seq: last_seq,
            hash: closed.head_hash.clone(),
        };
        Self::between(
            journal,
            Tip::start(&closed.instance_id, closed.after_seq),
            end,
            closed.manifest.clone(),
        )
    }

    fn between(journal: &Rc<Journal>, start: Tip, end: Tip, manifest: Option<String>) -> Self {
        let source = EventSource::Chain(ChainReader::new(journal, start, end.seq));
        Self {
            journal: journal.clone(),
            source,
            end,
            manifest,
            is_finished: false,
        }
    }

    /// Returns `None` if an event does not carry the session as its `run_id`, as none of format 1
    /// does. The manifest comes first and covers every event, so the events are read twice.
    pub async fn of_session(
        journal: &Rc<Journal>,
        chain: &Chain,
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
                .manifest(&chain.instance_id, &*journal.key()?, &iso(journal.now()?))
                .into_string(),
        );
        Ok(Some(Self {
            source: EventSource::Session(seqs.into_iter()),
            ..export
        }))
    }

    /// Returns the next events, or an empty list after the last.
    async fn next_slice(&mut self, pace: Pace) -> Result<Vec<StoredEvent>> {
        match &mut self.source {
            EventSource::Chain(reader) if reader.is_done() => Ok(Vec::new()),
            EventSource::Chain(reader) => {
                if pace == Pace::Yielding {
                    reader.pause().await;
                }
                let events = reader.next_slice().await?;
                reader.require_end(&self.end).map(|()| events)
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
        let events = self.next_slice(pace).await?;
        let opening = |manifest: String| ["{\"manifest\":", &manifest, ",\"events\":[\n"].concat();
        let mut chunk = self.manifest.take().map(opening).unwrap_or_default();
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
