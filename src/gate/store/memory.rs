//! The events of a gate that has no store, in wasm memory.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::{EventRow, Overwrite};

/// Growing wasm memory is slow, so it is asked for in large pieces.
const LARGEST_CHUNK: usize = 8 << 20;

/// Makes room in one step for the rows that the next events will add. The allocator keeps what is
/// freed, and left to itself would grow by 64 KiB at a time, each of which may set off the engine's
/// collector.
pub fn grow_heap(bytes: usize) {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
}

/// Where an event lies in the chunks. The default stands for an event that was dropped.
#[derive(Default)]
struct EventLocation {
    chunk: usize,
    start: usize,
    private_start: usize,
    end: usize,
}

#[derive(Default)]
struct Chunk {
    text: String,
    /// How many events still lie in it.
    events: usize,
}

#[derive(Default)]
pub struct MemoryChain {
    chunks: Vec<Chunk>,
    /// The location of each event after `passed`, by seq.
    places: VecDeque<EventLocation>,
    /// A prune has dropped or moved every event up to this seq, so that they take no room in
    /// `places`.
    passed: u64,
    /// The locations of those that it has moved.
    moved: BTreeMap<u64, EventLocation>,
    bytes: usize,
}

impl MemoryChain {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn append(&mut self, row: &EventRow) {
        let place = self.write(row);
        self.places.push_back(place);
    }

    /// Puts the row's text at the end of the last chunk.
    fn write(&mut self, row: &EventRow) -> EventLocation {
        let size = row.event.len() + row.private.len();
        if self
            .chunks
            .last()
            .is_none_or(|Chunk { text, .. }| text.capacity() - text.len() < size)
        {
            let capacity = self.bytes.clamp(16 << 10, LARGEST_CHUNK);
            self.chunks.push(Chunk {
                text: String::with_capacity(capacity.max(size)),
                events: 0,
            });
            grow_heap(capacity);
        }
        let chunk = self.chunks.len() - 1;
        let Some(Chunk { text, events }) = self.chunks.last_mut() else {
            return EventLocation::default();
        };
        let start = text.len();
        text.push_str(&row.event);
        text.push_str(&row.private);
        *events += 1;
        self.bytes += size;
        EventLocation {
            chunk,
            start,
            private_start: start + row.event.len(),
            end: text.len(),
        }
    }

    /// Returns the index in `places` that is this event's, or `None` if a prune has passed it.
    fn index(&self, seq: u64) -> Option<usize> {
        usize::try_from(seq.checked_sub(self.passed + 1)?).ok()
    }

    /// Stores the event again with its new private row, at the end of the last chunk.
    pub fn overwrite(&mut self, Overwrite { seq, private, .. }: Overwrite) {
        let Some(row) = self.row(seq) else { return };
        self.remove(seq);
        let place = self.write(&EventRow {
            private: private.trim_ascii_end().into(),
            ..row
        });
        match self.index(seq).and_then(|index| self.places.get_mut(index)) {
            Some(own) => *own = place,
            None => _ = self.moved.insert(seq, place),
        }
    }

    /// Drops the event, and blanks its private row where it lies. A chunk is freed with its last
    /// event.
    pub fn remove(&mut self, seq: u64) {
        let place = match self.index(seq) {
            Some(index) => self.places.get_mut(index).map(std::mem::take),
            None => self.moved.remove(&seq),
        };
        while self.places.front().is_some_and(|first| first.end == 0) {
            self.places.pop_front();
            self.passed += 1;
        }
        let place = place.unwrap_or_default();
        let Some(chunk) = self.chunks.get_mut(place.chunk).filter(|_| place.end > 0) else {
            return;
        };
        chunk.text.replace_range(
            place.private_start..place.end,
            &" ".repeat(place.end - place.private_start),
        );
        chunk.events -= 1;
        if chunk.events == 0 {
            self.bytes -= std::mem::take(&mut chunk.text).len();
        }
    }

    pub fn row(&self, seq: u64) -> Option<EventRow> {
        let place = match self.index(seq) {
            Some(index) => self.places.get(index),
            None => self.moved.get(&seq),
        };
        let place = place.filter(|place| place.end > 0)?;
        let text = |range: Range<usize>| {
            self.chunks
                .get(place.chunk)?
                .text
                .get(range)
                .map(String::from)
        };
        let event = text(place.start..place.private_start)?;
        let private = text(place.private_start..place.end)?;
        Some(EventRow {
            seq,
            event,
            private,
            ..EventRow::default()
        })
    }

    pub fn rows_after(&self, seq: u64, count: usize) -> Vec<EventRow> {
        let moved = self.moved.range(seq + 1..).map(|(seq, _)| *seq);
        moved
            .chain(seq.max(self.passed) + 1..=self.passed + self.places.len() as u64)
            .filter_map(|seq| self.row(seq))
            .take(count)
            .collect()
    }
}
