//! No payment request can panic the core, whatever its text.
#![cfg(not(target_arch = "wasm32"))]

use governed_tools::error::Result;
use governed_tools::host::{Host, LocalFuture, Millis, Notifier, Timer, Url};
use governed_tools::json::Document;
use governed_tools::limits::REQUEST_DEPTH;
use governed_tools::sbo3l::aprp;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const VALID: &str = r#"{"agent_id":"agent-1","task_id":"t1","intent":"tip","amount":{"value":"0.05","currency":"USD"},
    "token":"USDC","destination":{"type":"x402_endpoint","url":"https://a.example/x","method":"POST",
    "expected_recipient":"0x1111111111111111111111111111111111111111"},"payment_protocol":"x402","chain":"base",
    "provider_url":"https://a.example","expiry":"2099-01-01T00:00:00.5+01:00","nonce":"01JB8Z5Q4W7N3XK6M2R9TVD0HC",
    "risk_class":"low","x402_payload":null,"expected_result":{"kind":"json"}}"#;

const PIECES: &[&str] = &[
    "",
    "\"",
    "\\",
    "\\ud800",
    "\\u0000",
    "é",
    "😀",
    ".",
    "-",
    "0",
    "60",
    "9999999999999999999999999999999",
    "1e999",
    "null",
    "{}",
    "[",
    ",",
    ":",
    "\":1,\"",
];

/// Completing a request only reads the clock and draws a nonce.
struct StillHost;

impl Host for StillHost {
    fn now(&self) -> Millis {
        1_800_000_000_000
    }
    fn fill_random(&self, bytes: &mut [u8]) -> Result<()> {
        bytes.fill(7);
        Ok(())
    }
    fn sleep(&self, _: u32, _: Timer) -> LocalFuture<'static, ()> {
        Box::pin(async {})
    }
    fn next_turn(&self) -> LocalFuture<'static, ()> {
        Box::pin(async {})
    }
    fn spawn(&self, _: LocalFuture<'static, ()>) {}
    fn oneshot(&self) -> (Notifier, LocalFuture<'static, ()>) {
        (Box::new(|| {}), Box::pin(async {}))
    }
    fn parse_url(&self, text: &str) -> Option<Url> {
        text.split_once("://").map(|(scheme, _)| Url {
            scheme: scheme.into(),
            has_credentials: false,
        })
    }
    fn warn(&self, _: &str) {}
}

/// Takes the text through every step that reads a request, and says whether it is valid.
fn is_valid(text: &str) -> bool {
    let Ok(document) = Document::parse(text, REQUEST_DEPTH) else {
        return false;
    };
    let request = document.root();
    let identity = aprp::payment_identity(request);
    let hash = request.canonical_hash();
    let completed = aprp::complete(request, &StillHost);
    match aprp::read(request) {
        Ok(_) => assert!(
            identity.is_some() && (completed.is_ok() || hash.is_err()),
            "{text}"
        ),
        Err(mistake) => {
            assert!(mistake.detail().starts_with(mistake.code), "{text}");
            return false;
        }
    }
    true
}

#[test]
fn the_unedited_request_is_valid() {
    assert!(is_valid(VALID));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3_000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn an_edited_request_gets_a_verdict(edits in prop::collection::vec((any::<Index>(), 0..4usize, select(PIECES)), 1..4)) {
        let mut text: Vec<char> = VALID.chars().collect();
        for (place, removed, piece) in edits {
            let start = place.index(text.len());
            text.splice(start..text.len().min(start + removed), piece.chars());
        }
        is_valid(&String::from_iter(text));
    }

    #[test]
    fn any_text_as_a_value_gets_a_verdict(place in any::<Index>(), value in any::<String>()) {
        let mut parts: Vec<&str> = VALID.split('"').collect();
        let quoted = place.index(parts.len() / 2) * 2 + 1;
        parts.splice(quoted..=quoted, [value.as_str()]);
        is_valid(&parts.join("\""));
    }

    #[test]
    fn arbitrary_text_is_refused(text in any::<String>()) {
        prop_assert!(!is_valid(&text));
    }
}
