//! Calls and payments wait for people, while an administrator changes the rules and the
//! approver's rights, withdraws requests and freezes the gate.

mod letters;
mod payments;
mod promises;
mod x402;

use std::cell::Cell;
use std::rc::Rc;

use governed_tools::makerchecker::{ApiCall, Client, Route};
use serde_json::{Value, json};

use self::letters::Letter;
use crate::Tally;
use crate::agents::{Runner, approve, client, restart_gates};
use crate::archive::start_rollovers;
use crate::payers::Purchase;
use crate::site::Site;
use crate::world::World;

const LETTERS: u64 = 9;
/// The rule `ask-when-busy` asks unless the last call was allowed this long ago.
const BUSY_MS: i64 = 10_000;

/// A policy that has this one rule, or none for any other name.
fn policy(rule_id: &str) -> Value {
    let mut rule = json!({ "id": rule_id, "skills": ["mail"], "effect": "ask" });
    match rule_id {
        "ask" => {}
        "ask-briefly" => rule["approval"] = json!({ "expiresInMs": 15_000 }),
        "ask-when-busy" => {
            rule["over"] = json!({ "max": 1, "window": format!("{}s", BUSY_MS / 1000) })
        }
        "deny" => rule["effect"] = json!("deny"),
        _ => rule = Value::Null,
    }
    json!({
        "skills": { "mail@1": {} },
        "roles": { "clerk": { "grants": ["mail@1"] } },
        "agents": { "bot": { "role": "clerk" } },
        "rules": Vec::from_iter(rule.as_object()),
    })
}

/// Each gate that starts puts its own payment policy in force, so one may allow what another asked about.
fn configure(world: &World, options: &mut Value) {
    let effect = world.pick(&["requires_human", "requires_human", "allow"]);
    options["policy"] = policy("ask");
    options["payments"]["rules"] = json!([{ "id": effect, "effect": effect, "when": "true" }]);
}

async fn post(admin: &Client, route: Route, id: &str, body: Value) {
    _ = admin
        .call(ApiCall {
            body: Some(body.to_string()),
            ..ApiCall::new(route, id)
        })
        .await;
}

async fn withdraw_one(world: &World, admin: &Client) {
    let query = vec![("status".into(), world.pick(&["pending", "approved"]).into())];
    let Ok(page) = admin
        .read(ApiCall {
            query,
            ..ApiCall::new(Route::GateApprovals, "")
        })
        .await
    else {
        return;
    };
    let ids: Vec<String> = page
        .root()
        .get("items")
        .items()
        .map(|it| it.get("id").text().into())
        .collect();
    if !ids.is_empty() {
        let id = &ids[world.below(ids.len() as u64) as usize];
        post(admin, Route::GateWithdrawApproval, id, json!({})).await;
    }
}

async fn administer(world: Rc<World>, admin: Rc<Client>, is_on_duty: Rc<Cell<bool>>) {
    while is_on_duty.get() {
        post(
            &admin,
            Route::GateUnfreeze,
            "",
            json!({ "reason": "no drill" }),
        )
        .await;
        world.pause(4_000).await;
        match world.below(10) {
            0 => {
                post(
                    &admin,
                    Route::GateFreeze,
                    "",
                    json!({ "reason": "a drill" }),
                )
                .await
            }
            1..4 => withdraw_one(&world, &admin).await,
            4..6 => {
                let body =
                    json!({ "email": "approver", "changes": { "approver": world.below(3) > 0 } });
                post(&admin, Route::GateUpdateUser, "", body).await;
            }
            _ => {
                let rule =
                    world.pick(&["ask", "ask", "ask-briefly", "ask-when-busy", "deny", "none"]);
                let body = json!({ "policy": policy(rule), "prune": true });
                post(&admin, Route::GateApplyPolicy, "", body).await;
            }
        }
        world.pause(4_000).await;
    }
}

async fn work(world: Rc<World>, site: Rc<Site>) -> (Vec<Letter>, Vec<Purchase>, usize) {
    let runner = Runner::open_session(&world, &site).await;
    let is_on_duty = Rc::new(Cell::new(true));
    world.fault_rate.set(world.pick(&[0, 5, 15, 35]));
    let staff = [
        world.start(approve(
            world.clone(),
            client(&world, &site, "approver"),
            is_on_duty.clone(),
        )),
        world.start(administer(
            world.clone(),
            client(&world, &site, "admin"),
            is_on_duty.clone(),
        )),
    ];
    let restarts = restart_gates(&world, &site);
    start_rollovers(&world, &site);
    let sending =
        Vec::from_iter((0..LETTERS).map(|n| world.start(letters::send(runner.clone(), n))));
    let paying = payments::start(&world, &site);
    let buying = x402::start(&world, &site);
    let mut letters = Vec::new();
    let mut purchases = Vec::new();
    for letter in sending {
        letters.push(letter.await);
    }
    for purchase in paying {
        purchases.push(purchase.await);
    }
    let signatures = buying.await;
    is_on_duty.set(false);
    for task in staff.into_iter().chain(restarts) {
        task.await;
    }
    runner.deliver_records().await;
    (letters, purchases, signatures)
}

pub fn simulate(seed: u64, tally: &mut Tally) {
    let world = World::new(seed);
    let site = world.run(Site::open(&world, configure));
    let (letters, purchases, signatures) = world.run(work(world.clone(), site.clone()));
    world.run(promises::check(
        seed, &site, &letters, &purchases, signatures, tally,
    ));
    world.end();
    site.shut();
}
