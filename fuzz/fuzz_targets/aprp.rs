//! No payment request can panic the core, and what `complete` gives is valid.
#![no_main]

#[expect(dead_code, reason = "only its host is needed")]
#[path = "../../tests/simulation/world.rs"]
mod world;

use governed_tools::json::Document;
use governed_tools::limits::REQUEST_DEPTH;
use governed_tools::sbo3l::aprp;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(document) = Document::parse(text, REQUEST_DEPTH) else {
        return;
    };
    let request = document.root();
    let host = world::World::new(0);
    let identity = aprp::payment_identity(request);
    match aprp::read(request) {
        Ok(_) => assert!(identity.is_some() || request.canonical().is_err()),
        Err(mistake) => assert!(mistake.detail().starts_with(mistake.code)),
    }
    if let Ok(completed) = aprp::complete(request, &*host) {
        assert!(aprp::read(completed.parse().unwrap().root()).is_ok());
    }
});
