//! Those who send one payment request again and again, since that is how an approved one is paid.

use std::rc::Rc;

use governed_tools::host::LocalFuture;
use governed_tools::sbo3l::tool::PaymentTool;
use serde_json::Value;

use crate::payers::{Payer, Purchase, payment_tool, request_text};
use crate::site::Site;
use crate::world::World;

const TRIES: u64 = 8;

async fn pay_by_tool(
    world: Rc<World>,
    tool: Rc<PaymentTool>,
    payer: Rc<Payer>,
    number: u64,
) -> Purchase {
    let task = format!("task-{number}");
    let mut references = Vec::new();
    for _ in 0..TRIES {
        world.pause(15_000).await;
        let answer = tool
            .call(&*payer, &request_text(&task, 100, number), None)
            .await;
        let envelope: Value = serde_json::from_str(answer.as_str()).unwrap();
        if envelope["decision"] == "allow" {
            references.push(
                envelope["kh_execution_ref"]
                    .as_str()
                    .expect("an allow was executed")
                    .into(),
            );
            break;
        }
    }
    Purchase { task, references }
}

/// Has no idempotency key, and goes on after an allow.
async fn pay_blindly(world: Rc<World>, payer: Rc<Payer>, number: u64) -> Purchase {
    let task = format!("task-{number}");
    let mut references = Vec::new();
    for _ in 0..TRIES {
        world.pause(15_000).await;
        references.extend(
            payer
                .submit_without_key(request_text(&task, 100, number))
                .await,
        );
    }
    Purchase { task, references }
}

pub fn start(world: &Rc<World>, site: &Rc<Site>) -> Vec<LocalFuture<'static, Purchase>> {
    let tool = payment_tool(world, site);
    let payer = Payer::new(world, site);
    let by_tool = |number| {
        world.start(pay_by_tool(
            world.clone(),
            tool.clone(),
            payer.clone(),
            number,
        ))
    };
    let blindly = |number| world.start(pay_blindly(world.clone(), payer.clone(), number));
    [1, 2]
        .map(by_tool)
        .into_iter()
        .chain([3, 4].map(blindly))
        .collect()
}
