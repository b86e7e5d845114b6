//! The places in which the command saves a store's head.

use std::rc::Rc;

use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::options::Callback;
use crate::error::Result;
use crate::gate::HeadShelf;

#[derive(Default, Deserialize)]
pub struct HostShelves {
    beside: Option<HostShelf>,
    home: Option<HostShelf>,
}

#[derive(Deserialize)]
struct HostShelf {
    name: String,
    read: Callback,
    write: Callback,
}

impl HostShelves {
    pub fn into_list(self) -> Vec<Rc<dyn HeadShelf>> {
        let shelves = [self.beside, self.home].into_iter().flatten();
        shelves.map(|shelf| Rc::new(shelf) as _).collect()
    }
}

impl HeadShelf for HostShelf {
    fn name(&self) -> &str {
        &self.name
    }

    fn read(&self, store_id: &str) -> Result<Option<String>> {
        let text = self.read.0.call1(&JsValue::UNDEFINED, &store_id.into());
        Ok(text.map_err(thrown)?.as_string())
    }

    fn write(&self, store_id: &str, head: &str) -> Result<()> {
        self.write
            .0
            .call2(&JsValue::UNDEFINED, &store_id.into(), &head.into())
            .map(drop)
            .map_err(thrown)
    }
}
