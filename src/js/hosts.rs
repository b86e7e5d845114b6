//! The decisions of the hook and the MCP gateway, for `lib/hosts.ts`.

use std::rc::Rc;

use js_sys::{JsString, Promise};
use wasm_bindgen::prelude::*;

use super::client::ClientHandle;
use super::errors::thrown;
use super::executor::promise;
use super::govern::outcome_of;
use super::host::host;
use super::text::{copy_in, text_or_empty};
use crate::error::{Error, ErrorCode, Result};
use crate::hosts::hook::{self, AllowedCall};
use crate::hosts::kept::{self, Folder, Held, Mirror, Shelf, Unsent};
use crate::hosts::pins;
use crate::json::Document;
use crate::limits::BUNDLE_DEPTH;

fn parsed<'t>(text: &'t str, what: &str) -> Result<Document<'t>> {
    Document::parse(text, BUNDLE_DEPTH).map_err(|problem| {
        Error::new(
            ErrorCode::InvalidInput,
            format!("{what} cannot be read: {problem}"),
        )
    })
}

#[wasm_bindgen(js_name = pinnedKeys)]
pub fn pinned_keys() -> Vec<String> {
    pins::PINNED_KEYS.map(String::from).into()
}

#[wasm_bindgen(js_name = pinOf)]
pub fn pin_of(tool: &JsString) -> Result<String> {
    Ok(pins::pin_of(parsed(&copy_in(tool), "the tool")?.root()).into_string())
}

#[wasm_bindgen(js_name = isAsPinned)]
pub fn is_as_pinned(pin: &JsString, tool: &JsString) -> bool {
    match (
        parsed(&copy_in(pin), "the pin"),
        parsed(&copy_in(tool), "the tool"),
    ) {
        (Ok(pin), Ok(tool)) => pins::is_as_pinned(pin.root(), tool.root()),
        _ => false,
    }
}

/// Returns whether a tool ran with other arguments than were checked. Both values are JSON text.
#[wasm_bindgen(js_name = inputDiffers)]
pub fn input_differs(checked: &JsValue, input: &JsValue) -> bool {
    hook::input_differs(&text_or_empty(checked), &text_or_empty(input))
}

#[wasm_bindgen(js_name = keptFolderName)]
pub fn kept_folder_name(gate: &str, agent: &str) -> String {
    kept::folder_name(gate, agent)
}

#[wasm_bindgen]
extern "C" {
    /// The `PrivateFolder` of `cli/kept/private-folder.ts`.
    pub type PrivateFolder;

    #[wasm_bindgen(method, catch, js_name = names)]
    fn list_files(this: &PrivateFolder) -> Result<Vec<String>, JsValue>;
    #[wasm_bindgen(method, catch, js_name = size)]
    fn file_size(this: &PrivateFolder, name: &str) -> Result<usize, JsValue>;
    #[wasm_bindgen(method, catch, js_name = read)]
    fn read_file(this: &PrivateFolder, name: &str) -> Result<JsString, JsValue>;
    #[wasm_bindgen(method, catch, js_name = write)]
    fn write_file(this: &PrivateFolder, name: &str, text: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = rename)]
    fn rename_file(this: &PrivateFolder, from: &str, to: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method, catch, js_name = remove)]
    fn remove_file(this: &PrivateFolder, name: &str) -> Result<(), JsValue>;
}

impl Folder for PrivateFolder {
    fn names(&self) -> Result<Vec<String>> {
        self.list_files().map_err(thrown)
    }

    fn size(&self, name: &str) -> Result<usize> {
        self.file_size(name).map_err(thrown)
    }

    fn read(&self, name: &str) -> Result<String> {
        Ok(copy_in(&self.read_file(name).map_err(thrown)?))
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        self.write_file(name, text).map_err(thrown)
    }

    fn rename(&self, from: &str, to: &str) -> Result<()> {
        self.rename_file(from, to).map_err(thrown)
    }

    fn remove(&self, name: &str) -> Result<()> {
        self.remove_file(name).map_err(thrown)
    }
}

#[wasm_bindgen]
pub struct ShelfHandle(Rc<Shelf>);

#[wasm_bindgen]
impl ShelfHandle {
    #[wasm_bindgen(constructor)]
    pub fn new(folder: PrivateFolder) -> Self {
        Self(Rc::new(Shelf::new(host(), Rc::new(folder))))
    }

    #[wasm_bindgen(js_name = noteAllowed)]
    pub fn note_allowed(
        &self,
        client: &ClientHandle,
        secret: &str,
        call_ref: &str,
        session_id: String,
        check_id: String,
        input: &JsValue,
    ) {
        let call = AllowedCall {
            session_id,
            check_id,
            input_tag: hook::tag_of_input(secret, call_ref, &text_or_empty(input)),
            keep: client.outbox.strictest_keep(),
        };
        hook::note_allowed(&self.0, call_ref, &call);
    }

    #[wasm_bindgen(js_name = keepOutcome)]
    pub fn keep_outcome(
        &self,
        secret: &str,
        call_ref: &str,
        input: &JsValue,
        output: Option<JsString>,
        failure: Option<String>,
    ) -> Option<HeldHandle> {
        let outcome = outcome_of(output, failure, None);
        let held = hook::keep_outcome(&self.0, secret, call_ref, &text_or_empty(input), outcome)?;
        Some(HeldHandle {
            is_kept: held.is_kept(),
            held: Some(held),
        })
    }

    pub fn mirror(&self) -> MirrorHandle {
        MirrorHandle(Mirror::new(self.0.clone()))
    }

    /// Resolves to sentences about what was refused or dropped.
    pub fn deliver(&self, client: &ClientHandle, within_ms: u32) -> Promise {
        let shelf = self.0.clone();
        let proxy = client.proxy.clone();
        let client = client.client.clone();
        promise(async move {
            let undelivered = shelf.deliver(&client, &*proxy, within_ms).await;
            Ok(undelivered.sentences().into())
        })
    }
}

#[wasm_bindgen]
pub struct HeldHandle {
    held: Option<Held>,
    #[wasm_bindgen(readonly, js_name = isKept)]
    pub is_kept: bool,
}

#[wasm_bindgen]
impl HeldHandle {
    /// Sends the record. Resolves to `undefined` on success, and to the error if the gate refuses
    /// it. Rejects if the gate may take the record later.
    pub fn send(&mut self, client: &ClientHandle) -> Promise {
        let held = self.held.take();
        let proxy = client.proxy.clone();
        promise(async move {
            let Some(held) = held else {
                return Ok(JsValue::UNDEFINED);
            };
            match held.send(&*proxy).await {
                Ok(()) => Ok(JsValue::UNDEFINED),
                Err(Unsent::Refused(error)) => Ok(error.into()),
                Err(Unsent::Delayed(error)) => Err(error.into()),
            }
        })
    }

    /// Frees the record for a later process. One that is being sent stays held, since the gate may yet store it.
    pub fn leave(&mut self) {
        self.held = None;
    }
}

#[wasm_bindgen]
pub struct MirrorHandle(Mirror);

#[wasm_bindgen]
impl MirrorHandle {
    pub fn follow(&mut self, client: &ClientHandle) {
        self.0.follow(&client.outbox);
    }

    pub fn leave(self, client: &ClientHandle, unclosed_session: Option<String>) -> Result<usize> {
        self.0.leave(&client.outbox, unclosed_session)
    }
}
