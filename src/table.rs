//! Rows in the order they were added, found by a unique key.
//!
//! Every table shares one map type, so its code is in the module once.

use std::collections::BTreeMap;
use std::ops::Bound;

pub struct Table<T> {
    rows: Vec<T>,
    places: BTreeMap<String, usize>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), places: BTreeMap::new() }
    }
}

impl<T> Table<T> {
    pub fn get(&self, key: &str) -> Option<&T> {
        self.rows.get(*self.places.get(key)?)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut T> {
        self.rows.get_mut(*self.places.get(key)?)
    }

    pub fn contains(&self, key: &str) -> bool {
        self.places.contains_key(key)
    }

    /// Adds the row, or replaces the one that has its key.
    pub fn put(&mut self, key: &str, row: T) {
        match self.get_mut(key) {
            Some(existing) => *existing = row,
            None => {
                self.places.insert(key.into(), self.rows.len());
                self.rows.push(row);
            }
        }
    }

    /// Changes the row, which starts as the default if there is none.
    pub fn update(&mut self, key: &str, change: impl FnOnce(&mut T))
    where
        T: Default,
    {
        let place = self.places.get(key).copied().unwrap_or_else(|| {
            self.put(key, T::default());
            self.rows.len() - 1
        });
        self.rows.get_mut(place).map(change);
    }

    /// Oldest first.
    pub fn rows(&self) -> &[T] {
        &self.rows
    }

    pub fn keys(&self) -> Vec<&str> {
        self.places.keys().map(String::as_str).collect()
    }

    /// The keys from `first` on, in order.
    pub fn keys_from<'a>(&'a self, first: &str) -> impl Iterator<Item = &'a str> + use<'a, T> {
        self.places.range::<str, _>((Bound::Included(first), Bound::Unbounded)).map(|(key, _)| key.as_str())
    }

    pub fn by_key(&self) -> impl Iterator<Item = (&str, &T)> {
        self.places.iter().filter_map(|(key, &place)| Some((key.as_str(), self.rows.get(place)?)))
    }
}
