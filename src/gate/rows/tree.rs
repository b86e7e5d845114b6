//! A B+ tree whose pages are named by their hashes. The hash of its root therefore vouches for
//! every row, and for the absence of every other: a page that was changed, deleted or put back is
//! noticed.

use std::borrow::Cow;
use std::rc::Rc;

use super::key::{Direction, Key};
use super::page::{BRANCH, LEAF, Pages, TreePage};
use crate::crypto::sha256_hex;
use crate::error::Result;
use crate::gate::store::StoredPage;

/// A page is split once it passes the first size, into pages of at most the second, so that each
/// has room to grow. A larger row gets a page of its own.
const LARGEST_PAGE: usize = 6 << 10;
const SPLIT_PAGE: usize = 4 << 10;

/// A row's new text, or `None` if it is deleted.
pub(super) type RowChange = (Key, Option<String>);
type Line<'a> = (Key, Cow<'a, str>);

/// One row, in the page that holds it.
pub(super) struct Found {
    pub key: Key,
    page: Rc<TreePage>,
    index: usize,
}

impl Found {
    pub fn text(&self) -> &str {
        self.page
            .entries
            .get(self.index)
            .map_or("", |entry| self.page.value(entry))
    }
}

/// Returns the index of the child that would hold `key`.
fn child_for(branch: &TreePage, key: Key) -> usize {
    branch
        .entries
        .partition_point(|entry| entry.key <= key)
        .saturating_sub(1)
}

pub(super) fn get(pages: &Rc<Pages>, root: &str, key: Key) -> Result<Option<Found>> {
    let mut page = pages.get(root)?;
    loop {
        let index = child_for(&page, key);
        let Some(entry) = page.entries.get(index) else {
            return Ok(None);
        };
        if page.is_leaf() {
            return Ok((entry.key == key).then(|| Found {
                key,
                page: page.clone(),
                index,
            }));
        }
        page = pages.get(page.value(entry))?;
    }
}

/// Returns the row at `key`, or else the nearest one in that direction.
pub(super) fn seek(
    pages: &Rc<Pages>,
    hash: &str,
    key: Key,
    direction: Direction,
) -> Result<Option<Found>> {
    let page = pages.get(hash)?;
    let mut next = Some(child_for(&page, key) as u64);
    while let Some((index, entry)) =
        next.and_then(|at| Some((at as usize, page.entries.get(at as usize)?)))
    {
        if !page.is_leaf() {
            if let Some(found) = seek(pages, page.value(entry), key, direction)? {
                return Ok(Some(found));
            }
        } else if !direction.comes_before(&entry.key, &key) {
            return Ok(Some(Found {
                key: entry.key,
                page: page.clone(),
                index,
            }));
        }
        next = direction.step(index as u64);
    }
    Ok(None)
}

/// The tree that follows from an earlier one and some changes.
#[derive(Default)]
pub struct NewTree {
    /// This is `None` for a tree without rows.
    pub root: Option<String>,
    pub removed: Vec<String>,
    pub added: Vec<StoredPage>,
}

fn line(key: Key, value: &str) -> Line<'static> {
    (key, [&key.text(), " ", value, "\n"].concat().into())
}

impl NewTree {
    /// `changes` must be in the order of their keys.
    pub(super) fn build(
        pages: &Rc<Pages>,
        root: Option<&str>,
        changes: &[RowChange],
    ) -> Result<Self> {
        let mut tree = Self::default();
        let mut level = match root {
            Some(root) => tree.rewrite(pages, root, changes)?,
            None => tree.write_pages(LEAF, &merged(Vec::new(), changes)),
        };
        while level.len() > 1 {
            let lines: Vec<_> = level.iter().map(|(key, hash)| line(*key, hash)).collect();
            level = tree.write_pages(BRANCH, &lines);
        }
        tree.root = level.pop().map(|(_, hash)| hash);
        Ok(tree)
    }

    /// Returns the first key and the hash of each page that takes this one's place.
    fn rewrite(
        &mut self,
        pages: &Rc<Pages>,
        hash: &str,
        mut changes: &[RowChange],
    ) -> Result<Vec<(Key, String)>> {
        let page = pages.get(hash)?;
        self.removed.push(hash.into());
        if page.is_leaf() {
            let lines = page
                .entries
                .iter()
                .map(|entry| (entry.key, page.line(entry).into()))
                .collect();
            return Ok(self.write_pages(LEAF, &merged(lines, changes)));
        }
        let mut lines = Vec::new();
        for (index, entry) in page.entries.iter().enumerate() {
            let next = page.entries.get(index + 1);
            let count = changes.partition_point(|(key, _)| next.is_none_or(|next| *key < next.key));
            let own;
            (own, changes) = changes.split_at(count);
            if own.is_empty() {
                lines.push((entry.key, page.line(entry).into()));
            } else {
                let children = self.rewrite(pages, page.value(entry), own)?;
                lines.extend(children.iter().map(|(key, hash)| line(*key, hash)));
            }
        }
        Ok(self.write_pages(BRANCH, &lines))
    }

    fn write_pages(&mut self, heading: &str, lines: &[Line]) -> Vec<(Key, String)> {
        let bytes: usize = lines.iter().map(|(_, text)| text.len()).sum();
        let room = if bytes <= LARGEST_PAGE {
            usize::MAX
        } else {
            SPLIT_PAGE
        };
        let mut written = Vec::new();
        let mut lines = lines.iter().peekable();
        while let Some((first_key, first_line)) = lines.next() {
            let mut text = [heading, first_line].concat();
            while let Some((_, line)) = lines.next_if(|(_, line)| text.len() + line.len() <= room) {
                text.push_str(line);
            }
            let hash = sha256_hex(&text);
            written.push((*first_key, hash.clone()));
            self.added.push(StoredPage { hash, text });
        }
        written
    }
}

fn merged<'a>(old: Vec<Line<'a>>, changes: &[RowChange]) -> Vec<Line<'a>> {
    let mut lines = Vec::new();
    let mut old = old.into_iter().peekable();
    for (key, value) in changes {
        lines.extend(std::iter::from_fn(|| {
            old.next_if(|(earlier, _)| earlier < key)
        }));
        old.next_if(|(replaced, _)| replaced == key);
        lines.extend(value.as_ref().map(|value| line(*key, value)));
    }
    lines.extend(old);
    lines
}
