//! One page of the state's tree, and the cache that pages are read through.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use super::Loads;
use super::key::Key;
use crate::crypto::sha256_hex;
use crate::error::{Error, ErrorCode, Result};
use crate::gate::store::{StoreFuture, StoredPage};

/// The cache holds two generations of this size.
const GENERATION_BYTES: usize = 2 << 20;

pub(super) const LEAF: &str = "rows\n";
pub(super) const BRANCH: &str = "pages\n";

/// A heading, then a line of `KEY VALUE` for each entry, in the order of the keys. In a leaf the
/// value is a row. In a branch it is the hash of the page whose first key that is.
pub(super) struct TreePage {
    text: String,
    pub entries: Vec<PageEntry>,
}

pub(super) struct PageEntry {
    pub key: Key,
    line_start: usize,
    value: Range<usize>,
}

impl TreePage {
    fn parse(text: String) -> Option<Self> {
        let mut lines = text.split_inclusive('\n');
        let mut line_start = lines.next()?.len();
        let mut entries = Vec::new();
        for line in lines {
            let (key, _) = line.split_once(' ')?;
            let value = line_start + key.len() + 1..line_start + line.len() - 1;
            entries.push(PageEntry {
                key: Key::parse(key)?,
                line_start,
                value,
            });
            line_start += line.len();
        }
        Some(Self { text, entries })
    }

    pub fn is_leaf(&self) -> bool {
        self.text.starts_with(LEAF)
    }

    pub fn value(&self, entry: &PageEntry) -> &str {
        self.text.get(entry.value.clone()).unwrap_or("")
    }

    /// Returns the entry's line, with its line break.
    pub fn line(&self, entry: &PageEntry) -> &str {
        self.text
            .get(entry.line_start..=entry.value.end)
            .unwrap_or("")
    }
}

/// Returns the hashes of the pages that this one names, of which a leaf has none. Returns `None` if
/// it is not the page that its hash names.
pub fn child_hashes(stored: StoredPage) -> Option<Vec<String>> {
    (sha256_hex(&stored.text) == stored.hash).then_some(())?;
    let page = TreePage::parse(stored.text)?;
    let children = page.entries.iter().filter(|_| !page.is_leaf());
    Some(children.map(|entry| page.value(entry).into()).collect())
}

pub fn unreadable_state(problem: &str) -> Error {
    let message = format!(
        "the store cannot be trusted: its state {problem}; restore it from a backup, \
         or empty the table governed_pages to have the state rebuilt from the chain"
    );
    Error::new(ErrorCode::StoreCorrupt, message)
}

pub type FetchPage = Box<dyn Fn(&str) -> StoreFuture<Option<String>>>;

/// Pages by their hash. A page never changes, so nothing in here can be stale.
#[derive(Default)]
pub struct Pages {
    fetch: Option<FetchPage>,
    recent: RefCell<BTreeMap<String, Rc<TreePage>>>,
    older: RefCell<BTreeMap<String, Rc<TreePage>>>,
    recent_bytes: Cell<usize>,
    loads: Rc<Loads>,
    /// Set when the store lacked a page, as it does once another gate's checkpoint has replaced it.
    pub saw_missing: Cell<bool>,
}

impl Pages {
    pub fn new(loads: Rc<Loads>, fetch: FetchPage) -> Self {
        Self {
            loads,
            fetch: Some(fetch),
            ..Self::default()
        }
    }

    /// Fails, and leaves an unfinished load, if the store cannot answer at once.
    pub(super) fn get(self: &Rc<Self>, hash: &str) -> Result<Rc<TreePage>> {
        if let Some(page) = self.recent.borrow().get(hash) {
            return Ok(page.clone());
        }
        if let Some(page) = self.older.borrow().get(hash) {
            return Ok(self.keep(hash, page.clone()));
        }
        let fetch = self
            .fetch
            .as_ref()
            .ok_or_else(|| unreadable_state("has no pages"))?;
        self.loads.attempt(|| {
            let answer = fetch(hash);
            let pages = self.clone();
            let hash = hash.to_owned();
            Box::pin(async move {
                pages.admit(StoredPage {
                    hash,
                    text: answer.await?.unwrap_or_default(),
                })
            })
        })
    }

    /// Takes a page from the store, if it is the one that its hash names.
    fn admit(&self, stored: StoredPage) -> Result<Rc<TreePage>> {
        if sha256_hex(&stored.text) != stored.hash {
            self.saw_missing.set(true);
            return Err(unreadable_state("has a page that is missing or changed"));
        }
        self.trust(stored)
    }

    /// Takes a page that this gate has just made.
    pub(super) fn trust(&self, stored: StoredPage) -> Result<Rc<TreePage>> {
        let page = TreePage::parse(stored.text)
            .ok_or_else(|| unreadable_state("has an unreadable page"))?;
        Ok(self.keep(&stored.hash, Rc::new(page)))
    }

    fn keep(&self, hash: &str, page: Rc<TreePage>) -> Rc<TreePage> {
        let bytes = page.text.len() + page.entries.len() * size_of::<PageEntry>();
        self.recent_bytes.set(self.recent_bytes.get() + bytes);
        self.recent
            .borrow_mut()
            .insert(hash.to_owned(), page.clone());
        page
    }

    /// Drops the pages that have gone unused longest. It is called only between operations, so that
    /// one which runs again finds every page that it asked for.
    pub fn trim(&self) {
        if self.recent_bytes.get() > GENERATION_BYTES {
            self.older.replace(self.recent.take());
            self.recent_bytes.set(0);
        }
    }
}
