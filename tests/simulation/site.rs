//! The servers: a gate that can be restarted on its disk, and a KeeperHub that keeps idempotency keys.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use governed_tools::error::{ErrorCode, Result};
use governed_tools::gate::{Gate, GateParts, Served};
use governed_tools::host::LocalFuture;
use governed_tools::http::{Request, Response, Transport};
use governed_tools::json::Document;
use serde_json::{Value, json};

use crate::disk::Disk;
use crate::network::Network;
use crate::world::World;

pub const QUOTA: u64 = 40;
pub const BUDGET_CENTS: u64 = 500;

/// The bytes 0 to 31 as a seed.
const SIGNING_KEY: &str = "MC4CAQAwBQYDK2VwBCIEIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

/// The payment requests that started a workflow, by idempotency key.
type Executions = Rc<RefCell<BTreeMap<String, Value>>>;

pub struct Site {
    world: Rc<World>,
    disk: Disk,
    gate: RefCell<Option<Rc<Gate>>>,
    pub executions: Executions,
}

fn options() -> String {
    let quotas = json!([{ "key": "usd", "field": "amount", "max": QUOTA, "window": "lifetime" }]);
    let options = json!({
        "signingKey": format!("-----BEGIN PRIVATE KEY-----\n{SIGNING_KEY}\n-----END PRIVATE KEY-----\n"),
        "users": [{ "email": "runner", "apiKey": "runner" }, { "email": "approver", "apiKey": "approver", "approver": true }],
        "policy": {
            "skills": { "spend@1": {}, "pay@1": { "approval": {} }, "wipe@1": {} },
            "roles": { "clerk": { "grants": ["spend@1", "pay@1"], "limits": { "skills": { "spend@1": { "quotas": quotas } } } } },
            "agents": { "bot": { "role": "clerk" } },
        },
        "payments": {
            "version": 1, "policy_id": "simulation", "default_decision": "deny",
            "agents": [{ "agent_id": "bot", "status": "active" }],
            "budgets": [{ "agent_id": "bot", "scope": "daily", "cap_usd": (BUDGET_CENTS / 100).to_string() }],
            "rules": [{ "id": "small", "effect": "allow", "when": "input.amount_usd <= 2" }],
        },
        "keeperhub": { "webhookUrl": "http://keeperhub.test/hook", "token": "wfb_simulation" },
    });
    options.to_string()
}

fn keeperhub(world: &World, executions: &Executions, request: &Request) -> Response {
    let Ok(body) = serde_json::from_str::<Value>(request.body.as_deref().unwrap()) else {
        return Response::text(400, r#"{"error":"bad body"}"#);
    };
    if world.fails() {
        return Response::text(402, r#"{"error":"plan"}"#);
    }
    let key = request.headers.get("idempotency-key").unwrap();
    let first = executions.borrow_mut().entry(key.into()).or_insert(body.clone()).clone();
    assert_eq!(first, body, "a resend has another body");
    Response::text(200, &json!({ "executionId": key, "status": "running" }).to_string())
}

impl Site {
    pub fn open(world: &Rc<World>) -> Rc<Self> {
        let site = Self {
            world: world.clone(),
            disk: Disk::new(world),
            gate: None.into(),
            executions: Rc::default(),
        };
        site.restart();
        Rc::new(site)
    }

    /// What the old gate has under way goes on, as with two gates on one store.
    pub fn restart(&self) {
        let dial = |_: &str| -> Result<Rc<dyn Transport>> {
            let (world, executions) = (self.world.clone(), self.executions.clone());
            let server = move |request| -> LocalFuture<'static, Response> {
                let (world, executions) = (world.clone(), executions.clone());
                Box::pin(async move { keeperhub(&world, &executions, &request) })
            };
            Ok(Rc::new(Network { world: self.world.clone(), server: Box::new(server) }))
        };
        let parts = GateParts {
            store: Some(Box::new(self.disk.clone())),
            keeperhub: Some(&dial),
            ..Default::default()
        };
        match Gate::open(self.world.clone(), Document::parse(options(), 16).unwrap().root(), parts) {
            Ok(gate) => _ = self.gate.replace(Some(gate)),
            Err(error) => assert_eq!(error.code(), Some(ErrorCode::StoreFailed), "{error}"),
        }
    }

    pub fn gate(&self) -> Rc<Gate> {
        self.gate.borrow().clone().unwrap()
    }

    pub fn shut(&self) {
        self.gate.take();
    }

    pub fn network(self: &Rc<Self>) -> Rc<dyn Transport> {
        let site = self.clone();
        let server = move |request: Request| -> LocalFuture<'static, Response> {
            let site = site.clone();
            Box::pin(async move {
                match site.gate().serve(&request, request.body.as_deref().unwrap_or("").as_bytes()).await {
                    Served::Answer(response) => response,
                    Served::Bundle(_) => panic!("no client asks for a bundle"),
                }
            })
        };
        Rc::new(Network { world: self.world.clone(), server: Box::new(server) })
    }
}
