//! The `auth` option, and the helpers of `governed-tools/sbo3l/auth`.

use js_sys::{Function, Promise};
use wasm_bindgen::prelude::*;

use crate::error::{Error, Result};
use crate::http::bearer;
use crate::js::errors::property;
use crate::js::executor::{awaited, promise};
use crate::js::json::parse;
use crate::js::text::{text_or_empty, text_within};
use crate::limits::REQUEST_BYTES;
use crate::sbo3l::jwt;

pub(super) enum Auth {
    /// The header's whole value, if there is to be one.
    Fixed(Option<String>),
    Supplied {
        supplier: Function,
        config: JsValue,
    },
}

fn invalid(problem: &str) -> Error {
    Error::invalid_option("auth", problem)
}

fn header_of(token: &JsValue) -> Result<Option<String>> {
    let token = text_within(token, REQUEST_BYTES)
        .ok_or_else(|| invalid("must give a string as its token"))?;
    // A token read from a file ends in a line break, which `fetch` too would drop.
    bearer("auth", token.trim_ascii_end()).map(Some)
}

impl Auth {
    pub fn read(config: JsValue) -> Result<Self> {
        if config.is_string() {
            return header_of(&config).map(Self::Fixed);
        }
        match property(&config, "kind").as_string().as_deref() {
            None if config.is_undefined() => Ok(Self::Fixed(None)),
            Some("none") => Ok(Self::Fixed(None)),
            Some("bearer" | "jwt") => header_of(&property(&config, "token")).map(Self::Fixed),
            Some("jwt-supplier") => match property(&config, "supplier").dyn_into() {
                Ok(supplier) => Ok(Self::Supplied { supplier, config }),
                Err(_) => Err(invalid("must have a function as its supplier")),
            },
            _ => Err(invalid(
                "must be a token, or have the kind bearer, jwt, jwt-supplier or none",
            )),
        }
    }

    pub async fn header(&self) -> Result<Option<String>> {
        match self {
            Self::Fixed(header) => Ok(header.clone()),
            Self::Supplied { supplier, config } => {
                header_of(&awaited(supplier.call0(config)).await?)
            }
        }
    }
}

#[wasm_bindgen(js_name = authHeader)]
pub fn auth_header(config: JsValue) -> Promise {
    promise(async { Ok(Auth::read(config)?.header().await?.into()) })
}

#[wasm_bindgen(js_name = decodeJwtClaims)]
pub fn decode_jwt_claims(token: &JsValue) -> Result<JsValue> {
    parse(jwt::decode_claims(&text_or_empty(token))?.root().raw())
}

#[wasm_bindgen(js_name = assertJwtSubMatches)]
pub fn assert_jwt_sub_matches(token: &JsValue, agent_id: &JsValue) -> Result<()> {
    jwt::assert_subject(&text_or_empty(token), &text_or_empty(agent_id))
}
