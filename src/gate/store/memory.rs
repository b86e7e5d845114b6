//! The events of a gate that has no store, in wasm memory.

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
    /// Each event's location, by seq. The first is that of seq 1.
    places: Vec<EventLocation>,
    bytes: usize,
}

impl MemoryChain {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn append(&mut self, row: &EventRow) {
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
        if let Some(Chunk { text, events }) = self.chunks.last_mut() {
            let start = text.len();
            text.push_str(&row.event);
            text.push_str(&row.private);
            *events += 1;
            self.places.push(EventLocation {
                chunk,
                start,
                private_start: start + row.event.len(),
                end: text.len(),
            });
        }
        self.bytes += size;
    }

    /// Stores the event again with its new private row, at the end of the last chunk.
    pub fn overwrite(&mut self, Overwrite { seq, private, .. }: Overwrite) {
        let Some(row) = self.row(seq) else { return };
        self.remove(seq);
        self.append(&EventRow {
            private: private.trim_ascii_end().into(),
            ..row
        });
        self.places.swap_remove(seq as usize - 1);
    }

    /// Drops the event, and blanks its private row where it lies. A chunk is freed with its last
    /// event.
    pub fn remove(&mut self, seq: u64) {
        let place = self
            .places
            .get_mut(seq as usize - 1)
            .map(std::mem::take)
            .unwrap_or_default();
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
        let place = self
            .places
            .get(usize::try_from(seq.checked_sub(1)?).ok()?)
            .filter(|place| place.end > 0)?;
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
        (seq + 1..=self.places.len() as u64)
            .filter_map(|seq| self.row(seq))
            .take(count)
            .collect()
    }
}
