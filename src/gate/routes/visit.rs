//! One request's use of its caller's share, from the acceptance of its key until its answer has left.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;

use super::Connection;
use super::errors::throttled;
use super::toll::{Fare, Toll};
use crate::error::{Error, Result};
use crate::gate::operations::Gate;
use crate::gate::shares::{
    Bound, Patience, Pool, Reservation, Share, Throttled, has_bounded_scans,
};
use crate::gate::users::Caller;
use crate::http::{Method, Request};
use crate::json::Value;
use crate::makerchecker::wire::PaymentOutcome;

/// A body or an answer this small costs no more than its connection does. It takes no room, so slow
/// transfers cannot hold up ordinary checks.
const SMALL_BYTES: usize = 64 << 10;
/// The wait that is advised when a pool is full. It is a guess, since nobody can tell when there
/// will be room again.
const NO_ROOM_WAIT_MS: u32 = 1_000;

/// The way by which the request came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// The caller is code in this process. It has no rate limit, and waits for room for as long as
    /// that takes.
    Process,
    Http,
}

impl Channel {
    /// Only a caller in process is known before a key is read.
    pub fn of(known: Option<&Rc<Caller>>) -> Self {
        if known.is_some() {
            Self::Process
        } else {
            Self::Http
        }
    }
}

/// How a refusal is worded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Api,
    Payments,
}

/// A reservation of the same bytes in both the user's pool and the gate's.
struct Room {
    own: Reservation,
    common: Reservation,
}

/// One request's hold on its caller's share. Dropping it gives back all that it holds.
pub struct Visit {
    gate: Rc<Gate>,
    pub(super) caller: Rc<Caller>,
    share: Rc<Share>,
    channel: Channel,
    dialect: Dialect,
    body: Cell<Option<Room>>,
    answer: Cell<Option<Room>>,
    scan_turn: Cell<Option<Reservation>>,
    /// The check's id, if this request is let past the rate limit as that check's first record.
    recording: Cell<Option<String>>,
}

/// How much of a record is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordPortion {
    Whole,
    /// Only the outcome is kept, with a stand-in for a long output or error.
    Outcome,
}

impl Visit {
    pub(super) fn new(
        gate: &Rc<Gate>,
        caller: &Rc<Caller>,
        channel: Channel,
        dialect: Dialect,
    ) -> Result<Self> {
        Ok(Self {
            gate: gate.clone(),
            caller: caller.clone(),
            share: gate.share_of(caller)?,
            channel,
            dialect,
            body: None.into(),
            answer: None.into(),
            scan_turn: None.into(),
            recording: None.into(),
        })
    }

    fn refusal(&self, why: Throttled) -> Error {
        throttled(why, self.dialect)
    }

    fn no_room(&self, bound: Bound) -> Error {
        self.refusal(Throttled {
            bound,
            wait_ms: NO_ROOM_WAIT_MS,
        })
    }

    fn over_rate(&self, body_bytes: usize) -> Result<Option<Throttled>> {
        match self.gate.rate_limit() {
            Some(limit) if self.channel == Channel::Http => {
                Ok(self
                    .share
                    .throttled(self.gate.journal.now()?, limit, body_bytes))
            }
            _ => Ok(None),
        }
    }

    fn require_rate(&self, body_bytes: usize) -> Result<()> {
        self.over_rate(body_bytes)?
            .map_or(Ok(()), |why| Err(self.refusal(why)))
    }

    /// Adds to what the caller has used of the rate limit, even past it.
    pub fn charge(&self, requests: usize, bytes: usize) -> Result<()> {
        if let (Some(limit), Channel::Http) = (self.gate.rate_limit(), self.channel) {
            self.share
                .charge(self.gate.journal.now()?, limit, requests, bytes);
        }
        Ok(())
    }

    /// Counts the request, or refuses it. One that is refused is not counted.
    pub(super) fn count(&self, body_bytes: usize) -> Result<()> {
        self.require_rate(body_bytes)?;
        self.charge(1, body_bytes)
    }

    fn patience(&self) -> Patience {
        if self.channel == Channel::Process {
            Patience::Endless
        } else {
            Patience::Brief
        }
    }

    /// Reserves room in both pools. The user's own comes first, so that a request that waits for it
    /// holds none of the common pool.
    async fn room_in(
        &self,
        [own, common]: [&Rc<Pool>; 2],
        bytes: usize,
        patience: Patience,
    ) -> Option<Room> {
        let host = &*self.gate.host;
        Some(Room {
            own: own.reserve(host, bytes, patience).await?,
            common: common.reserve(host, bytes, patience).await?,
        })
    }

    /// Waits until a body of at most `limit` bytes may be read. It stays unread meanwhile, which slows its sender.
    pub(super) async fn expect_body(
        &self,
        request: &Request,
        limit: usize,
        fare: Fare,
    ) -> Result<()> {
        let declared = request
            .headers
            .get("content-length")
            .and_then(|length| length.parse::<u64>().ok());
        let expected = match declared {
            _ if request.method == Method::Get => 0,
            _ if request.headers.get("transfer-encoding").is_some() => limit,
            declared => declared.unwrap_or(0).min(limit as u64) as usize,
        };
        if fare == Fare::Counted {
            self.require_rate(expected)?;
        }
        if expected <= SMALL_BYTES || fare == Fare::Stop {
            return Ok(());
        }
        // Otherwise a key that has been revoked could go on filling its user's share.
        self.gate.refresh(&self.caller).await?;
        let patience = if fare == Fare::Outcome {
            Patience::Endless
        } else {
            self.patience()
        };
        let room = self
            .room_in(
                [&self.share.bodies, &self.gate.shares.bodies],
                expected,
                patience,
            )
            .await;
        self.body
            .set(Some(room.ok_or_else(|| self.no_room(Bound::Bodies))?));
        Ok(())
    }

