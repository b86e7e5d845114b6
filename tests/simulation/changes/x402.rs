//! Those who buy over x402, in a process that may be restarted between two tries.

use std::rc::Rc;

use governed_tools::error::Result;
use governed_tools::host::LocalFuture;
use governed_tools::json::Document;
use governed_tools::sbo3l::x402::{Authorizer, Body, Buyer, DEFAULT_MAX_VALIDITY_SECONDS, Terms};
use serde_json::json;

use crate::payers::Payer;
use crate::site::Site;
use crate::world::World;

const TRIES: u64 = 5;
pub const TASK: &str = "report";

struct Agent;

impl Buyer for Agent {
    fn authorization(&self) -> LocalFuture<'_, Result<Option<String>>> {
        Box::pin(async { Ok(Some("Bearer runner".into())) })
    }

    fn announce(&self, _: &str, _: &str, _: &str) -> LocalFuture<'static, Result<()>> {
        Box::pin(async { Ok(()) })
    }
}

fn choice() -> Document<'static> {
    let requirement = json!({
        "scheme": "exact",
        "network": "eip155:8453",
        "asset": "0x833589fcd6edb6e08f4c7c32d4f71b54bda02913",
        "amount": "10000",
        "payTo": format!("0x{:040}", 1),
        "maxTimeoutSeconds": 60,
        "extra": { "name": "USD Coin", "version": "2" },
    });
    let choice = json!({ "version": 2, "method": "GET", "url": "https://shop.test/report?year=2030", "requirement": requirement });
    Document::parse(choice.to_string(), 8).unwrap()
}

/// Returns how many payments were signed. It goes on after a signature, as a model may, so that an approval which gave two would show.
async fn buy(world: Rc<World>, payer: Rc<Payer>) -> usize {
    let start_process = || {
        Authorizer::new(Terms {
            agent_id: "bot".into(),
            task_id: TASK.into(),
            wait_ms: world.pick(&[0, 0, 8_000]),
            max_validity_seconds: DEFAULT_MAX_VALIDITY_SECONDS,
        })
    };
    let mut authorizer = start_process();
    let mut signatures = 0;
    for _ in 0..TRIES {
        world.pause(15_000).await;
        let allowed = authorizer
            .authorize(&payer.0, &Agent, choice().root(), Body::default(), None)
            .await;
        signatures += usize::from(allowed.is_ok());
        if world.below(3) == 0 {
            authorizer = start_process();
        }
    }
    signatures
}

pub fn start(world: &Rc<World>, site: &Rc<Site>) -> LocalFuture<'static, usize> {
    world.start(buy(world.clone(), Payer::new(world, site)))
}
