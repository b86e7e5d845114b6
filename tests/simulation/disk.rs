//! A store that fails: when writing, when committing, and after it has committed.

use std::cell::RefCell;
use std::rc::Rc;

use governed_tools::error::{Error, ErrorCode, Result};
use governed_tools::gate::store::{Row, Store};

use crate::world::World;

#[derive(Clone)]
pub struct Disk {
    world: Rc<World>,
    rows: Rc<RefCell<Vec<Row>>>,
    head: Rc<RefCell<Option<String>>>,
}

impl Disk {
    pub fn new(world: &Rc<World>) -> Self {
        Self { world: world.clone(), rows: Rc::default(), head: Rc::default() }
    }

    fn luck(&self) -> Result<()> {
        let fails = self.world.fails() && self.world.below(8) == 0;
        if fails { Err(Error::new(ErrorCode::StoreFailed, "disk I/O error")) } else { Ok(()) }
    }
}

impl Store for Disk {
    fn prepare(&self) -> Result<()> {
        self.luck()
    }

    fn transaction(&self, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let (length, head) = (self.rows.borrow().len(), self.head.borrow().clone());
        work().and_then(|()| self.luck()).inspect_err(|_| {
            self.rows.borrow_mut().truncate(length);
            self.head.replace(head);
        })?;
        self.luck()
    }

    fn append(&self, row: &Row) -> Result<()> {
        assert_eq!(row.seq, self.rows.borrow().len() as u64 + 1, "the chain forks");
        self.luck().map(|()| self.rows.borrow_mut().push(row.clone()))
    }

    fn last_seq(&self) -> Result<u64> {
        Ok(self.rows.borrow().len() as u64)
    }

    fn rows(&self, after: u64, session_id: &str, limit: usize) -> Result<Vec<Row>> {
        self.luck()?;
        let rows = self.rows.borrow();
        let wanted = rows
            .iter()
            .skip(after as usize)
            .filter(|row| session_id.is_empty() || row.session_id == session_id);
        Ok(wanted.take(limit).cloned().collect())
    }

    fn head(&self) -> Result<Option<String>> {
        Ok(self.head.borrow().clone())
    }

    fn set_head(&self, head: &str) -> Result<()> {
        self.luck().map(|()| _ = self.head.replace(Some(head.into())))
    }

    fn is_shared(&self) -> bool {
        true
    }

    fn is_full(&self) -> bool {
        false
    }
}
