//! A request to a route under `/api/`: its body and its query, read into types.

use std::rc::Rc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::errors::{invalid_body, malformed, refusal_saying};
use super::repeated_key::find_repeated_key;
use super::visit::{RecordPortion, Visit};
use crate::error::Result;
use crate::gate::journal::Tx;
use crate::gate::operations::listing::Paging;
use crate::gate::operations::sessions::require_short;
use crate::gate::operations::{Gate, OperationResult};
use crate::gate::users::Caller;
use crate::host::LocalFuture;
use crate::http::{JSON_TYPE, Method, Request, Response};
use crate::json::{Document, Hazard, Invalid, Json, Nulls, ObjectWriter, Value, suggestion};
use crate::limits::{REQUEST_BYTES, REQUEST_DEPTH};
use crate::makerchecker::Route;
use crate::makerchecker::routes::field_names;
use crate::makerchecker::routes::queries::PageQuery;

pub type ResponseFuture = LocalFuture<'static, Result<Response>>;

type View = Box<dyn Fn(&Tx, &str) -> OperationResult<Json>>;

/// Returns a JSON object with one member.
pub fn member<T: Serialize + ?Sized>(name: &str, value: &T) -> Json {
    ObjectWriter::default().put(name, value).finish()
}

/// Answers with what an operation returns.
pub fn reply(
    status: u16,
    body: impl Future<Output = OperationResult<Json>> + 'static,
) -> Result<ResponseFuture> {
    Ok(answer_with(status, Box::pin(body)))
}

fn answer_with(status: u16, body: LocalFuture<'static, OperationResult<Json>>) -> ResponseFuture {
    Box::pin(async move { Ok(Response::json(status, body.await?)) })
}

pub fn is_json_type(request: &Request) -> bool {
    let media_type = request
        .headers
        .get("content-type")
        .and_then(|header| header.split(';').next());
    media_type.is_some_and(|name| name.trim_ascii().eq_ignore_ascii_case(JSON_TYPE))
}

/// Returns the token of an `Authorization` header. The name of the scheme may be in any case (RFC
/// 9110).
pub fn bearer_token(request: &Request) -> Option<&str> {
    let (scheme, token) = request.headers.get("authorization")?.split_once(' ')?;
    scheme
        .eq_ignore_ascii_case("bearer")
        .then(|| token.trim_ascii())
}

pub fn parse_body<'b>(request: &Request, body: &'b [u8]) -> Result<Document<'b>> {
    let unreadable = |problem: &dyn std::fmt::Display| {
        malformed(
            400,
            "FST_ERR_CTP_INVALID_JSON_BODY",
            &format!("the body is not valid JSON: {problem}"),
        )
    };
    if request.method == Method::Get || (body.is_empty() && !is_json_type(request)) {
        return Ok(Document::default());
    } else if !is_json_type(request) {
        return Err(malformed(
            415,
            "FST_ERR_CTP_INVALID_MEDIA_TYPE",
            "the body must be application/json",
        ));
    } else if body.len() > REQUEST_BYTES {
        return Err(malformed(
            413,
            "FST_ERR_CTP_BODY_TOO_LARGE",
            "the body is over 1 MiB",
        ));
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
    match document.root().first_hazard(&[
        Hazard::LoneSurrogate,
        Hazard::NumberOverflow,
        Hazard::PrototypeKey,
    ]) {
        None => Ok(document),
        Some((Hazard::LoneSurrogate, path)) => Err(refusal_saying(
            400,
            &format!("payload contains ill-formed Unicode (unpaired surrogate) at {path}"),
        )),
        Some((Hazard::PrototypeKey, path)) => Err(unreadable(&format_args!(
            "it holds a prototype key at {path}"
        ))),
        Some((hazard, path)) => Err(invalid_body(Invalid::at(path, format!("is {hazard}")))),
    }
}

pub fn refuse_repeated_key(body: Value) -> Result<()> {
    let Some(path) = find_repeated_key(body) else {
        return Ok(());
    };
    Err(invalid_body(Invalid::at(
        path,
        "is given twice in one object",
    )))
}

/// A misspelt filter would otherwise give a list that looks filtered and is not.
pub fn refuse_unknown_filter(request: &Request, route: Route) -> Result<()> {
    let filters = route.is_read().then(|| route.strict_fields()).flatten();
    let Some(known) = filters.filter(|known| !known.is_empty()) else {
        return Ok(());
    };
    match request
        .query
        .iter()
        .find(|(name, _)| !known.contains(&name.as_str()))
    {
        Some((name, _)) => Err(refusal_saying(
            400,
            &format!("unknown filter \"{name}\"; {}", suggestion(name, known)),
        )),
        None => Ok(()),
    }
}

pub struct ApiRequest<'a> {
    pub gate: &'a Rc<Gate>,
    pub caller: &'a Rc<Caller>,
    pub http: &'a Request,
    /// The id in the path. It is empty if the route has none.
    pub id: &'a str,
    pub body: Value<'a>,
    pub visit: &'a Rc<Visit>,
    /// How much of the body is kept, if the request is a record.
    pub portion: RecordPortion,
}

impl ApiRequest<'_> {
    /// Returns the gate, the caller and the path's id, in a form that can outlive the request.
    pub fn parts(&self) -> (Rc<Gate>, Rc<Caller>, String) {
        (self.gate.clone(), self.caller.clone(), self.id.into())
    }

    pub fn decode<T: DeserializeOwned>(&self, nulls: Nulls) -> Result<T> {
        self.body.decode(nulls).map_err(invalid_body)
    }

    /// Bounds a member of the body that is free text, and would be stored.
    pub fn require_short(&self, name: &str) -> Result<()> {
        require_short(name, &self.body.get(name).text()).map_err(invalid_body)
    }

    /// Answers with what `view` makes of the state, given the id in the path.
    pub fn show(
        &self,
        view: impl Fn(&Tx, &str) -> OperationResult<Json> + 'static,
    ) -> Result<ResponseFuture> {
        Ok(self.show_boxed(Box::new(view)))
    }

    fn show_boxed(&self, view: View) -> ResponseFuture {
        let id = self.id.to_owned();
        answer_with(200, self.gate.read(self.caller, move |_, tx| view(tx, &id)))
    }

    pub fn query_text(&self, name: &str) -> Option<String> {
        self.http.query(name).map(String::from)
    }

    /// Reads the query into `T`. A parameter that is empty counts as left out.
    pub fn query<T: DeserializeOwned>(&self) -> Result<T> {
        let mut given = ObjectWriter::default();
        for name in field_names::<T>() {
            given.put_some(name, self.http.query(name));
        }
        let given = given.finish();
        let decoded = given
            .parse()
            .unwrap_or_default()
            .root()
            .decode(Nulls::Absent);
        decoded.map_err(|invalid| {
            let pointer = invalid.path().pointer();
            refusal_saying(
                400,
                &format!("{} {}", pointer.trim_start_matches('/'), invalid.problem()),
            )
        })
    }

    pub fn paging(&self) -> Result<Paging> {
        let PageQuery { cursor, limit } = self.query()?;
        Ok(Paging {
            cursor: cursor.map(|cursor| cursor.0),
            limit: limit.map(|limit| usize::try_from(limit.0).unwrap_or(usize::MAX)),
        })
    }
}
