//! The callers: agents with tools and an approver, beside those who pay.

use std::cell::Cell;
use std::rc::Rc;

use governed_tools::error::{Error, Result};
use governed_tools::govern::{
    ApprovalWait, Governor, Outbox, OutboxHooks, Outcome, ProposedCall, RecordMode, Ticket,
};
use governed_tools::host::{Host, LocalFuture, Timer};
use governed_tools::http::{CallOptions, Sender};
use governed_tools::makerchecker::{ApiCall, Client, Route};
use governed_tools::object;
use serde_json::{Value, json};

use crate::archive::start_rollovers;
use crate::hook::Hook;
use crate::payers::{self, Purchase, Settled};
use crate::site::Site;
use crate::world::World;

const TOOL_CALLS: u64 = 16;

#[derive(Default)]
pub struct ToolCall {
    pub input: Value,
    /// The check under which the tool began, if it did.
    pub check_id: Option<String>,
    pub resumed_under: Option<String>,
    /// The check that a caller with the same `callRef` got while the tool was running.
    pub resent_under: Option<String>,
    /// A tool that pauses may never get to its end.
    pub has_ended: bool,
}

#[derive(Default)]
pub struct Log {
    pub calls: Vec<ToolCall>,
    pub purchases: Vec<Purchase>,
    pub settled: Settled,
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

pub fn client(world: &Rc<World>, site: &Rc<Site>, user: &str) -> Rc<Client> {
    // With the short limit, checks time out and are committed afterwards.
    let timeout_ms = world.pick(&[None, None, Some(1_000)]);
    let sender = Sender {
        host: world.clone(),
        transport: site.network(),
        timeout_ms,
        retries: 3,
    };
    Rc::new(Client::new(sender, Some(format!("Bearer {user}"))))
}

/// The process that runs the agent's tools, in one session.
pub struct Runner {
    pub world: Rc<World>,
    client: Rc<Client>,
    governor: Governor,
    session_id: String,
}

impl Runner {
    pub async fn open_session(world: &Rc<World>, site: &Rc<Site>) -> Rc<Self> {
        let client = client(world, site, "runner");
        let call =
            ApiCall::new(Route::OpenSession, "").with_body(object! { "label": "simulation" });
        let call = ApiCall {
            options: CallOptions {
                timeout_ms: Some(30_000),
                abort: None,
            },
            ..call
        };
        let session_id = client
            .read(call)
            .await
            .unwrap()
            .root()
            .at("session.id")
            .text()
            .into_owned();
        let mode = [RecordMode::Wait, RecordMode::Background][world.below(2) as usize];
        let outbox = Outbox::new(
            world.clone(),
            Box::new(Hooks(world.clone())),
            mode,
            3,
            30_000,
        );
        Rc::new(Self {
            world: world.clone(),
            client,
            governor: Governor::new(outbox),
            session_id,
        })
    }

    pub fn proposed<'a>(&'a self, skill_ref: &'a str, input: &'a str) -> ProposedCall<'a> {
        ProposedCall {
            session_id: &self.session_id,
            agent_name: "bot",
            skill_ref,
            input: Some(input),
            meta: None,
            is_local: false,
            approval_id: None,
            is_verbatim: false,
            refusal: None,
            call_ref: None,
        }
    }

    pub async fn admit(
        &self,
        proposed: ProposedCall<'_>,
        wait: Option<ApprovalWait<'_>>,
    ) -> Result<Ticket> {
        self.governor
            .admit(self.client.clone(), proposed, None, wait)
            .await
    }

    /// Ends the faults first.
    pub async fn deliver_records(&self) {
        self.world.fault_rate.set(0);
        self.world.sleep(120_000, Timer::Needed).await;
        self.governor.outbox.drain().await;
        assert!(
            self.governor.outbox.is_empty(),
            "records are left after the network has healed"
        );
    }
}

