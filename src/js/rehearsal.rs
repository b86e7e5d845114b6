//! `testPolicy` and `replayPolicy`, for `lib/rehearsal.ts`.

use js_sys::Promise;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

use super::errors::thrown;
use super::executor::promise;
use super::gate::GateHandle;
use super::host::host;
use super::json::{document, parse, to_js};
use super::options::{Callback, read_options};
use crate::audit::ReadsSources;
use crate::error::{ErrorCode, Result};
use crate::gate::rehearsal::{self, BundleReplay, Replay};
use crate::json::to_json;

/// `parts` is `{ policy, tests }`, so that the path of a mistake says which of them holds it.
#[wasm_bindgen(js_name = testPolicy)]
pub fn test_policy(parts: &JsValue) -> Result<JsValue> {
    let parts = document(parts, "argument", ErrorCode::InvalidArgument)?;
    to_js(&rehearsal::test_policy(&host(), parts.root())?)
}

/// Starts a replay under the policy in `parts`, which is `{ policy }`.
fn replay_under(parts: &JsValue) -> Result<Replay> {
    Replay::new(
        host(),
        document(parts, "policy", ErrorCode::InvalidPolicy)?
            .root()
            .get("policy"),
    )
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ReplayOptions {
    on_progress: Option<Callback>,
}

#[derive(Serialize)]
struct ReplayProgress {
    bytes: u64,
    events: u64,
}

#[wasm_bindgen(js_name = replayGate)]
pub fn replay_gate(parts: &JsValue, gate: &GateHandle, options: &JsValue) -> Result<Promise> {
    let ReplayOptions { on_progress } = read_options(options)?;
    let replay = replay_under(parts)?;
    let gate = gate.0.clone();
    let progress = move |bytes: u64, events: u64| match &on_progress {
        Some(Callback(listener)) => {
            let progress = to_js(&ReplayProgress { bytes, events })?;
            listener
                .call1(&JsValue::UNDEFINED, &progress)
                .map(drop)
                .map_err(thrown)
        }
        None => Ok(()),
    };
    Ok(promise(async move {
        Ok(parse(
            to_json(&replay.of_gate(&gate, &progress).await?).as_str(),
        )?)
    }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct BundleReplayOptions {
    expected_public_key_pem: Option<String>,
    #[expect(dead_code, reason = "TypeScript calls it, as it reads the chunks")]
    on_progress: Option<Callback>,
}

/// `ReadsSources` says how it is fed.
#[wasm_bindgen]
pub struct BundleReplayHandle(BundleReplay);

#[wasm_bindgen]
impl BundleReplayHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(parts: &JsValue, bundles: usize, options: &JsValue) -> Result<Self> {
        let options: BundleReplayOptions = read_options(options)?;
        Ok(Self(BundleReplay::new(
            replay_under(parts)?,
            bundles,
            options.expected_public_key_pem,
        )?))
    }

    pub fn wants(&self) -> Option<usize> {
        self.0.wants()
    }

    pub fn end(&mut self) {
        self.0.end();
    }

    pub fn push(&mut self, chunk: &[u8]) -> bool {
        self.0.push(chunk)
    }

    pub fn events(&self) -> f64 {
        self.0.events() as f64
    }

    /// Returns the result, and frees the handle.
    pub fn finish(self) -> Result<JsValue> {
        parse(to_json(&self.0.finish()?).as_str())
    }
}
