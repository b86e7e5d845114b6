//! Those who pay: a model that retries carelessly, callers who race with one request, and an operator
//! who settles what stays unknown.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use governed_tools::calendar::parse_rfc3339;
use governed_tools::error::Result;
use governed_tools::host::{Host, LocalFuture, Timer};
use governed_tools::http::CallOptions;
use governed_tools::keeperhub::{Executor, KeeperHubOptions};
use governed_tools::makerchecker::{ApiCall, Client, Route};
use governed_tools::object;
use governed_tools::sbo3l::attempt::PaymentAttempt;
use governed_tools::sbo3l::client::{DecidedAnswer, PaymentClient, PaymentError};
use governed_tools::sbo3l::tool::{PaymentTool, SubmitFailure, Submitter};
use serde_json::{Value, json};

use crate::keeperhub::WEBHOOKS;
use crate::network::thrown;
use crate::site::{Site, TOKEN};
use crate::world::{MINUTE, World};

const TASKS: u64 = 4;
const TRIES: u64 = 6;

/// One thing to pay for, and the references that its callers were given.
pub struct Purchase {
    pub task: String,
    pub references: Vec<String>,
}

/// The request hashes that an operator has looked up and then settled, or tried to.
pub type Settled = Rc<RefCell<Vec<String>>>;

pub struct Payer(pub Rc<PaymentClient>);

impl Payer {
    pub fn new(world: &Rc<World>, site: &Rc<Site>) -> Rc<Self> {
        let host = world.clone();
        let transport = site.network();
        let user_agent = String::new();
        // The short limit makes callers give up while their payment is on its way.
        let timeout_ms = world.pick(&[None, None, Some(5_000)]);
        Rc::new(Self(Rc::new(PaymentClient {
            host,
            transport,
            local: None,
            timeout_ms,
            user_agent,
            public_key: None,
        })))
    }

    /// Gives the execution's reference, if the answer has one.
    pub async fn submit_without_key(&self, request: String) -> Option<String> {
        let decided = submit(self.0.clone(), request, None).await.ok()?;
        let answer: Value = serde_json::from_str(&decided.answer).unwrap();
        answer["receipt"]["execution_ref"]
            .as_str()
            .map(String::from)
    }
}

async fn submit(
    client: Rc<PaymentClient>,
    request: String,
    key: Option<String>,
) -> Result<DecidedAnswer, PaymentError> {
    let authorization = Box::pin(async { Ok(Some("Bearer runner".into())) });
    client
        .submit(
            PaymentAttempt::new(&request, key.as_deref()),
            authorization,
            CallOptions::default(),
        )
        .await
}

fn submit_failure(error: PaymentError) -> SubmitFailure {
    let (error, is_held_by_gate) = match error {
        PaymentError::Problem {
            document: problem, ..
        } => {
            let problem: Value = serde_json::from_str(problem.as_str()).unwrap();
            let status = problem["status"].as_u64().map(|status| status as u16);
            let error = thrown(
                problem["detail"].as_str().unwrap(),
                problem["code"].as_str().map(Into::into),
                status,
            );
            (error, problem["holds_equal_payments"] == true)
        }
        PaymentError::Transport { message, .. } => (thrown(&message, None, None), false),
        PaymentError::Other(error) => (error, false),
    };
    SubmitFailure {
        error,
        is_held_by_gate,
    }
}

impl Submitter for Payer {
    fn submit(
        &self,
        request: &str,
        key: &str,
    ) -> LocalFuture<'static, Result<DecidedAnswer, SubmitFailure>> {
        let submitted = submit(self.0.clone(), request.into(), Some(key.into()));
        Box::pin(async { submitted.await.map_err(submit_failure) })
    }

    fn chosen_key(&self, _: &str) -> LocalFuture<'static, Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }
}

pub fn request_text(task: &str, cents: u64, nonce: u64) -> String {
    let request = json!({
        "agent_id": "bot", "task_id": task, "intent": "tip", "token": "USDC", "chain": "base", "risk_class": "low",
        "amount": { "value": format!("{}.{:02}", cents / 100, cents % 100), "currency": "USD" },
        "destination": { "type": "eoa", "address": format!("0x{:040}", 1) }, "payment_protocol": "erc20_transfer",
        "provider_url": "https://shop.test", "expiry": "2099-01-01T00:00:00Z", "nonce": format!("{nonce:026}"),
    });
    request.to_string()
}

