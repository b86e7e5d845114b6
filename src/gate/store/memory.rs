//! Events in wasm memory.

use std::cell::RefCell;

use super::{Row, Store};
use crate::error::{Error, ErrorCode, Result};
use crate::table::Table;

/// Growing wasm memory is slow, so it is asked for in large pieces.
const LARGEST_CHUNK: usize = 8 << 20;
/// How far records may go past the limit before memory itself would run out.
const RESERVE: usize = 768 << 20;

struct Place {
    chunk: usize,
    start: usize,
    private_start: usize,
    end: usize,
}

#[derive(Default)]
struct Arena {
    chunks: Vec<String>,
    places: Vec<Place>,
    sessions: Table<Vec<u32>>,
    bytes: usize,
}

pub struct MemoryStore {
    arena: RefCell<Arena>,
    limit: usize,
}

impl MemoryStore {
    pub fn new(limit: usize) -> Self {
        Self { arena: RefCell::default(), limit }
    }
}

impl Arena {
    fn row(&self, seq: u64) -> Option<Row> {
        let place = self.places.get(usize::try_from(seq.checked_sub(1)?).ok()?)?;
        let text =
            |range| self.chunks.get(place.chunk)?.get::<std::ops::Range<usize>>(range).map(String::from);
        let (event, private) =
            (text(place.start..place.private_start)?, text(place.private_start..place.end)?);
        Some(Row { seq, event, private, ..Row::default() })
    }
}

impl Store for MemoryStore {
    fn prepare(&self) -> Result<()> {
        Ok(())
    }

    /// Rows are appended last and appending cannot fail, so there is never anything to undo.
    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        if self.arena.borrow().bytes > self.limit + RESERVE {
            return Err(Error::new(
                ErrorCode::GateFull,
                "the gate's memory is used up; export it, and use a store",
            ));
        }
        work()
    }

    fn append(&self, row: &Row) -> Result<()> {
        let arena = &mut *self.arena.borrow_mut();
        let size = row.event.len() + row.private.len();
        if arena.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < size) {
            arena.chunks.push(String::with_capacity(arena.bytes.clamp(16 << 10, LARGEST_CHUNK).max(size)));
        }
        let chunk = arena.chunks.len() - 1;
        if let Some(text) = arena.chunks.last_mut() {
            let start = text.len();
            text.push_str(&row.event);
            text.push_str(&row.private);
            arena.places.push(Place {
                chunk,
                start,
                private_start: start + row.event.len(),
                end: text.len(),
            });
        }
        arena.bytes += size;
        if !row.session_id.is_empty() {
            arena.sessions.update(&row.session_id, |seqs| seqs.push(row.seq as u32));
        }
        Ok(())
    }

    fn last_seq(&self) -> Result<u64> {
        Ok(self.arena.borrow().places.len() as u64)
    }

    fn rows(&self, after: u64, session_id: &str, limit: usize) -> Result<Vec<Row>> {
        let arena = self.arena.borrow();
        if session_id.is_empty() {
            return Ok((after + 1..).take(limit).map_while(|seq| arena.row(seq)).collect());
        }
        let seqs = arena.sessions.get(session_id).map_or(&[][..], Vec::as_slice);
        let later = seqs.iter().skip(seqs.partition_point(|&seq| u64::from(seq) <= after));
        Ok(later.take(limit).filter_map(|&seq| arena.row(seq.into())).collect())
    }

    fn head(&self) -> Result<Option<String>> {
        Ok(None)
    }

    fn set_head(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn is_shared(&self) -> bool {
        false
    }

    fn is_full(&self) -> bool {
        self.arena.borrow().bytes >= self.limit
    }
}
