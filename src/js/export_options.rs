//! The options of `exportBundle` and `exportStream`.

use serde::Deserialize;
use wasm_bindgen::prelude::*;

use super::options::{Opaque, read_options};
use crate::error::{Error, Result};
use crate::gate::{ExportRequest, Reveal};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ExportOptions {
    session_id: Option<String>,
    chain: Option<String>,
    reveal: Option<Opaque>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SubjectOption {
    subject: String,
}

fn reveal(Opaque(value): Opaque) -> Result<Reveal> {
    if value == "all" {
        return Ok(Reveal::All);
    }
    match read_options(&value) {
        Ok(SubjectOption { subject }) if !subject.is_empty() => Ok(Reveal::About(subject)),
        _ => Err(Error::invalid_option(
            "reveal",
            "must be \"all\", or { subject } with a text that is not empty",
        )),
    }
}

pub(super) fn export_request(options: &JsValue) -> Result<ExportRequest> {
    let options: ExportOptions = read_options(options)?;
    Ok(ExportRequest {
        session_id: options.session_id,
        chain: options.chain,
        reveal: options.reveal.map(reveal).transpose()?,
    })
}