    /// The rate limit is checked again, since many requests may have been waiting for their bodies
    /// at once.
    pub(super) fn received_body(&self, bytes: usize, fare: Fare) -> Result<()> {
        if let Some(mut room) = self.body.take().filter(|_| bytes > SMALL_BYTES) {
            room.own.resize(bytes);
            room.common.resize(bytes);
            self.body.set(Some(room));
        }
        self.gate.require_not_closed()?;
        if fare == Fare::Counted {
            self.count(bytes)
        } else {
            Ok(())
        }
    }

    /// Reads one byte more than `limit`, so that a body over the limit can be detected.
    pub(super) async fn read_body<'c>(
        &self,
        request: &Request,
        connection: &'c dyn Connection,
        limit: usize,
        fare: Fare,
    ) -> Result<Cow<'c, [u8]>> {
        self.expect_body(request, limit, fare).await?;
        let body = if request.method == Method::Get {
            Cow::default()
        } else {
            connection.read_body(limit + 1).await?
        };
        self.received_body(body.len(), fare)?;
        Ok(body)
    }

    /// Gives back the body's room, for a visit that is kept to be charged later.
    pub fn release_body(&self) {
        self.body.take();
    }

    /// Past the rate limit only an allowed call's first record is taken, and its bytes hold back later requests.
    pub(super) async fn count_record(
        &self,
        session_id: &str,
        check_id: &dyn Fn() -> Result<String>,
        body_bytes: usize,
    ) -> Result<RecordPortion> {
        let Some(why) = self.over_rate(body_bytes)? else {
            return self.charge(1, body_bytes).map(|()| RecordPortion::Whole);
        };
        let id = check_id()?;
        // Records that arrive together would each find that the check has none yet.
        if !self.share.recording.borrow_mut().insert(id.clone()) {
            return Err(self.refusal(why));
        }
        self.recording.set(Some(id.clone()));
        let session_id = session_id.to_owned();
        let is_awaited = self.gate.read(&self.caller, move |_, tx| {
            Ok(tx.state.call(&session_id, &id)?.is_some())
        });
        if !is_awaited.await? {
            return Err(self.refusal(why));
        }
        // A caller could save up cheap allows, and then write a mebibyte for each as fast as the disk takes it.
        let now = self.gate.journal.now()?;
        if self
            .gate
            .rate_limit()
            .is_some_and(|limit| self.share.is_overdrawn(now, limit))
        {
            return Ok(RecordPortion::Outcome);
        }
        self.charge(0, body_bytes).map(|()| RecordPortion::Whole)
    }

    /// Past the rate limit only the repeat of an allowed payment is taken, since that is how a lost answer
    /// is recovered and an unknown outcome is ended. It decides nothing anew.
    pub(super) async fn count_payment(&self, payment: Value<'_>, body_bytes: usize) -> Result<()> {
        use PaymentOutcome::{Allowed, Executed, OutcomeUnknown};
        let Some(why) = self.over_rate(body_bytes)? else {
            return self.charge(1, body_bytes);
        };
        let nonce = payment.get("nonce").text().into_owned();
        let earlier = self.gate.read(&self.caller, move |_, tx| {
            Ok(tx.state.payment_with_nonce(&nonce)?)
        });
        let is_repeat = earlier.await?.is_some_and(|earlier| {
            matches!(earlier.outcome(), Allowed | Executed | OutcomeUnknown)
                && payment
                    .canonical_hash()
                    .is_ok_and(|hash| hash == earlier.request_hash)
        });
        if is_repeat {
            Ok(())
        } else {
            Err(self.refusal(why))
        }
    }

    /// Waits until the route's work may begin.
    pub(super) async fn begin(&self, toll: Toll) -> Result<()> {
        if toll.is_scan && has_bounded_scans(&self.caller) {
            let turn = self
                .share
                .scan_turn
                .reserve(&*self.gate.host, 1, Patience::Brief)
                .await;
            self.scan_turn
                .set(Some(turn.ok_or_else(|| self.no_room(Bound::Scans))?));
            if let Some(why) = self.share.scans_throttled(self.gate.journal.now()?) {
                return Err(self.refusal(why));
            }
        }
        self.expect_answer(toll.answer_bytes).await
    }

    /// Sets aside this much for the answer. What was set aside before is given back first, so that two
    /// requests never wait for each other.
    pub(super) async fn expect_answer(&self, bytes: usize) -> Result<()> {
        self.answer.take();
        if bytes > 0 {
            let room = self.room_in(
                [&self.share.answers, &self.gate.shares.answers],
                bytes,
                self.patience(),
            );
            self.answer.set(Some(
                room.await.ok_or_else(|| self.no_room(Bound::Answers))?,
            ));
        }
        Ok(())
    }

    /// An answer takes memory until its caller has read it. That time is the caller's to choose, so it
    /// counts against the caller's share alone.
    pub(super) fn hold_answer(&self, bytes: usize, connection: &dyn Connection) {
        let Some(Room { mut own, .. }) = self.answer.take().filter(|_| bytes > SMALL_BYTES) else {
            return;
        };
        let Some(sent) = connection.when_sent() else {
            return;
        };
        own.resize(bytes);
        self.gate.host.spawn(Box::pin(async move {
            sent.await;
            drop(own);
        }));
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if let Some(check_id) = self.recording.take() {
            self.share.recording.borrow_mut().remove(&check_id);
        }
    }
}
