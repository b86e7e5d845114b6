//! The callers: agents with tools, a model that pays and retries carelessly, and an approver.

use std::rc::Rc;

use governed_tools::error::{Error, Result};
use governed_tools::govern::{ApprovalWait, Governor, Outbox, OutboxHooks, Outcome, RecordMode, Subject};
use governed_tools::host::{Host, LocalFuture};
use governed_tools::http::{CallOptions, Sender};
use governed_tools::makerchecker::{ApiCall, Client, Operation};
use governed_tools::object;
use governed_tools::sbo3l::client::{Decided, PaymentClient, PaymentError};
use governed_tools::sbo3l::tool::{PaymentTool, SubmitFailure, Submitter};
use serde_json::{Value, json};

use crate::network::thrown;
use crate::site::Site;
use crate::world::World;

const TOOL_CALLS: u64 = 16;
const PAYMENTS: u64 = 5;

pub struct ToolCall {
    pub input: Value,
    pub runs: u32,
    /// What the caller got: the tool's own result, or else an error from before it ran.
    pub returned: Option<u64>,
}

#[derive(Default)]
pub struct Log {
    pub calls: Vec<ToolCall>,
    /// Each task, with the references that the tool reported for it.
    pub payments: Vec<(String, Vec<String>)>,
}

/// The record of a call whose tool has run.
pub fn outcome_of(number: u64) -> (&'static str, Value) {
    if number.is_multiple_of(3) {
        ("error", json!({ "message": format!("failed {number}") }))
    } else {
        ("output", json!(number))
    }
}

struct Hooks(Rc<World>);

impl OutboxHooks for Hooks {
    fn report(&self, _: Error) {}

    fn deliver_later(&self, delivery: LocalFuture<'static, ()>) {
        self.0.spawn(delivery);
    }
}

fn client(world: &Rc<World>, site: &Rc<Site>, user: &str) -> Rc<Client> {
    let sender = Sender { host: world.clone(), transport: site.network(), timeout_ms: None, retries: 3 };
    Rc::new(Client::new(sender, Some(format!("Bearer {user}"))))
}

async fn call_tool(
    world: Rc<World>,
    runner: Rc<Client>,
    governor: Rc<Governor>,
    session_id: String,
    number: u64,
) -> ToolCall {
    world.pause(30_000).await;
    let skill_ref = ["spend@1", "spend@1", "spend@1", "pay@1", "pay@1", "wipe@1"][world.below(6) as usize];
    // Calls that need approval come in pairs with the same arguments, and compete for it.
    let input = if skill_ref == "pay@1" {
        json!({ "pair": number / 8 })
    } else {
        json!({ "amount": 1 + world.below(12), "number": number })
    };
    let text = input.to_string();
    let subject = Subject { session_id: &session_id, agent_name: "bot", skill_ref, input: Some(&text) };
    let approval = ApprovalWait { wait_ms: 120_000, on_request: None };
    let Ok(ticket) = governor.admit(runner, subject, None, Some(approval)).await else {
        return ToolCall { input, runs: 0, returned: None };
    };
    let outcome = match outcome_of(number) {
        ("error", error) => Outcome::Error(error["message"].as_str().unwrap().into()),
        (_, output) => Outcome::Output(Some(output.to_string())),
    };
    ticket.settle(outcome).await;
    ToolCall { input, runs: 1, returned: Some(number) }
}

async fn approve_forever(world: Rc<World>, approver: Rc<Client>) {
    loop {
        world.pause(10_000).await;
        let Ok(inbox) = approver.read(ApiCall::new(Operation::ListApprovals, "")).await else { continue };
        for approval in inbox.root().get("approvals").items() {
            let decision = if world.below(5) == 0 { "rejected" } else { "approved" };
            let id = approval.get("id").text();
            _ = approver
                .call(
                    ApiCall::new(Operation::DecideApproval, &id).with_body(object! { "decision": decision }),
                )
                .await;
        }
    }
}

struct Payer(Rc<PaymentClient>);

