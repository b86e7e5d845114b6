//! Rollovers and prunes at any moment, and the whole history as an auditor has it: the archived
//! chains and the current one.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use governed_tools::audit::{BundleVerdict, BundleVerifier};
use governed_tools::error::Result;
use governed_tools::gate::store::Pace;
use governed_tools::gate::{Export, Gate};
use governed_tools::host::{Host, LocalFuture, Millis};
use serde::Deserialize;
use serde_json::Value;

use crate::site::Site;
use crate::world::World;

#[derive(Default)]
pub struct Archive {
    /// A chain is here twice if its first rollover failed after writing it.
    bundles: RefCell<Vec<String>>,
    was_used: Cell<bool>,
}

#[derive(Deserialize)]
struct Bundle {
    events: Vec<Value>,
}

async fn text_of(mut export: Export) -> Result<String> {
    let mut bundle = String::new();
    while let Some(chunk) = export.next_chunk(Pace::Yielding).await? {
        bundle.push_str(&chunk);
    }
    Ok(bundle)
}

async fn roll_over(gate: Rc<Gate>, archive: Rc<Archive>) -> Result<()> {
    archive.was_used.set(true);
    let keep = |export| -> LocalFuture<'static, _> {
        let archive = archive.clone();
        Box::pin(async move {
            let bundle = text_of(export).await?;
            archive.bundles.borrow_mut().push(bundle);
            Ok(true)
        })
    };
    gate.rollover(None, &keep).await
}

/// Nobody waits for these, since a gate may be killed in the middle of one.
pub fn start_rollovers(world: &Rc<World>, site: &Rc<Site>) {
    for _ in 0..world.pick(&[0, 0, 1, 2]) {
        let clock = world.clone();
        let site = site.clone();
        world.spawn(Box::pin(async move {
            clock.pause(clock.pick(&[1_000, 60_000])).await;
            let Some((process, gate)) = site.any_gate() else {
                return;
            };
            let prunes = clock.below(2) == 0;
            _ = process
                .mortal(Box::pin(async move {
                    roll_over(gate.clone(), site.archive.clone()).await?;
                    if prunes {
                        gate.prune(Millis::MAX).await?;
                    }
                    Result::<()>::Ok(())
                }))
                .await;
        }));
    }
}

/// Returns every event that there has been, oldest first, once each bundle has been verified.
pub async fn anyone_can_check(seed: u64, site: &Site) -> Vec<Value> {
    let gate = site.gate();
    if site.archive.was_used.get() {
        // A closed chain whose rollover did not finish is in no bundle yet.
        roll_over(gate.clone(), site.archive.clone()).await.unwrap();
    }
    let current = text_of(gate.export(Pace::Yielding).await.unwrap())
        .await
        .unwrap();
    let mut events = BTreeMap::new();
    for bundle in site.archive.bundles.borrow().iter().chain([&current]) {
        let mut verifier = BundleVerifier::new(Some(gate.public_key().unwrap().to_pem()));
        verifier.push(bundle.as_bytes());
        let is_sound = !matches!(verifier.finish(), BundleVerdict::Failed(_));
        assert!(is_sound, "seed {seed}: a bundle does not verify");
        for event in serde_json::from_str::<Bundle>(bundle).unwrap().events {
            let seq: u64 = event["seq"].as_str().unwrap().parse().unwrap();
            let kept = events.entry(seq).or_insert(Value::Null);
            assert!(
                kept.is_null() || *kept == event,
                "seed {seed}: two bundles differ on event {seq}"
            );
            *kept = event;
        }
    }
    assert!(
        events.keys().copied().eq(1..=events.len() as u64),
        "seed {seed}: an event is in no bundle"
    );
    if std::env::var_os("SIMULATION_TRACE").is_some() {
        for (seq, event) in &events {
            println!(
                "{seq} {} {} {}",
                event["occurred_at"], event["event_type"], event["payload"]
            );
        }
    }
    events.into_values().collect()
}
