//! A KeeperHub whose requests can die after their workflow has started.

use std::cell::RefCell;
use std::rc::Rc;

use governed_tools::host::{Host, LocalFuture, Millis};
use governed_tools::http::{Request, Response, Transport};
use serde_json::{Value, json};

use crate::network::Network;
use crate::world::{MINUTE, World};

pub const WEBHOOKS: [&str; 2] = [
    "http://keeperhub.test/first",
    "http://keeperhub.test/second",
];
/// A key whose answer was stored is kept for longer than any run lasts.
const UNFINISHED_KEY_MS: Millis = 10 * MINUTE;

pub struct Execution {
    pub reference: String,
    pub body: Value,
    webhook: String,
    key: String,
    /// When its request died, if it did before its answer was stored.
    died_at: Option<Millis>,
}

pub struct KeeperHub {
    world: Rc<World>,
    pub executions: RefCell<Vec<Execution>>,
}

fn refusal(status: u16, error: &str) -> Response {
    Response::text(status, &json!({ "error": error }).to_string())
}

fn started(reference: &str) -> Response {
    Response::text(
        200,
        &json!({ "executionId": reference.strip_prefix("kh-") }).to_string(),
    )
}

impl KeeperHub {
    pub fn new(world: &Rc<World>) -> Rc<Self> {
        Rc::new(Self {
            world: world.clone(),
            executions: RefCell::default(),
        })
    }

    fn trigger(&self, webhook: &str, request: &Request) -> Response {
        let Ok(body) = serde_json::from_str::<Value>(request.body.as_deref().unwrap()) else {
            return refusal(400, "bad body");
        };
        match self.world.fails().then(|| self.world.below(2)) {
            Some(0) => return refusal(402, "plan"),
            Some(_) => return refusal(503, "Workflow temporarily halted"),
            None => {}
        }
        let key = request.headers.get("idempotency-key").unwrap();
        let now = self.world.now();
        let mut executions = self.executions.borrow_mut();
        if let Some(earlier) = executions
            .iter()
            .rfind(|run| run.webhook == webhook && run.key == key)
        {
            assert_eq!(earlier.body, body, "a resend has another body");
            match earlier.died_at {
                None => return started(&earlier.reference),
                Some(at) if now - at < UNFINISHED_KEY_MS => {
                    return refusal(409, "idempotency_in_progress");
                }
                Some(_) => {}
            }
        }
        let reference = format!("kh-{}", executions.len());
        let died_at = self.world.fails().then_some(now);
        let answer = if died_at.is_some() {
            refusal(500, "crashed")
        } else {
            started(&reference)
        };
        executions.push(Execution {
            reference,
            body,
            webhook: webhook.into(),
            key: key.into(),
            died_at,
        });
        answer
    }

    pub fn network(self: &Rc<Self>, webhook: &str) -> Rc<dyn Transport> {
        let hub = self.clone();
        let webhook = webhook.to_owned();
        let server = move |request, _| -> LocalFuture<'static, Response> {
            let hub = hub.clone();
            let webhook = webhook.clone();
            Box::pin(async move { hub.trigger(&webhook, &request) })
        };
        Rc::new(Network {
            world: self.world.clone(),
            server: Box::new(server),
        })
    }

    pub fn reference_of(&self, request_hash: &str) -> Option<String> {
        let executions = self.executions.borrow();
        let run = executions
            .iter()
            .find(|run| run.body["sbo3l_request_hash"] == request_hash);
        run.map(|run| run.reference.clone())
    }
}
