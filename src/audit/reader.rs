//! Splits a bundle that arrives in chunks into its manifest, revealed rows and events, holding
//! one at a time.

use std::collections::BTreeSet;

use super::verdict::{BundleFailureCode as Code, Failure, not_a_bundle};
use crate::json::{Document, Kind, SyntaxError, SyntaxErrorKind, Value};
use crate::limits::{BUNDLE_DEPTH, EVENT_BYTES};

/// Members that a bundle does not have are skipped, but their names are kept to find a duplicate.
const MAX_KEY_BYTES: usize = 1 << 16;

#[derive(Clone, Copy)]
pub enum Part<'d> {
    Manifest(Value<'d>),
    /// An entry of `revealed`.
    Row(Value<'d>),
    /// The list `revealedSubjects`.
    Subjects(Value<'d>),
    Event(Value<'d>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum BundleMember {
    Manifest,
    Revealed,
    Subjects,
    Events,
    Other,
}

/// What the next character of the bundle must start.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Expect {
    #[default]
    Bundle,
    FirstKey,
    Key,
    Colon(BundleMember),
    Value(BundleMember),
    MemberEnd,
    FirstItem(BundleMember),
    Item(BundleMember),
    ItemEnd(BundleMember),
    Nothing,
}

#[derive(Default)]
pub(super) struct Reader {
    pending: Vec<u8>,
    /// The number of bytes consumed before `pending`.
    offset: u64,
    /// An unfinished value is parsed again only once this much is pending, which keeps tiny chunks linear.
    retry_at: usize,
    expect: Expect,
    keys: BTreeSet<String>,
    key_bytes: usize,
    has_events: bool,
}

impl Reader {
    pub fn has_revealed(&self) -> bool {
        self.keys.contains("revealed")
    }

    pub fn push(&mut self, chunk: &[u8], sink: &mut dyn FnMut(Part)) -> Result<(), Failure> {
        self.pending.extend_from_slice(chunk);
        if self.pending.len() < self.retry_at {
            Ok(())
        } else {
            self.drain(sink)
        }
    }

    pub fn finish(&mut self, sink: &mut dyn FnMut(Part)) -> Result<(), Failure> {
        self.drain(sink)?;
        if self.expect != Expect::Nothing || !self.pending.is_empty() {
            return Err(self.malformed(SyntaxError {
                kind: SyntaxErrorKind::UnexpectedEnd,
                offset: self.pending.len(),
            }));
        }
        if self.keys.contains("manifest") && self.has_events {
            Ok(())
        } else {
            Err(not_a_bundle())
        }
    }

    fn drain(&mut self, sink: &mut dyn FnMut(Part)) -> Result<(), Failure> {
        let mut pending = std::mem::take(&mut self.pending);
        let text = match str::from_utf8(&pending) {
            Ok(text) => text,
            Err(error) if error.error_len().is_some() => {
                let at = self.offset + error.valid_up_to() as u64;
                return Err(
                    Code::InvalidJson.because(&format!("not valid JSON: byte {at} is not UTF-8"))
                );
            }
            // The chunk ends inside a character.
            Err(error) => pending
                .get(..error.valid_up_to())
                .and_then(|whole| str::from_utf8(whole).ok())
                .unwrap_or(""),
        };
        let mut rest = text;
        while let Some(length) = self.step(rest, sink)? {
            rest = rest.get(length..).unwrap_or("");
            self.offset += length as u64;
        }
        let consumed = text.len() - rest.len();
        pending.drain(..consumed);
        self.retry_at = (pending.len() * 2).min(EVENT_BYTES + 8);
        self.pending = pending;
        Ok(())
    }

    /// Consumes the next piece and returns its length, or `None` when more bytes are needed.
    fn step(&mut self, text: &str, sink: &mut dyn FnMut(Part)) -> Result<Option<usize>, Failure> {
        let Some(&first) = text.as_bytes().first() else {
            return Ok(None);
        };
        self.expect = match (self.expect, first) {
            (_, b' ' | b'\n' | b'\r' | b'\t') => self.expect,
            (Expect::Bundle, _) if self.offset == 0 && text.starts_with('\u{feff}') => {
                return Ok(Some(3));
            }
            (Expect::Bundle, b'{') => Expect::FirstKey,
            (Expect::Bundle, _) => return Err(not_a_bundle()),
            (Expect::FirstKey | Expect::MemberEnd, b'}') => Expect::Nothing,
            (Expect::MemberEnd, b',') => Expect::Key,
            (Expect::Colon(member), b':') => Expect::Value(member),
            (Expect::Value(BundleMember::Events), b'[') => {
                self.has_events = true;
                Expect::FirstItem(BundleMember::Events)
            }
            (Expect::Value(BundleMember::Revealed), _) => {
                Code::RevealedMalformed.unless(
                    first == b'[' && !self.has_events,
                    "revealed must be a list, and come before events",
                )?;
                Expect::FirstItem(BundleMember::Revealed)
            }
            (Expect::FirstItem(_) | Expect::ItemEnd(_), b']') => Expect::MemberEnd,
            (Expect::ItemEnd(list), b',') => Expect::Item(list),
            (Expect::FirstKey | Expect::Key, b'"')
            | (Expect::Value(_) | Expect::FirstItem(_) | Expect::Item(_), _) => {
                return self.value(text, sink);
            }
            _ => {
                return Err(self.malformed(SyntaxError {
                    kind: SyntaxErrorKind::UnexpectedCharacter,
                    offset: 0,
                }));
            }
        };
        Ok(Some(1))
    }

    fn value(&mut self, text: &str, sink: &mut dyn FnMut(Part)) -> Result<Option<usize>, Failure> {
        let within_limit = |bytes| {
            Code::TooLarge.unless(
                bytes <= EVENT_BYTES,
                "an event or the manifest is over 16 MiB",
            )
        };
        // The bundle and its list of events are the first two levels.
        let (document, length) = match Document::parse_prefix(text, BUNDLE_DEPTH - 2) {
            // A number at the very end may go on in the next chunk.
            Ok((document, length))
                if length < text.len() || document.root().kind() != Kind::Number =>
            {
                (document, length)
            }
            Err(error) if error.kind != SyntaxErrorKind::UnexpectedEnd => {
                return Err(self.malformed(error));
            }
            _ => return within_limit(text.len()).map(|()| None),
        };
        within_limit(length)?;
        let value = document.root();
        self.expect = match self.expect {
            Expect::FirstKey | Expect::Key => Expect::Colon(self.member(&value.text())?),
            Expect::Value(member) => {
                if member == BundleMember::Manifest {
                    sink(Part::Manifest(value));
                } else if member == BundleMember::Subjects {
                    Code::RevealedMalformed.unless(
                        value.kind() == Kind::Array && !self.has_events,
                        "revealedSubjects must be a list, and come before events",
                    )?;
                    sink(Part::Subjects(value));
                }
                Expect::MemberEnd
            }
            Expect::FirstItem(BundleMember::Revealed) | Expect::Item(BundleMember::Revealed) => {
                sink(Part::Row(value));
                Expect::ItemEnd(BundleMember::Revealed)
            }
            _ => {
                sink(Part::Event(value));
                Expect::ItemEnd(BundleMember::Events)
            }
        };
        Ok(Some(length))
    }

    fn member(&mut self, name: &str) -> Result<BundleMember, Failure> {
        Code::DuplicateKey.unless(
            !self.keys.contains(name),
            "the bundle holds a duplicate JSON key",
        )?;
        self.key_bytes += name.len();
        if self.key_bytes > MAX_KEY_BYTES {
            return Err(not_a_bundle());
        }
        self.keys.insert(name.to_owned());
        Ok(match name {
            "manifest" => BundleMember::Manifest,
            "revealed" => BundleMember::Revealed,
            "revealedSubjects" => BundleMember::Subjects,
            "events" => BundleMember::Events,
            _ => BundleMember::Other,
        })
    }

    fn malformed(&self, error: SyntaxError) -> Failure {
        let at = self.offset + error.offset as u64;
        match error.kind {
            SyntaxErrorKind::TooDeep => Code::TooDeep.because(&format!(
                "nested deeper than {BUNDLE_DEPTH} levels at byte {at}"
            )),
            kind => Code::InvalidJson.because(&format!("not valid JSON: {kind} at byte {at}")),
        }
    }
}
