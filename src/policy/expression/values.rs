//! A policy's `values`, with an index of each long list so that `in` is a look-up.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::rc::Rc;

use super::datum::{Datum, exact_double, exact_number};
use crate::json::{Document, Kind, Value};

/// A list with fewer bytes than this is searched as quickly from end to end.
const SHORTEST_INDEXED: usize = 128;

#[derive(Default)]
pub struct Values {
    by_name: BTreeMap<String, Rc<Document<'static>>>,
    /// The indexes, by the address of each list's text. They are built for the first call that
    /// needs one.
    lists: OnceCell<BTreeMap<usize, ListIndex>>,
}

enum ListIndex {
    Texts(BTreeSet<String>),
    /// The bits of each double.
    Numbers(BTreeSet<u64>),
}

/// Adding zero makes -0 equal to 0.
fn bits_of(number: f64) -> u64 {
    (number + 0.0).to_bits()
}

impl ListIndex {
    /// Returns `None` unless the items are all strings or all exact numbers.
    fn of(list: Value) -> Option<Self> {
        match list.items().next()?.kind() {
            Kind::String => list
                .items()
                .map(|item| item.as_str().map(String::from))
                .collect::<Option<_>>()
                .map(Self::Texts),
            _ => list
                .items()
                .map(|item| exact_number(item).map(bits_of))
                .collect::<Option<_>>()
                .map(Self::Numbers),
        }
    }
}

impl Deref for Values {
    type Target = BTreeMap<String, Rc<Document<'static>>>;

    fn deref(&self) -> &Self::Target {
        &self.by_name
    }
}

impl Values {
    pub fn put(&mut self, name: &str, value: Rc<Document<'static>>) {
        self.lists.take();
        self.by_name.insert(name.to_owned(), value);
    }

    /// Returns whether `list` holds `wanted`, or `None` if no index answers that and the list must
    /// be searched.
    pub(super) fn look_up(&self, list: Value, wanted: &Datum) -> Option<bool> {
        if list.raw().len() < SHORTEST_INDEXED {
            return None;
        }
        match (
            self.lists
                .get_or_init(|| self.index_lists())
                .get(&list.raw().as_ptr().addr())?,
            wanted,
        ) {
            (ListIndex::Texts(texts), Datum::Text(text)) => Some(texts.contains(&**text)),
            (ListIndex::Numbers(numbers), Datum::Double(number)) => {
                Some(numbers.contains(&bits_of(*number)))
            }
            (ListIndex::Numbers(numbers), Datum::Int(number)) => {
                Some(numbers.contains(&bits_of(exact_double(*number).ok()?)))
            }
            _ => None,
        }
    }

    fn index_lists(&self) -> BTreeMap<usize, ListIndex> {
        let mut lists = BTreeMap::new();
        let mut unvisited: Vec<Value> = self.by_name.values().map(|value| value.root()).collect();
        while let Some(value) = unvisited.pop() {
            if value.raw().len() < SHORTEST_INDEXED {
                continue;
            }
            match ListIndex::of(value) {
                Some(index) => _ = lists.insert(value.raw().as_ptr().addr(), index),
                None => unvisited.extend(
                    value
                        .items()
                        .chain(value.members().map(|(_, member)| member)),
                ),
            }
        }
        lists
    }
}
