//! Clients, outbox, payment tool and gate on a fake clock, with a network and a store that fail.
//!
//! `SIMULATION_SEEDS=0..100000 cargo test --release --test simulation` runs other seeds.
#![cfg(test)]
#![cfg(not(target_arch = "wasm32"))]

mod agents;
mod disk;
mod network;
mod promises;
mod site;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};

use self::site::Site;
use self::world::World;

/// What one run did, so that a simulation in which nothing happens cannot pass.
#[derive(Debug, Default)]
struct Tally {
    tools_run: usize,
    approvals_used: usize,
    payments_made: usize,
    payments_resumed: usize,
}

fn simulate(seed: u64, tally: &mut Tally) {
    let world = World::new(seed);
    let site = Site::open(&world);
    let log = world.run(agents::work(world.clone(), site.clone()));
    promises::check(seed, &site, &log, tally);
    world.end();
    site.shut();
}

#[test]
fn a_record_that_is_cut_short_on_its_way_is_sent_again_whole() {
    simulate(34, &mut Tally::default());
}

#[test]
fn a_store_failure_on_a_resend_leaves_the_payment_in_doubt() {
    simulate(263, &mut Tally::default());
}

#[test]
fn a_refusal_that_is_cut_short_does_not_cost_the_record() {
    simulate(621, &mut Tally::default());
}

#[test]
fn the_five_promises_hold_under_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds.split_once("..").expect("SIMULATION_SEEDS is a range, such as 0..200");
    let mut tally = Tally::default();
    let failed: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap())
        .filter(|&seed| catch_unwind(AssertUnwindSafe(|| simulate(seed, &mut tally))).is_err())
        .collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    println!("{tally:?}");
    let Tally { tools_run, approvals_used, payments_made, payments_resumed } = tally;
    assert!(tools_run > 0 && approvals_used > 0 && payments_made > 0 && payments_resumed > 0);
}
