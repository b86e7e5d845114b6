//! Every event in order, across rollovers, as the chain shows it: no private row is read.

use std::rc::Rc;

use super::listing::Paging;
use super::{Gate, OperationError, OperationResult, require_reader};
use crate::calendar::iso;
use crate::error::excerpt;
use crate::gate::journal::{Tx, corrupt};
use crate::gate::users::Caller;
use crate::json::to_json;
use crate::limits::PAGE_BYTES;
use crate::makerchecker::wire::EventPage;

const HASH_DIGITS: usize = 16;
/// The size of the events is unknown until some are read.
const EVENTS_IN_THE_FIRST_SLICE: usize = 2;

/// The last event that a reader has. With the start of that event's hash, a database that was
/// restored and has grown again cannot pass other events off as read.
#[derive(Clone, Default)]
pub struct FeedCursor {
    seq: u64,
    hash_start: String,
}

impl FeedCursor {
    pub fn parse(text: &str) -> Option<Self> {
        let (seq, hash_start) = text.split_once('-').unwrap_or((text, ""));
        let is_sound = !text.contains('-') || crate::crypto::is_lower_hex(hash_start, HASH_DIGITS);
        Some(Self {
            seq: seq.parse().ok().filter(|_| is_sound)?,
            hash_start: hash_start.into(),
        })
    }

    fn text(&self) -> String {
        match self.hash_start.as_str() {
            "" => self.seq.to_string(),
            hash_start => format!("{}-{hash_start}", self.seq),
        }
    }

    fn require_on_chain(&self, tx: &Tx) -> OperationResult<()> {
        let last_seq = tx.chain().tip.seq;
        let is_on_chain = self.seq <= last_seq
            && (self.hash_start.is_empty()
                || tx.is_pruned(self.seq)
                || tx
                    .event(self.seq)?
                    .text("hash")
                    .starts_with(&self.hash_start));
        if is_on_chain {
            Ok(())
        } else {
            Err(OperationError::CursorOffChain { last_seq }.into())
        }
    }
}

/// What the store holds at the start of a page.
struct HeldEvents {
    pruned_through: u64,
    pruned_before: Option<String>,
    last_seq: u64,
}

impl Gate {
    pub(in crate::gate) async fn events(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        cursor: FeedCursor,
        paging: Paging,
    ) -> OperationResult<EventPage> {
        let held = self.held_events(caller, cursor.clone()).await?;
        let missed = held.pruned_through.saturating_sub(cursor.seq);
        let mut next = match missed {
            0 => cursor,
            _ => FeedCursor {
                seq: held.pruned_through,
                hash_start: String::new(),
            },
        };
        let last_seq = held.last_seq.min(next.seq + paging.limit() as u64);
        let mut items = Vec::new();
        let mut bytes = 0;
        let mut count = EVENTS_IN_THE_FIRST_SLICE;
        while next.seq < last_seq && bytes < PAGE_BYTES {
            let wanted = count.min((last_seq - next.seq) as usize);
            let events;
            (events, count) = self
                .journal
                .events_between(next.seq, last_seq, wanted)
                .await?;
            let before = next.seq;
            for event in &events {
                if event.with_header(|header| Ok(header.seq))? != next.seq + 1
                    || bytes >= PAGE_BYTES
                {
                    break;
                }
                bytes += event.root().raw().len();
                items.push(to_json(&event.root()));
                next = FeedCursor {
                    seq: next.seq + 1,
                    hash_start: excerpt(&event.text("hash"), HASH_DIGITS).into(),
                };
            }
            if next.seq == before {
                // If a prune has overtaken this page, the next one says how much it missed.
                let now_held = self.held_events(caller, FeedCursor::default()).await?;
                if now_held.pruned_through <= next.seq {
                    return Err(corrupt(next.seq + 1, "is missing").into());
                } else if items.is_empty() && missed == 0 {
                    return Box::pin(self.events(caller, next, paging)).await;
                }
                break;
            } else if self.journal.has_store() {
                self.host.next_turn().await;
            }
        }
        Ok(EventPage {
            items,
            next: next.text(),
            has_more: next.seq < held.last_seq,
            missed,
            pruned_before: held.pruned_before,
        })
    }

    async fn held_events(
        self: &Rc<Self>,
        caller: &Rc<Caller>,
        cursor: FeedCursor,
    ) -> OperationResult<HeldEvents> {
        let held = self.read(caller, move |_, tx| {
            require_reader(tx.caller)?;
            cursor.require_on_chain(tx)?;
            Ok(HeldEvents {
                pruned_through: tx.chain().origin.pruned_through,
                pruned_before: tx.pruned_before()?.map(iso),
                last_seq: tx.chain().tip.seq,
            })
        });
        held.await
    }
}
