//! UUIDs and ULIDs.

use crate::crypto::hex;
use crate::error::Result;
use crate::host::{Host, Millis};

const CROCKFORD: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";
const LOW_48: u128 = (1 << 48) - 1;

fn random_bits(host: &dyn Host) -> Result<u128> {
    let mut bytes = [0; 16];
    host.fill_random(&mut bytes)?;
    Ok(u128::from_be_bytes(bytes))
}

/// Formats the bits as a version 4 UUID.
pub fn uuid_of(bits: u128) -> String {
    let marked = bits & !(0xF << 76 | 0b11 << 62) | (4 << 76 | 0b10 << 62);
    let digits = hex(&marked.to_be_bytes());
    let mut text = String::with_capacity(36);
    for group in [0..8, 8..12, 12..16, 16..20, 20..32] {
        if group.start > 0 {
            text.push('-');
        }
        text.push_str(digits.get(group).unwrap_or(""));
    }
    text
}

pub fn uuid(host: &dyn Host) -> Result<String> {
    Ok(uuid_of(random_bits(host)?))
}

/// Returns a UUID with 74 random bits whose last group is `seq`, so that an id leads to its event
/// without an index.
pub fn event_id(host: &dyn Host, seq: u64) -> Result<String> {
    Ok(uuid_of(random_bits(host)? & !LOW_48 | u128::from(seq)))
}

/// Returns the id of one of many things that an event makes. It is the event's own id, with `place`
/// as its first group.
pub fn part_id(event_id: &str, place: u32) -> Option<String> {
    Some(format!("{place:08x}{}", event_id.get(8..)?))
}

pub fn seq_of_event_id(id: &str) -> Option<u64> {
    u64::from_str_radix(id.get(24..)?, 16).ok()
}

pub fn is_uuid(text: &str) -> bool {
    let fits = |(place, byte)| match place {
        8 | 13 | 18 | 23 => byte == b'-',
        _ => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
    };
    text.len() == 36 && text.bytes().enumerate().all(fits)
}

pub fn ulid(host: &dyn Host, now: Millis) -> Result<String> {
    let bits = (now as u128 & LOW_48) << 80 | random_bits(host)? >> 48;
    let digit = |place: u32| {
        CROCKFORD
            .get((bits >> (5 * place)) as usize & 31)
            .map(|&byte| char::from(byte))
    };
    Ok((0..26).rev().filter_map(digit).collect())
}

pub fn is_ulid(text: &str) -> bool {
    text.len() == 26 && text < "8" && text.bytes().all(|byte| CROCKFORD.contains(&byte))
}
