//! Reads the command's config file for `lib/config-file.ts`.

use wasm_bindgen::prelude::*;

use super::json::{document, parse};
use crate::config::{CommandSettings, HookSection, McpSettings};
use crate::error::{Error, ErrorCode, Result};
use crate::json::{Invalid, Json, Value, to_json};
use crate::object;

/// Passes `value` to `read` as JSON, and parses its answer. A mistake is thrown with its path.
fn answer(value: &JsValue, read: &dyn Fn(Value) -> Result<Json, Invalid>) -> Result<JsValue> {
    let answer = read(document(value, "config", ErrorCode::InvalidOption)?.root())
        .map_err(|invalid| Error::invalid(ErrorCode::InvalidOption, "config", &invalid))?;
    parse(answer.as_str())
}

#[wasm_bindgen(js_name = readCommandSettings)]
pub fn read_command_settings(config: &JsValue) -> Result<JsValue> {
    let origin_of = |text: &str| web_sys::Url::new(text).ok().map(|url| url.origin());
    answer(config, &|config| {
        Ok(to_json(&CommandSettings::read(config, &origin_of)?))
    })
}

/// Returns a section's settings, together with those of its `names` that the policy in `parts` does
/// not declare.
fn section(settings: Json, names: &McpSettings, parts: Value) -> Json {
    let policy = parts.get("policy");
    let undeclared = if policy.is_missing() {
        Vec::new()
    } else {
        names.undeclared_in(policy)
    };
    let as_json =
        |invalid: &Invalid| object! { "path": invalid.path(), "problem": invalid.problem() };
    object! { "settings": settings, "undeclared": undeclared.iter().map(as_json).collect::<Vec<_>>() }
}

/// Reads the config's `mcp` section. `parts` is `{ mcp, policy? }`, since the policy may come from
/// a file of its own.
#[wasm_bindgen(js_name = readMcpSection)]
pub fn read_mcp_section(parts: &JsValue) -> Result<JsValue> {
    answer(parts, &|parts| {
        let settings =
            McpSettings::read(parts.get("mcp")).map_err(|invalid| invalid.under("mcp"))?;
        Ok(section(to_json(&settings), &settings, parts))
    })
}

/// Reads the config's `hook` section. `parts` is `{ hook, policy? }`.
#[wasm_bindgen(js_name = readHookSection)]
pub fn read_hook_section(parts: &JsValue) -> Result<JsValue> {
    answer(parts, &|parts| {
        let (settings, names) =
            HookSection::read(parts.get("hook")).map_err(|invalid| invalid.under("hook"))?;
        Ok(section(to_json(&settings), &names, parts))
    })
}
