//! The servers: two gates on one disk, each of which can be killed and restarted, and KeeperHub.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use governed_tools::error::{ErrorCode, Result};
use governed_tools::gate::store::Pace;
use governed_tools::gate::{Connection, Gate, GateParts, Served};
use governed_tools::host::LocalFuture;
use governed_tools::http::{Request, Response, Transport};
use governed_tools::json::Document;
use serde_json::{Value, json};

use crate::archive::Archive;
use crate::disk::Disk;
use crate::keeperhub::{KeeperHub, WEBHOOKS};
use crate::network::Network;
use crate::process::Process;
use crate::world::World;

pub const TOKEN: &str = "wfb_simulation";
pub const QUOTA: u64 = 40;
/// What rules allow of `spend@1`: an amount for each of three customers, and a number of calls in ten seconds.
pub const CUSTOMER_TOTAL: u64 = 16;
pub const CALLS_IN_TEN_SECONDS: usize = 3;
pub const BUDGET_CENTS: u64 = 500;

/// The bytes 0 to 31 as a seed.
const SIGNING_KEY: &str = "MC4CAQAwBQYDK2VwBCIEIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

/// Changes the options of a gate that is about to start.
pub type Configure = fn(&World, &mut Value);

pub struct Site {
    world: Rc<World>,
    configure: Configure,
    pub disk: Rc<Disk>,
    pub archive: Rc<Archive>,
    pub keeperhub: Rc<KeeperHub>,
    pub gates_execute: bool,
    running: RefCell<Vec<(Rc<Process>, Rc<Gate>)>>,
}

struct Incoming {
    body: String,
    when_gone: Cell<Option<LocalFuture<'static, ()>>>,
}

impl Connection for Incoming {
    fn read_body(&self, _: usize) -> LocalFuture<'_, Result<Cow<'_, [u8]>>> {
        Box::pin(async { Ok(self.body.as_bytes().into()) })
    }

    fn when_gone(&self) -> Option<LocalFuture<'static, ()>> {
        self.when_gone.take()
    }
}

fn options(webhook_url: Option<&str>) -> Value {
    let quotas = json!([{ "key": "usd", "field": "amount", "max": QUOTA, "window": "lifetime" }]);
    let customer = json!({ "sum": "args.amount", "per": "int(args.number) % 3", "max": CUSTOMER_TOTAL, "window": "lifetime" });
    let rate = json!({ "max": CALLS_IN_TEN_SECONDS, "window": "10s" });
    let mut options = json!({
        "signingKey": format!("-----BEGIN PRIVATE KEY-----\n{SIGNING_KEY}\n-----END PRIVATE KEY-----\n"),
        // The promises are checked against the chain alone.
        "keep": { "input": "chain", "output": "chain" },
        "users": [
            { "email": "runner", "apiKey": "runner" },
            { "email": "approver", "apiKey": "approver", "approver": true },
            { "email": "admin", "apiKey": "admin", "admin": true },
        ],
        "policy": {
            "skills": { "spend@1": {}, "pay@1": { "approval": {} }, "wipe@1": {} },
            "roles": { "clerk": { "grants": ["spend@1", "pay@1"], "limits": { "skills": { "spend@1": { "quotas": quotas } } } } },
            "agents": { "bot": { "role": "clerk" } },
            "rules": [
                { "id": "customer", "skills": ["spend"], "over": customer, "effect": "deny" },
                { "id": "rate", "skills": ["spend"], "over": rate, "effect": "deny" },
            ],
        },
        "payments": {
            "version": 1, "policy_id": "simulation", "default_decision": "deny",
            "agents": [{ "agent_id": "bot", "status": "active" }],
            "budgets": [{ "agent_id": "bot", "scope": "daily", "cap_usd": (BUDGET_CENTS / 100).to_string() }],
            "rules": [{ "id": "small", "effect": "allow", "when": "input.amount_usd <= 2" }],
        },
    });
    if let Some(url) = webhook_url {
        options["keeperhub"] = json!({ "webhookUrl": url, "token": TOKEN });
    }
    options
}