async fn call_tool(runner: Rc<Runner>, hook: Rc<Hook>, number: u64) -> ToolCall {
    let world = &runner.world;
    // Some calls come in a burst, so that they share a commit.
    world.pause(world.pick(&[1, 30_000])).await;
    let skill_ref =
        ["spend@1", "spend@1", "spend@1", "pay@1", "pay@1", "wipe@1"][world.below(6) as usize];
    // Calls that need approval come in pairs with the same arguments, and compete for it.
    let input = if skill_ref == "pay@1" {
        json!({ "pair": number / 8 })
    } else {
        json!({ "amount": 1 + world.below(12), "number": number })
    };
    let text = input.to_string();
    let call_ref = (world.below(4) == 0).then(|| format!("call-{number}"));
    let proposed = ProposedCall {
        call_ref: call_ref.as_deref(),
        ..runner.proposed(skill_ref, &text)
    };
    let admit = || {
        runner.admit(
            proposed,
            Some(ApprovalWait {
                wait_ms: 120_000,
                on_request: None,
            }),
        )
    };
    let mut call = ToolCall {
        input,
        ..ToolCall::default()
    };
    let Ok(mut ticket) = admit().await else {
        return call;
    };
    if world.below(8) == 0 {
        ticket.release("the caller has gone".into()).await;
        return call;
    }
    call.check_id = Some(ticket.check_id.clone());
    // The tool stops to ask someone, and its framework then calls it again.
    if call_ref.is_some() {
        ticket.pause(None).await;
        world.pause(30_000).await;
        let Ok(resumed) = admit().await else {
            return call;
        };
        call.resumed_under = Some(resumed.check_id.clone());
        ticket = resumed;
        // While the tool runs, a chat message that is sent again brings its `callRef` once more.
        if world.below(2) == 0 {
            world.pause(60_000).await;
            if let Ok(other) = runner.admit(proposed, None).await {
                call.resent_under = Some(other.check_id.clone());
                other.release("the message was a repeat".into()).await;
            }
        }
    }
    let outcome = match outcome_of(number) {
        ("error", error) => Outcome::Error(error["message"].as_str().unwrap().into()),
        (_, output) => Outcome::Output(Some(output.to_string())),
    };
    if world.below(4) == 0 {
        hook.run(&runner.session_id, ticket, &text, outcome).await;
    } else {
        ticket.settle(outcome, None).await;
    }
    ToolCall {
        has_ended: true,
        ..call
    }
}

pub async fn approve(world: Rc<World>, approver: Rc<Client>, is_needed: Rc<Cell<bool>>) {
    while is_needed.get() {
        world.pause(10_000).await;
        let Ok(inbox) = approver.read(ApiCall::new(Route::ListApprovals, "")).await else {
            continue;
        };
        for approval in inbox.root().get("approvals").items() {
            let decision = if world.below(5) == 0 {
                "rejected"
            } else {
                "approved"
            };
            let id = approval.get("id").text();
            _ = approver
                .call(
                    ApiCall::new(Route::DecideApproval, &id)
                        .with_body(object! { "decision": decision }),
                )
                .await;
        }
    }
}

pub fn restart_gates(world: &Rc<World>, site: &Rc<Site>) -> Vec<LocalFuture<'static, ()>> {
    let restart = |_| {
        let clock = world.clone();
        let site = site.clone();
        world.start(async move {
            clock.pause(clock.pick(&[1_000, 60_000])).await;
            site.restart_one().await;
        })
    };
    (0..world.below(4)).map(restart).collect()
}

pub async fn work(world: Rc<World>, site: Rc<Site>) -> Log {
    let runner = Runner::open_session(&world, &site).await;
    let mut log = Log::default();
    let needs_approver = Rc::new(Cell::new(true));

    world.fault_rate.set(world.pick(&[0, 5, 15, 35]));
    world.spawn(Box::pin(approve(
        world.clone(),
        client(&world, &site, "approver"),
        needs_approver.clone(),
    )));
    let admin = client(&world, &site, "admin");
    let is_on_duty = Rc::new(Cell::new(true));
    let operator = world.start(payers::keep_settling(
        world.clone(),
        site.clone(),
        admin,
        log.settled.clone(),
        is_on_duty.clone(),
    ));
    let restarts = restart_gates(&world, &site);
    start_rollovers(&world, &site);
    let hook = Hook::new(&world, &site);
    let calls: Vec<_> = (0..TOOL_CALLS)
        .map(|n| world.start(call_tool(runner.clone(), hook.clone(), n)))
        .collect();
    let purchases = payers::start(&world, &site);
    for call in calls {
        log.calls.push(call.await);
    }
    needs_approver.set(false);
    for purchase in purchases {
        log.purchases.push(purchase.await);
    }
    for restart in restarts {
        restart.await;
    }

    runner.deliver_records().await;
    hook.deliver_records().await;
    // A settlement during the checks would change the state between two reads of it.
    is_on_duty.set(false);
    operator.await;
    log
}
