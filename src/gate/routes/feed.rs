//! The route of the feed of all events.

use super::errors::refusal_saying;
use super::request::{ApiRequest, ResponseFuture, reply};
use crate::error::Result;
use crate::gate::operations::feed::FeedCursor;
use crate::gate::operations::listing::Paging;
use crate::json::to_json;
use crate::makerchecker::wire::EventQuery;

pub fn events(request: &ApiRequest) -> Result<ResponseFuture> {
    let (gate, caller, _) = request.parts();
    let EventQuery { cursor, limit } = request.query()?;
    let cursor = cursor
        .map_or(Some(FeedCursor::default()), |text| FeedCursor::parse(&text))
        .ok_or_else(|| refusal_saying(400, "cursor must be a page's next, or an event's seq"))?;
    let paging = Paging {
        cursor: None,
        limit: limit.map(|limit| usize::try_from(limit.0).unwrap_or(usize::MAX)),
    };
    reply(200, async move {
        Ok(to_json(&gate.events(&caller, cursor, paging).await?))
    })
}