impl Submitter for Payer {
    fn submit(
        &self,
        request: &str,
        idempotency_key: &str,
    ) -> LocalFuture<'static, Result<Decided, SubmitFailure>> {
        let (client, request, key) = (self.0.clone(), request.to_owned(), idempotency_key.to_owned());
        Box::pin(async move {
            let authorization = Box::pin(async { Ok(Some("Bearer runner".into())) });
            client.submit(request, Some(&key), authorization, CallOptions::default()).await.map_err(|error| {
                let error = match error {
                    PaymentError::Problem(problem) => {
                        let problem: Value = serde_json::from_str(problem.as_str()).unwrap();
                        thrown(
                            "a problem",
                            problem["code"].as_str().map(Into::into),
                            problem["status"].as_u64().map(|status| status as u16),
                        )
                    }
                    PaymentError::Transport { message, .. } => thrown(&message, None, None),
                    PaymentError::Other(error) => error,
                };
                SubmitFailure { error, is_held_by_gate: false }
            })
        })
    }

    fn chosen_key(&self, _: &str) -> LocalFuture<'static, Result<Option<String>>> {
        Box::pin(async { Ok(None) })
    }
}

/// After any error it tries again, as often as not with a new nonce.
async fn pay(
    world: Rc<World>,
    tool: Rc<PaymentTool>,
    payer: Rc<Payer>,
    number: u64,
) -> (String, Vec<String>) {
    let (task, cents) = (format!("task-{number}"), 50 + world.below(200));
    let mut nonce = number * 100;
    for _ in 0..6 {
        world.pause(30_000).await;
        let request = json!({
            "agent_id": "bot", "task_id": task, "intent": "tip", "token": "USDC", "chain": "base", "risk_class": "low",
            "amount": { "value": format!("{}.{:02}", cents / 100, cents % 100), "currency": "USD" },
            "destination": { "type": "eoa", "address": format!("0x{:040}", 1) }, "payment_protocol": "erc20_transfer",
            "provider_url": "https://shop.test", "expiry": "2099-01-01T00:00:00Z", "nonce": format!("{nonce:026}"),
        });
        let envelope: Value =
            serde_json::from_str(tool.call(&*payer, &request.to_string(), None).await.as_str()).unwrap();
        match envelope["decision"].as_str() {
            Some("allow") => {
                return (
                    task,
                    vec![envelope["kh_execution_ref"].as_str().expect("an allow was executed").into()],
                );
            }
            Some(_) => break,
            None if envelope["error"] == "keeperhub.payment_pending" => nonce -= 1,
            None => nonce += world.below(2),
        }
    }
    (task, Vec::new())
}

pub async fn work(world: Rc<World>, site: Rc<Site>) -> Log {
    let runner = client(&world, &site, "runner");
    let opened = runner
        .read(ApiCall::new(Operation::OpenSession, "").with_body(object! { "label": "simulation" }))
        .await;
    let session_id = opened.unwrap().root().at("session.id").text().into_owned();
    let mode = [RecordMode::Wait, RecordMode::Background][world.below(2) as usize];
    let outbox = Outbox::new(world.clone(), Box::new(Hooks(world.clone())), mode, 3, 30_000);
    let governor = Rc::new(Governor::new(outbox.clone()));
    let (host, transport, user_agent) = (world.clone(), site.network(), String::new());
    let payer = Rc::new(Payer(Rc::new(PaymentClient {
        host,
        transport,
        timeout_ms: None,
        user_agent,
        public_key: None,
    })));
    let tool = Rc::new(PaymentTool::new(world.clone(), String::new(), None));

    world.fault_rate.set([0, 5, 15, 35][world.below(4) as usize]);
    world.spawn(Box::pin(approve_forever(world.clone(), client(&world, &site, "approver"))));
    for _ in 0..world.below(3) {
        let (clock, site) = (world.clone(), site.clone());
        world.spawn(Box::pin(async move {
            clock.pause(60_000).await;
            site.restart();
        }));
    }
    let calls: Vec<_> = (0..TOOL_CALLS)
        .map(|n| {
            world.start(call_tool(world.clone(), runner.clone(), governor.clone(), session_id.clone(), n))
        })
        .collect();
    let payments: Vec<_> =
        (1..=PAYMENTS).map(|n| world.start(pay(world.clone(), tool.clone(), payer.clone(), n))).collect();
    let mut log = Log::default();
    for call in calls {
        log.calls.push(call.await);
    }
    for payment in payments {
        log.payments.push(payment.await);
    }

    world.fault_rate.set(0);
    world.sleep(120_000, governed_tools::host::Timer::Needed).await;
    outbox.drain().await;
    assert!(outbox.is_empty(), "records are left after the network has healed");
    site.restart();
    log
}
