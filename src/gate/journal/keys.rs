//! The key that a gate signs with. It changes only when the chain says so: see `rollover`.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use crate::crypto::{PublicKey, SecretKey};
use crate::error::Result;
use crate::host::Host;

pub struct Keys {
    /// A gate in memory makes its own on first use.
    current: RefCell<OnceCell<Rc<SecretKey>>>,
    /// Keys that the chain may be about to name, or may already name without this gate knowing.
    offered: RefCell<Vec<Rc<SecretKey>>>,
}

impl Keys {
    pub(super) fn new(key: Option<SecretKey>) -> Self {
        let current = key.map_or_else(OnceCell::new, |key| Rc::new(key).into());
        Self {
            current: current.into(),
            offered: RefCell::default(),
        }
    }

    pub(super) fn current(&self, host: &dyn Host) -> Result<Rc<SecretKey>> {
        let current = self.current.borrow();
        if let Some(key) = current.get() {
            return Ok(key.clone());
        }
        let mut seed = [0; 32];
        host.fill_random(&mut seed)?;
        Ok(current
            .get_or_init(|| Rc::new(SecretKey::from_seed(&seed)))
            .clone())
    }

    pub fn offer(&self, key: Rc<SecretKey>) {
        self.offered.borrow_mut().push(key);
    }

    pub fn withdraw(&self, key: &Rc<SecretKey>) {
        self.offered
            .borrow_mut()
            .retain(|offered| !Rc::ptr_eq(offered, key));
    }

    pub(super) fn offered(&self, public_hex: &str) -> Option<Rc<SecretKey>> {
        let is_wanted =
            |key: &&Rc<SecretKey>| PublicKey::from_hex(public_hex) == Some(key.public());
        self.offered.borrow().iter().find(is_wanted).cloned()
    }

    pub(super) fn take_up(&self, key: Rc<SecretKey>) {
        self.offered.take();
        self.current.replace(key.into());
    }
}
