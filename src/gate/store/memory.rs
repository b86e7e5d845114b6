//! The events of a gate that has no store, in wasm memory.

use std::ops::Range;

use super::{EventRow, Overwrite};

/// Growing wasm memory is slow, so it is asked for in large pieces.
const LARGEST_CHUNK: usize = 8 << 20;

/// Makes room in one step for the rows that the next events will add. The allocator keeps what is freed,
/// and left to itself would grow by 64 KiB at a time, each of which may set off the engine's collector.
pub fn grow_heap(bytes: usize) {
    drop(std::hint::black_box(Vec::<u8>::with_capacity(bytes)));
}

struct Place {
    chunk: usize,
    start: usize,
    private_start: usize,
    end: usize,
}

#[derive(Default)]
pub struct MemoryChain {
    chunks: Vec<String>,
    places: Vec<Place>,
    bytes: usize,
}

impl MemoryChain {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn append(&mut self, row: &EventRow) {
        let size = row.event.len() + row.private.len();
        if self.chunks.last().is_none_or(|chunk| chunk.capacity() - chunk.len() < size) {
            let capacity = self.bytes.clamp(16 << 10, LARGEST_CHUNK);
            self.chunks.push(String::with_capacity(capacity.max(size)));
            grow_heap(capacity);
        }
        let chunk = self.chunks.len() - 1;
        if let Some(text) = self.chunks.last_mut() {
            let start = text.len();
            text.push_str(&row.event);
            text.push_str(&row.private);
            self.places.push(Place { chunk, start, private_start: start + row.event.len(), end: text.len() });
        }
        self.bytes += size;
    }

    /// Blanks the old private row where it lies, and keeps the event again with the new one.
    pub fn overwrite(&mut self, Overwrite { seq, private, .. }: Overwrite) {
        let Some((row, place)) = self.row(seq).zip(self.places.get(seq as usize - 1)) else { return };
        if let Some(text) = self.chunks.get_mut(place.chunk) {
            text.replace_range(place.private_start..place.end, &" ".repeat(row.private.len()));
        }
        self.append(&EventRow { private: private.trim_ascii_end().into(), ..row });
        self.places.swap_remove(seq as usize - 1);
    }

    pub fn row(&self, seq: u64) -> Option<EventRow> {
        let place = self.places.get(usize::try_from(seq.checked_sub(1)?).ok()?)?;
        let text = |range: Range<usize>| self.chunks.get(place.chunk)?.get(range).map(String::from);
        let (event, private) =
            (text(place.start..place.private_start)?, text(place.private_start..place.end)?);
        Some(EventRow { seq, event, private, ..EventRow::default() })
    }
}
