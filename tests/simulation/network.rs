//! A transport that drops, delays and garbles requests and answers, and a gateway that refuses some.

use std::rc::Rc;

use governed_tools::error::{Error, ErrorKind, Result, Thrown};
use governed_tools::host::{Host, LocalFuture, Notifier};
use governed_tools::http::{Request, Response, SignalUse, Transport};

use crate::world::World;

const STRANGE_ANSWERS: [&str; 6] = [
    "",
    "null",
    "{}",
    "<html>Please sign in</html>",
    r#"{"allowed":"false"}"#,
    r#"{"allowed":true}"#,
];

pub struct Network {
    pub world: Rc<World>,
    pub server: Server,
}

/// Gets the request, and a future that ends if its sender hangs up.
pub type Server = Box<dyn Fn(Request, LocalFuture<'static, ()>) -> LocalFuture<'static, Response>>;

struct HangUpOnDrop(Option<Notifier>);

impl Drop for HangUpOnDrop {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|hang_up| hang_up());
    }
}

pub fn thrown(message: &str, code: Option<String>, status: Option<u16>) -> Error {
    ErrorKind::Thrown(Thrown {
        value: Rc::new(()),
        message: message.into(),
        code,
        status,
    })
    .into()
}

fn cut_short(text: &mut String, world: &World) {
    *text = text
        .chars()
        .take(world.below(text.chars().count().max(1) as u64) as usize)
        .collect();
}

impl Network {
    async fn exchange(&self, request: &Request) -> Result<Response> {
        let world = &self.world;
        let path = request.path.clone();
        let query = request.query.clone();
        let headers = request.headers.clone();
        let mut sent = Request {
            method: request.method,
            path,
            query,
            headers,
            body: request.body.clone(),
            is_long: false,
        };
        let mut delay_ms = 20;
        match world.fails().then(|| world.below(5)) {
            Some(0) => return Err(thrown("connection refused", None, None)),
            Some(1) => return Ok(Response::text(429, "slow down").with_header("retry-after", "2")),
            Some(2) => return Ok(Response::text(503, "no upstream")),
            Some(3) => sent.body.iter_mut().for_each(|body| cut_short(body, world)),
            Some(_) => delay_ms = 45_000,
            None => {}
        }
        // The server goes on with a request whether or not its sender still waits.
        let (hang_up, when_gone) = world.oneshot();
        // A proxy in between may keep the server from noticing.
        let _connection = HangUpOnDrop((world.below(3) > 0).then_some(hang_up));
        let served = (self.server)(sent, when_gone);
        let clock = world.clone();
        let arriving = async move {
            clock.pause(delay_ms).await;
            served.await
        };
        let mut response = world.start(arriving).await;
        match world.fails().then(|| world.below(6)) {
            Some(0) => return Err(thrown("connection reset", None, None)),
            Some(1) => {
                return Ok(Response::text(
                    [500, 502, 504][world.below(3) as usize],
                    "bad gateway",
                ));
            }
            Some(2) => {
                return Ok(Response::text(
                    200,
                    STRANGE_ANSWERS[world.below(6) as usize],
                ));
            }
            Some(3) => cut_short(&mut response.body, world),
            Some(4) => world.pause(45_000).await,
            Some(_) => std::future::pending().await,
            None => world.pause(20).await,
        }
        Ok(response)
    }
}

impl Transport for Network {
    fn send<'a>(&'a self, request: &'a Request, _: SignalUse) -> LocalFuture<'a, Result<Response>> {
        Box::pin(self.exchange(request))
    }
}