impl Site {
    pub async fn open(world: &Rc<World>, configure: Configure) -> Rc<Self> {
        let site = Self {
            world: world.clone(),
            configure,
            disk: Disk::new(world, world.pick(&[1, 4, 30])),
            archive: Rc::default(),
            keeperhub: KeeperHub::new(world),
            gates_execute: world.below(4) > 0,
            running: RefCell::default(),
        };
        for _ in 0..2 {
            let started = site.start_gate(WEBHOOKS[0]).await.unwrap();
            site.running.borrow_mut().push(started);
        }
        Rc::new(site)
    }

    /// Nothing if the disk failed meanwhile.
    async fn start_gate(&self, webhook_url: &str) -> Option<(Rc<Process>, Rc<Gate>)> {
        let process = Process::new(&self.world);
        let dial = |url: &str| Ok(self.keeperhub.network(url));
        let store = Some(self.disk.connect(&process.is_alive));
        let parts = GateParts {
            store,
            keeperhub: Some(&dial),
            ..Default::default()
        };
        let mut options = options(self.gates_execute.then_some(webhook_url));
        (self.configure)(&self.world, &mut options);
        let options = Document::parse(options.to_string(), 16).unwrap();
        let gate = Gate::new(process.clone(), options.root(), parts).unwrap();
        let opened = gate.open(Pace::Yielding, &|_, _| {}).await;
        opened
            .inspect_err(|error| assert_eq!(error.code(), Some(ErrorCode::StoreFailed), "{error}"))
            .ok()?;
        Some((process, gate))
    }

    /// Replaces a gate, perhaps by one with another webhook. The old one is killed, or else goes on with
    /// what it has under way.
    pub async fn restart_one(&self) {
        let Some(started) = self.start_gate(self.world.pick(&WEBHOOKS)).await else {
            return;
        };
        let (old, _) = std::mem::replace(
            &mut self.running.borrow_mut()[self.world.below(2) as usize],
            started,
        );
        old.is_alive.set(self.world.below(3) == 0);
    }

    /// Kills the gates, and starts one that has only the events to go by.
    pub async fn rebuild(&self) {
        self.running
            .take()
            .iter()
            .for_each(|(process, _)| process.is_alive.set(false));
        self.disk.drop_pages();
        let started = self.start_gate(WEBHOOKS[0]).await.unwrap();
        self.running.borrow_mut().push(started);
    }

    pub fn gate(&self) -> Rc<Gate> {
        self.running.borrow()[0].1.clone()
    }

    /// Whichever gate a load balancer picks.
    pub fn any_gate(&self) -> Option<(Rc<Process>, Rc<Gate>)> {
        self.running
            .borrow()
            .get(self.world.below(2) as usize)
            .cloned()
    }

    pub fn shut(&self) {
        self.running.take();
    }

    pub fn network(self: &Rc<Self>) -> Rc<dyn Transport> {
        let site = self.clone();
        let server = move |request: Request, when_gone| -> LocalFuture<'static, Response> {
            let site = site.clone();
            Box::pin(async move {
                let Some((process, gate)) = site.any_gate() else {
                    return Response::text(503, "no upstream");
                };
                let body = request.body.clone().unwrap_or_default();
                let incoming = Incoming {
                    body,
                    when_gone: Cell::new(Some(when_gone)),
                };
                match process
                    .mortal(Box::pin(
                        async move { gate.serve(&request, &incoming).await },
                    ))
                    .await
                {
                    Served::Answer(response) => response,
                    Served::Bundle(_) => panic!("no client asks for a bundle"),
                }
            })
        };
        Rc::new(Network {
            world: self.world.clone(),
            server: Box::new(server),
        })
    }
}
