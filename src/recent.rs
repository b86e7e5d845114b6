//! A set of keys that forgets the oldest, for what a client remembers of approvals.

use std::collections::BTreeMap;

use crate::limits::REMEMBERED_APPROVALS;

/// Holds at least the last `REMEMBERED_APPROVALS` keys, and at most twice as many.
#[derive(Default)]
pub struct RecentKeys {
    /// A key that was removed stays, as `false`.
    newer: BTreeMap<String, bool>,
    older: BTreeMap<String, bool>,
}

impl RecentKeys {
    pub fn contains(&self, key: &str) -> bool {
        self.newer.get(key).or_else(|| self.older.get(key)) == Some(&true)
    }

    /// False means that no key starts with `prefix`. True may also be due to a key that was removed.
    pub fn may_have_prefix(&self, prefix: &str) -> bool {
        let has = |table: &BTreeMap<String, bool>| {
            table.range(prefix.to_owned()..).next().is_some_and(|(key, _)| key.starts_with(prefix))
        };
        has(&self.newer) || has(&self.older)
    }

    /// Gives whether the key is new. A key that was there already becomes a recent one again.
    pub fn insert(&mut self, key: &str) -> bool {
        let is_new = !self.contains(key);
        self.set(key, true);
        is_new
    }

    pub fn remove(&mut self, key: &str) {
        if self.contains(key) {
            self.set(key, false);
        }
    }

    fn set(&mut self, key: &str, is_present: bool) {
        if self.newer.len() >= REMEMBERED_APPROVALS {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(key.to_owned(), is_present);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_removed_key_is_new_again() {
        let mut keys = RecentKeys::default();
        assert!(keys.insert("a") && !keys.insert("a"));
        keys.remove("a");
        assert!(keys.insert("a"));
    }

    #[test]
    fn only_the_oldest_keys_are_forgotten() {
        let mut keys = RecentKeys::default();
        let count = 2 * REMEMBERED_APPROVALS + 1;
        (0..count).for_each(|number| _ = keys.insert(&format!("{number}:")));
        assert!((count - REMEMBERED_APPROVALS..count).all(|number| keys.contains(&format!("{number}:"))));
        assert!(keys.may_have_prefix(&REMEMBERED_APPROVALS.to_string()));
        assert!(!keys.contains("0:") && !keys.may_have_prefix("0"));
    }
}
