//! Clients, outbox, payment tool and two gates on a fake clock, with a network that fails, and a store
//! that answers late and fails.
//!
//! `SIMULATION_SEEDS=0..100000 cargo test --profile simulation --test simulation` runs other seeds.
#![cfg(test)]
#![cfg(not(target_arch = "wasm32"))]

mod agents;
mod archive;
mod changes;
mod disk;
mod folder;
mod grants;
mod hook;
mod keeperhub;
mod network;
mod payers;
mod process;
mod promises;
mod site;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use self::site::Site;
use self::world::World;

/// What the runs did, so that a simulation in which nothing happens cannot pass.
#[derive(Debug, Default)]
struct Tally(BTreeMap<&'static str, usize>);

impl Tally {
    fn add(&mut self, what: &'static str, count: usize) {
        *self.0.entry(what).or_default() += count;
    }
}

fn simulate(seed: u64, tally: &mut Tally) {
    let world = World::new(seed);
    let site = world.run(Site::open(&world, |_, _| {}));
    let log = world.run(agents::work(world.clone(), site.clone()));
    world.run(promises::check(seed, &site, &log, tally));
    world.end();
    site.shut();
}

fn run_seeds(simulate: fn(u64, &mut Tally)) {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..200".into());
    let (first, end) = seeds
        .split_once("..")
        .expect("SIMULATION_SEEDS is a range, such as 0..200");
    let mut tally = Tally::default();
    let failed: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap())
        .filter(|&seed| catch_unwind(AssertUnwindSafe(|| simulate(seed, &mut tally))).is_err())
        .collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    println!("{tally:?}");
    assert!(
        tally.0.values().all(|count| *count > 0),
        "something never happened: {tally:?}"
    );
}

#[test]
fn the_five_promises_hold_under_faults() {
    run_seeds(simulate);
}

#[test]
fn approvals_hold_while_the_rules_change() {
    run_seeds(changes::simulate);
}

/// In the first, the tool repeated a request while an earlier, equal one had been paid unknown to it.
#[test]
fn the_seeds_that_have_failed_pass() {
    for seed in [93_522, 84_157, 93_604] {
        simulate(seed, &mut Tally::default());
    }
}
