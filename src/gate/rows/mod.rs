//! Typed rows by key: a tree of pages as of the last checkpoint, under the changes made since.
//!
//! A gate with no store never makes a checkpoint, so there the changes are all of its rows.

mod changes;
mod key;
mod loads;
mod page;
#[cfg(test)]
#[cfg(not(target_arch = "wasm32"))]
mod tests;
mod tree;

use std::any::Any;
use std::cell::RefCell;
use std::rc::Rc;

pub use key::{Direction, Place, RowKind};
pub use loads::Loads;
pub use page::{Pages, child_hashes, unreadable_state};
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use tree::NewTree;

use self::changes::Changes;
use self::key::Key;
use self::tree::RowChange;
use crate::error::Result;
use crate::json::{Invalid, Json, from_json, to_json};

/// A row must stay small whatever callers send. What can be large stays in its event, and the row
/// holds that event's seq.
pub trait Row: Any + Clone + Serialize + DeserializeOwned {
    const KIND: RowKind;
}

/// Declares the kind under which each type is kept.
macro_rules! row_kinds {
    ($($row:ty: $kind:ident),* $(,)?) => {$(
        impl $crate::gate::rows::Row for $row {
            const KIND: $crate::gate::rows::RowKind = $crate::gate::rows::RowKind::$kind;
        }
    )*};
}
pub(super) use row_kinds;

trait AnyRow: Any {
    fn to_json(&self) -> Json;
}

impl<T: Row> AnyRow for T {
    fn to_json(&self) -> Json {
        to_json(self)
    }
}

/// `None` stands for a row that is deleted.
type RowSlot = Option<Rc<dyn AnyRow>>;
type Decode = fn(&str) -> Result<Rc<dyn AnyRow>, Invalid>;

fn decoder<T: Row>() -> Decode {
    |text| Ok(Rc::new(from_json::<T>(text)?))
}

fn typed<T: Row>(row: Rc<dyn AnyRow>) -> Result<Rc<T>> {
    (row as Rc<dyn Any>)
        .downcast()
        .map_err(|_| unreadable_state("has a row of the wrong type"))
}

fn key_of<T: Row>(place: Place) -> Key {
    Key {
        kind: T::KIND as u8,
        place,
    }
}

#[derive(Default)]
pub struct Rows {
    pub pages: Rc<Pages>,
    root: Option<String>,
    changes: RefCell<Changes>,
    /// What `changes` held before each write of the operation that is under way.
    undo: RefCell<Vec<(Key, Option<RowSlot>)>>,
}

/// Lets a decision read the rows as they would be after some writes, which never take effect.
pub struct Supposition<'a> {
    rows: &'a Rows,
    writes_before: usize,
}

impl Drop for Supposition<'_> {
    fn drop(&mut self) {
        self.rows.undo_writes_after(self.writes_before);
    }
}

impl Rows {
    pub fn new(pages: Rc<Pages>, root: Option<String>) -> Self {
        Self {
            pages,
            root,
            ..Self::default()
        }
    }

    pub fn get<T: Row>(&self, place: Place) -> Result<Option<Rc<T>>> {
        self.slot(key_of::<T>(place), decoder::<T>())?
            .map(typed)
            .transpose()
    }

    /// Returns a row that must exist, because an event or another row names it.
    pub fn require<T: Row>(&self, place: Place) -> Result<Rc<T>> {
        self.get(place)?
            .ok_or_else(|| unreadable_state("lacks a row that is referred to"))
    }

    pub fn put<T: Row>(&self, place: Place, row: T) {
        self.set(key_of::<T>(place), Some(Rc::new(row)));
    }

    pub fn remove<T: Row>(&self, place: Place) {
        self.set(key_of::<T>(place), None);
    }

    /// Returns a copy to change and `put` back, or the default if there is no such row.
    pub fn copy_or_default<T: Row + Default>(&self, place: Place) -> Result<T> {
        Ok(self
            .get(place)?
            .map(Rc::unwrap_or_clone)
            .unwrap_or_default())
    }

    /// Returns a copy, to change and `put` back, of a row that must exist.
    pub fn copy<T: Row>(&self, place: Place) -> Result<T> {
        self.require(place).map(Rc::unwrap_or_clone)
    }

    /// Returns the row at `from`, or else the nearest one of its group in that direction, with its
    /// item.
    pub fn seek<T: Row>(&self, from: Place, direction: Direction) -> Result<Option<(u64, Rc<T>)>> {
        let found = self.seek_slot(key_of::<T>(from), direction, decoder::<T>())?;
        found.map(|(item, row)| Ok((item, typed(row)?))).transpose()
    }

    /// Returns the text of a row in the tree, whatever its type and whatever has changed since.
    pub fn stored_text(&self, kind: u8, place: Place) -> Result<Option<String>> {
        let Some(root) = &self.root else {
            return Ok(None);
        };
        Ok(tree::get(&self.pages, root, Key { kind, place })?.map(|found| found.text().into()))
    }

