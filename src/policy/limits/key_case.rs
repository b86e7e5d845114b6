//! Keys that differ only in case. Go's and .NET's JSON readers take `Path` for `path`, so a tool may read
//! another member than the one that was checked.

use crate::json::Value;

/// Folds a key's case. It goes through the upper case, so that the long s and the Kelvin sign fold
/// as they do in those readers.
pub fn folded(key: &str) -> impl Iterator<Item = char> {
    key.chars()
        .filter_map(|letter| letter.to_uppercase().next()?.to_lowercase().next())
}

pub fn is_lookalike(key: &str, wanted: &str) -> bool {
    if key.is_ascii() && wanted.is_ascii() {
        return key != wanted && key.eq_ignore_ascii_case(wanted);
    }
    key != wanted && folded(key).eq(folded(wanted))
}

/// Returns whether a tool might read `field` from another member of `input` than the one with that
/// very key. A dot in a field never descends, so `{"a": {"b": 1}}` is such a member for the field
/// `a.b`.
pub fn is_ambiguous(input: Value, field: &str) -> bool {
    let parents = || {
        field
            .match_indices('.')
            .filter_map(|(dot, _)| field.get(..dot))
    };
    input.members().any(|(key, value)| {
        let key = key.text();
        is_lookalike(&key, field)
            || (value.is_object() && parents().any(|parent| folded(&key).eq(folded(parent))))
    })
}

#[cfg(test)]
mod tests {
    use super::is_lookalike;

    #[test]
    fn case_is_folded_beyond_ascii() {
        for key in ["Tasks", "TASKS", "ta\u{17f}ks", "tas\u{212a}s"] {
            assert!(is_lookalike(key, "tasks"), "{key}");
        }
        assert!(
            is_lookalike("\u{130}d", "id")
                && is_lookalike("\u{131}d", "id")
                && is_lookalike("É", "é")
        );
        assert!(
            !is_lookalike("tasks", "tasks")
                && !is_lookalike("task", "tasks")
                && !is_lookalike("é", "e")
        );
    }
}
