//! A request to a MakerChecker route, and the ways in which one is refused.

use serde::de::DeserializeOwned;

use crate::error::{Error, ErrorResponse, Result};
use crate::gate::Gate;
use crate::gate::journal::Tx;
use crate::gate::users::Caller;
use crate::http::{JSON_TYPE, Method, Request, Response};
use crate::ids::is_uuid;
use crate::json::{Document, Hazard, Invalid, Json, Nulls, ObjectWriter, Value};
use crate::limits::{REQUEST_BYTES, REQUEST_DEPTH};
use crate::object;

#[inline(never)]
pub fn refusal(status: u16, body: Json) -> Error {
    Error::Api(Box::new(ErrorResponse { status, body: body.into_string(), retry_after_ms: None }))
}

#[inline(never)]
pub fn domain(status: u16, message: &str) -> Error {
    refusal(status, object! { "error": message })
}

pub fn not_found(kind: &str) -> Error {
    domain(404, &format!("{kind} not found"))
}

/// In the shape that the server's framework gives, which callers read `code` and `message` from.
#[inline(never)]
fn malformed(status: u16, code: &str, message: &str) -> Error {
    let error = match status {
        413 => "Payload Too Large",
        415 => "Unsupported Media Type",
        _ => "Bad Request",
    };
    refusal(status, object! { "statusCode": status, "code": code, "error": error, "message": message })
}

#[inline(never)]
pub fn invalid(invalid: Invalid) -> Error {
    malformed(400, "FST_ERR_VALIDATION", &format!("body{} {}", invalid.path().pointer(), invalid.problem()))
}

pub fn require(holds: bool, field: &str, problem: &str) -> Result<()> {
    Invalid::unless(holds, field, problem).map_err(invalid)
}

pub fn require_uuid(field: &str, id: &str) -> Result<()> {
    require(is_uuid(id), field, "must be a UUID in lower case")
}

/// An answer with one member.
pub fn answer<T: serde::Serialize + ?Sized>(status: u16, name: &str, value: &T) -> Result<Response> {
    Ok(Response::json(status, ObjectWriter::default().put(name, value).finish()))
}

pub fn is_json_type(request: &Request) -> bool {
    let media_type = request.headers.get("content-type").and_then(|header| header.split(';').next());
    media_type.is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(JSON_TYPE))
}

pub fn read_body<'b>(request: &Request, body: &'b [u8]) -> Result<Option<Document<'b>>> {
    let unreadable = |problem: &dyn std::fmt::Display| {
        malformed(400, "FST_ERR_CTP_INVALID_JSON_BODY", &format!("the body is not valid JSON: {problem}"))
    };
    if request.method == Method::Get || (body.is_empty() && !is_json_type(request)) {
        return Ok(None);
    } else if !is_json_type(request) {
        return Err(malformed(415, "FST_ERR_CTP_INVALID_MEDIA_TYPE", "the body must be application/json"));
    } else if body.len() > REQUEST_BYTES {
        return Err(malformed(413, "FST_ERR_CTP_BODY_TOO_LARGE", "the body is over 1 MiB"));
    } else if body.is_empty() {
        return Err(malformed(
            400,
            "FST_ERR_CTP_EMPTY_JSON_BODY",
            "the body is empty, but its type is application/json",
        ));
    }
    let text = std::str::from_utf8(body).map_err(|_| unreadable(&"it is not UTF-8"))?;
    let document = Document::parse(text.trim_start_matches('\u{feff}'), REQUEST_DEPTH)
        .map_err(|error| unreadable(&error))?;
    match document.root().first_hazard(&[Hazard::LoneSurrogate, Hazard::NumberOverflow, Hazard::PrototypeKey])
    {
        None => Ok(Some(document)),
        Some((Hazard::LoneSurrogate, path)) => {
            Err(domain(400, &format!("payload contains ill-formed Unicode (unpaired surrogate) at {path}")))
        }
        Some((Hazard::PrototypeKey, path)) => {
            Err(unreadable(&format_args!("it holds a prototype key at {path}")))
        }
        Some((hazard, path)) => Err(invalid(Invalid::at(path, format!("is {hazard}")))),
    }
}

pub struct Call<'a> {
    pub gate: &'a Gate,
    pub caller: &'a Caller,
    pub request: &'a Request,
    /// From the path; empty where the route has none.
    pub id: &'a str,
    pub body: Value<'a>,
}

impl<'a> Call<'a> {
    pub fn new(
        gate: &'a Gate,
        caller: &'a Caller,
        request: &'a Request,
        id: &'a str,
        body: Option<&'a Document>,
    ) -> Result<Self> {
        if !id.is_empty() && !is_uuid(id) {
            return Err(malformed(400, "FST_ERR_VALIDATION", "params/id must be a UUID in lower case"));
        }
        Ok(Self { gate, caller, request, id, body: body.map_or(Value::MISSING, Document::root) })
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Result<T> {
        self.body.decode(Nulls::Refused).map_err(invalid)
    }

    /// For bodies that hold payloads, which are not decoded.
    pub fn require_only(&self, known: &[&str]) -> Result<()> {
        if !self.body.is_object() {
            return Err(invalid(Invalid::at(Default::default(), "must be an object")));
        }
        match self.body.members().find(|(key, _)| !known.iter().any(|name| key.is(name))) {
            Some((key, _)) => require(false, &key.text(), "is not a known field"),
            None => Ok(()),
        }
    }

    pub fn text(&self, field: &str) -> Result<std::borrow::Cow<'a, str>> {
        let text = self.body.get(field).as_str().filter(|text| !text.is_empty());
        text.ok_or_else(|| invalid(Invalid::field(field, "must be a string that is not empty")))
    }

    pub fn require_admin(&self) -> Result<()> {
        if self.caller.is_admin() { Ok(()) } else { Err(domain(403, "admin privileges required")) }
    }

    /// Commits as an administrator, and gives the id of what `work` made or changed.
    pub fn administer(&self, work: &mut dyn FnMut(&mut Tx) -> Result<String>) -> Result<String> {
        self.require_admin()?;
        self.gate.write(self.caller, work)
    }
}