/// After any error it tries again, as often as not with a new nonce, and now and then minutes later.
async fn pay_carelessly(
    world: Rc<World>,
    tool: Rc<PaymentTool>,
    payer: Rc<Payer>,
    number: u64,
) -> Purchase {
    let task = format!("task-{number}");
    let cents = 50 + world.below(170);
    let mut nonce = number * 100;
    world.pause(world.pick(&[1, 30_000])).await;
    for _ in 0..TRIES {
        let answer = tool
            .call(&*payer, &request_text(&task, cents, nonce), None)
            .await;
        let envelope: Value = serde_json::from_str(answer.as_str()).unwrap();
        match envelope["decision"].as_str() {
            Some("allow") => {
                let reference = envelope["kh_execution_ref"]
                    .as_str()
                    .expect("an allow was executed");
                return Purchase {
                    task,
                    references: vec![reference.into()],
                };
            }
            Some(_) => break,
            None if envelope["error"] == "keeperhub.payment_pending" => nonce -= 1,
            None => nonce += world.below(2),
        }
        world
            .pause(world.pick(&[1_000, 30_000, 30_000, 15 * MINUTE as u64]))
            .await;
    }
    Purchase {
        task,
        references: Vec::new(),
    }
}

/// Sends one request three times at about the same moment, with no idempotency key, to any gate.
async fn race(world: Rc<World>, payer: Rc<Payer>) -> Purchase {
    let task = String::from("raced");
    world.pause(30_000).await;
    let send = |_| {
        let clock = world.clone();
        let payer = payer.clone();
        let request = request_text(&task, 10, 1);
        world.start(async move {
            clock.pause(200).await;
            payer.submit_without_key(request).await
        })
    };
    let mut references = Vec::new();
    for sent in Vec::from_iter((0..3).map(send)) {
        references.extend(sent.await);
    }
    Purchase { task, references }
}

/// Looks a payment up in KeeperHub once no attempt can still be on its way there, and tells the truth.
pub async fn keep_settling(
    world: Rc<World>,
    site: Rc<Site>,
    admin: Rc<Client>,
    settled: Settled,
    is_on_duty: Rc<Cell<bool>>,
) {
    while is_on_duty.get() {
        world.sleep(6 * MINUTE as u32, Timer::Needed).await;
        let Ok(page) = admin.read(ApiCall::new(Route::GatePayments, "")).await else {
            continue;
        };
        for payment in page
            .root()
            .get("items")
            .items()
            .filter(|item| item.get("outcome").is("outcome_unknown"))
        {
            if world.now() - parse_rfc3339(&payment.get("decided_at").text()).unwrap() < 10 * MINUTE
            {
                continue;
            }
            let hash = payment.get("request_hash").text();
            let settlement = match site.keeperhub.reference_of(&hash) {
                Some(reference) => object! { "executionRef": reference, "reason": "found its run" },
                None => object! { "executed": false, "reason": "found no run" },
            };
            settled.borrow_mut().push(hash.to_string());
            _ = admin
                .call(ApiCall::new(Route::GateSettlePayment, &hash).with_body(settlement))
                .await;
        }
    }
}

/// Where the gates have no KeeperHub, they play the daemon and the tool executes.
pub fn payment_tool(world: &Rc<World>, site: &Site) -> Rc<PaymentTool> {
    let verifier = (!site.gates_execute).then(|| {
        let webhook_url = WEBHOOKS[0].into();
        let options = KeeperHubOptions {
            webhook_url,
            token: TOKEN.into(),
            timeout_ms: None,
            retries: None,
        };
        let executor =
            Executor::new(world.clone(), site.keeperhub.network(WEBHOOKS[0]), &options).unwrap();
        (site.gate().public_key().unwrap(), Some(executor))
    });
    Rc::new(PaymentTool::new(world.clone(), String::new(), verifier))
}

pub fn start(world: &Rc<World>, site: &Rc<Site>) -> Vec<LocalFuture<'static, Purchase>> {
    let tool = payment_tool(world, site);
    let payer = Payer::new(world, site);
    let careless = |number| {
        world.start(pay_carelessly(
            world.clone(),
            tool.clone(),
            payer.clone(),
            number,
        ))
    };
    (1..=TASKS)
        .map(careless)
        .chain([world.start(race(world.clone(), payer.clone()))])
        .collect()
}