    /// Returns the place of the tree's next row of this kind, in any group. With no `after`, that
    /// is its first.
    pub fn stored_place_after(&self, kind: u8, after: Option<Place>) -> Result<Option<Place>> {
        let from = after.map_or(Some(Place::default()), Place::next);
        let Some((root, place)) = self.root.as_ref().zip(from) else {
            return Ok(None);
        };
        let found = tree::seek(&self.pages, root, Key { kind, place }, Direction::Up)?;
        Ok(found
            .filter(|found| found.key.kind == kind)
            .map(|found| found.key.place))
    }

    /// Removes a row by its kind's number, for a kind of an earlier format that has no type.
    pub fn remove_of_kind(&self, kind: u8, place: Place) {
        self.set(Key { kind, place }, None);
    }

    fn slot(&self, key: Key, decode: Decode) -> Result<RowSlot> {
        if let Some(slot) = self.changes.borrow().get(&key) {
            return Ok(slot.clone());
        }
        let Some(root) = &self.root else {
            return Ok(None);
        };
        tree::get(&self.pages, root, key)?
            .map(|found| read_row(found.text(), decode))
            .transpose()
    }

    fn seek_slot(
        &self,
        mut from: Key,
        direction: Direction,
        decode: Decode,
    ) -> Result<Option<(u64, Rc<dyn AnyRow>)>> {
        let is_in_group =
            move |key: Key| key.kind == from.kind && key.place.group == from.place.group;
        let changes = self.changes.borrow();
        loop {
            let stored = self
                .root
                .as_ref()
                .map(|root| tree::seek(&self.pages, root, from, direction));
            let stored = stored
                .transpose()?
                .flatten()
                .filter(|found| is_in_group(found.key));
            let changed = changes.seek(from, direction);
            let hides_stored = |key: &Key| {
                stored
                    .as_ref()
                    .is_none_or(|found| !direction.comes_before(&found.key, key))
            };
            match (
                changed.filter(|(key, _)| is_in_group(*key) && hides_stored(key)),
                stored,
            ) {
                (Some((key, Some(row))), _) => return Ok(Some((key.place.item, row.clone()))),
                (Some((deleted, None)), _) => match direction.step(deleted.place.item) {
                    Some(item) => from.place.item = item,
                    None => return Ok(None),
                },
                (None, Some(found)) => {
                    return Ok(Some((
                        found.key.place.item,
                        read_row(found.text(), decode)?,
                    )));
                }
                (None, None) => return Ok(None),
            }
        }
    }

    fn set(&self, key: Key, slot: RowSlot) {
        let mut changes = self.changes.borrow_mut();
        // With no tree under the changes, a deletion has nothing to hide.
        let leaves_no_trace = slot.is_none() && self.root.is_none();
        let before = if leaves_no_trace {
            changes.remove(&key)
        } else {
            changes.insert(key, slot)
        };
        self.undo.borrow_mut().push((key, before));
    }

    /// Ends an operation, keeping what it wrote.
    pub fn keep_writes(&mut self) {
        self.undo.get_mut().clear();
    }

    /// Ends an operation as if it had never run.
    pub fn undo_writes(&mut self) {
        self.undo_writes_after(0);
    }

    /// What is written while the returned value lives is undone when it is dropped.
    pub fn suppose(&self) -> Supposition<'_> {
        Supposition {
            rows: self,
            writes_before: self.undo.borrow().len(),
        }
    }

    fn undo_writes_after(&self, kept: usize) {
        let mut changes = self.changes.borrow_mut();
        for (key, before) in self.undo.borrow_mut().drain(kept..).rev() {
            match before {
                Some(slot) => changes.insert(key, slot),
                None => changes.remove(&key),
            };
        }
    }

    /// How many rows have changed since the last checkpoint.
    pub fn changed(&self) -> usize {
        self.changes.borrow().len()
    }

    pub fn has_tree(&self) -> bool {
        self.root.is_some()
    }

    /// Builds the tree that holds the rows with all their changes.
    pub fn next_tree(&self) -> Result<NewTree> {
        let mut changes: Vec<RowChange> = Vec::with_capacity(self.changed());
        let text_of = |slot: &RowSlot| slot.as_ref().map(|row| row.to_json().into_string());
        self.changes
            .borrow()
            .for_each(&mut |key, slot| changes.push((key, text_of(slot))));
        NewTree::build(&self.pages, self.root.as_deref(), &changes)
    }

    /// Goes on from a tree that `next_tree` returned. Its pages are cached, since the next
    /// operations mostly touch the same rows.
    pub fn adopt(&mut self, tree: &NewTree) -> Result<()> {
        *self = Self::new(self.pages.clone(), tree.root.clone());
        tree.added
            .iter()
            .try_for_each(|page| self.pages.trust(page.clone()).map(|_| self.pages.trim()))
    }
}

fn read_row(text: &str, decode: Decode) -> Result<Rc<dyn AnyRow>> {
    decode(text).map_err(|_| unreadable_state("has an unreadable row"))
}
