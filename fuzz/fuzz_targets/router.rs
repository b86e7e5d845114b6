//! No run of requests gets an internal error, spoils the chain, or leaves a store that will not open.
//!
//! Each line is `KEY METHOD PATH BODY`. `$role` stands for the id of the last `role` in an answer, and
//! `$checkId` for the last `checkId`.
#![no_main]

#[expect(dead_code, reason = "nothing here drops the state's pages")]
#[path = "../../tests/simulation/disk.rs"]
mod disk;
#[expect(
    dead_code,
    reason = "nothing here waits for minutes or picks at random"
)]
#[path = "../../tests/simulation/world.rs"]
mod world;

use std::collections::BTreeMap;
use std::rc::Rc;

use governed_tools::audit::{BundleVerdict, BundleVerifier};
use governed_tools::gate::store::Pace;
use governed_tools::gate::{Gate, GateParts, Served};
use governed_tools::http::{Method, Request};
use governed_tools::json::Document;
use serde_json::Value;

use self::disk::Disk;
use self::world::World;

fn open(world: &Rc<World>, disk: &Rc<Disk>) -> Rc<Gate> {
    let options = Document::parse(include_str!("router-options.json"), 16).unwrap();
    let parts = GateParts {
        store: Some(disk.connect(&Rc::new(true.into()))),
        ..Default::default()
    };
    let gate = Gate::new(world.clone(), options.root(), parts).unwrap();
    world
        .run(gate.open(Pace::Yielding, &|_, _| {}))
        .unwrap_or_else(|error| panic!("{error}"));
    gate
}

fn request_of(line: &str) -> Option<(Request, &str)> {
    let mut words = line.splitn(4, ' ');
    let key = words.next()?;
    let method = words.next()?;
    let target = words.next()?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut request = Request::new(Method::parse(method), path.into());
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    request.query = pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect();
    request
        .headers
        .add("authorization", &format!("Bearer {key}"));
    let body = words
        .next()
        .inspect(|_| request.headers.add("content-type", "application/json"));
    Some((request, body.unwrap_or("")))
}

fn note_ids(answer: &str, ids: &mut BTreeMap<String, String>) {
    let Ok(Value::Object(members)) = serde_json::from_str(answer) else {
        return;
    };
    for (name, value) in members {
        let id = if name.ends_with("Id") {
            &value
        } else {
            &value["id"]
        };
        ids.extend(id.as_str().map(|id| (format!("${name}"), id.into())));
    }
}

libfuzzer_sys::fuzz_target!(|script: &str| {
    let world = World::new(0);
    let disk = Disk::new(&world, 2);
    let gate = open(&world, &disk);
    let mut ids = BTreeMap::<String, String>::new();
    for line in script.lines() {
        let line = ids
            .iter()
            .rev()
            .fold(line.to_owned(), |line, (name, id)| line.replace(name, id));
        let Some((request, body)) = request_of(&line) else {
            continue;
        };
        if let Served::Answer(answer) = world.run(gate.serve(&request, &body.as_bytes())) {
            assert_ne!(answer.status, 500, "{line}");
            note_ids(&answer.body, &mut ids);
        }
    }
    let mut export = world
        .run(open(&world, &disk).export(Pace::Yielding))
        .unwrap();
    let mut verifier = BundleVerifier::new(None);
    while let Some(chunk) = world.run(export.next_chunk(Pace::Yielding)).unwrap() {
        verifier.push(chunk.as_bytes());
    }
    assert!(!matches!(verifier.finish(), BundleVerdict::Failed(_)));
    world.end();
});
