//! Prune and retention, as `lib/gate.ts` and `lib/retention.ts` call them.

use js_sys::{Function, Promise};
use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::executor::promise;
use super::gate::GateHandle;
use super::gate_http::ExportHandle;
use super::json::parse;
use super::options::read_options;
use crate::calendar::Timestamp;
use crate::error::Result;
use crate::host::Millis;
use crate::json::to_json;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PruneOptions {
    before: Timestamp,
}

#[wasm_bindgen]
impl GateHandle {
    pub fn prune(&self, options: &JsValue) -> Result<Promise> {
        let PruneOptions { before } = read_options(options)?;
        let gate = self.0.clone();
        Ok(promise(async move {
            Ok(parse(to_json(&gate.prune(before.0).await?).as_str())?)
        }))
    }

    /// `archive` gets a file name and an `ExportHandle`. `has_file` gets a file name.
    #[wasm_bindgen(js_name = applyRetention)]
    pub fn apply_retention(
        &self,
        keep_for_ms: f64,
        archive: Function,
        has_file: Function,
    ) -> Promise {
        let gate = self.0.clone();
        promise(async move {
            let archive = |name: &str, export| {
                let named = archive.bind1(&JsValue::UNDEFINED, &name.into());
                ExportHandle::hand_to(named.unchecked_ref(), export)
            };
            let has_file = |name: &str| {
                let answer = has_file.call1(&JsValue::UNDEFINED, &name.into());
                answer.is_ok_and(|answer| answer.is_truthy())
            };
            let report = gate
                .apply_retention(keep_for_ms as Millis, &archive, &has_file)
                .await?;
            Ok(parse(to_json(&report).as_str())?)
        })
    }
}
