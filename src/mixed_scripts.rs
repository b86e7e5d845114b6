//! Finds the letters by which a word or an address passes for another, such as a Cyrillic "а" among Latin
//! letters. Scripts and look-alikes are those of Unicode's UTS #39.
//!
//! Chinese, Japanese and Korean join Latin and Greek words with no space, as Thai and Arabic do. So the first
//! three end a word, and a letter of another script without case counts only if it looks like an ASCII one.

use std::ops::Range;

use unicode_security::mixed_script::AugmentedScriptSet;
use unicode_security::skeleton;

/// A run of the text, in bytes.
pub type Span = Range<usize>;

/// These characters end an address. So does a backslash, with the escape that it begins in JSON
/// text.
const SEPARATORS: &str = "\"'`,;()[]{}<>|";

/// Returns `None` for a character that all scripts share, such as a digit.
fn script_of(letter: char) -> Option<AugmentedScriptSet> {
    Some(AugmentedScriptSet::for_char(letter)).filter(|set| !set.is_all())
}

fn is_written_in(letter: char, script: AugmentedScriptSet) -> bool {
    script_of(letter).is_some_and(|mut own| {
        own.intersect_with(script);
        !own.is_empty()
    })
}

fn is_latin(letter: char) -> bool {
    is_written_in(letter, 'a'.into())
}

fn is_east_asian(letter: char) -> bool {
    script_of(letter).is_some_and(|set| set.hanb || set.jpan || set.kore)
}

fn has_case(letter: char) -> bool {
    letter.is_lowercase() || letter.is_uppercase()
}

/// A character that draws nothing has an empty skeleton, and looks like nothing.
fn looks_like_ascii(letter: char) -> bool {
    let shape: String = skeleton(letter.encode_utf8(&mut [0; 4])).collect();
    letter.is_alphanumeric()
        && !shape.is_empty()
        && shape.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Returns the places of the letters in `word` that are not of its script. `is_beside_latin` says
/// that its address has Latin letters, beside which a word made wholly of look-alikes passes for
/// Latin too.
fn foreign_in(word: &str, is_beside_latin: bool) -> impl Iterator<Item = (usize, char)> {
    let passes_for_latin = || {
        is_beside_latin
            && word.chars().all(|letter| {
                script_of(letter).is_none() || (has_case(letter) && looks_like_ascii(letter))
            })
    };
    let is_read_as_latin = word.chars().any(is_latin) || passes_for_latin();
    let script = if is_read_as_latin {
        script_of('a')
    } else {
        word.chars().find_map(script_of)
    };
    word.char_indices().filter(move |&(_, letter)| {
        let is_foreign = script.is_some_and(|script| !is_written_in(letter, script));
        let is_other_alphabet = has_case(letter) && script_of(letter).is_some();
        is_foreign
            && (is_other_alphabet
                || (is_read_as_latin && !letter.is_ascii() && looks_like_ascii(letter)))
    })
}

/// Returns the runs of `text` between the characters that `is_gap` picks, each with its place.
fn runs(text: &str, mut is_gap: impl FnMut(char) -> bool) -> impl Iterator<Item = (usize, &str)> {
    let mut start = 0;
    text.char_indices()
        .chain([(text.len(), ' ')])
        .filter_map(move |(at, character)| {
            if !is_gap(character) {
                return None;
            }
            let from = std::mem::replace(&mut start, at + character.len_utf8());
            Some((from, text.get(from..at)?))
        })
}

/// Returns the spans of the foreign letters in order, with neighbours joined. `text` may be JSON
/// text.
pub fn foreign_letters(text: &str) -> Vec<Span> {
    let mut is_escaped = false;
    let ends_address = |character: char| {
        let follows_backslash = std::mem::replace(&mut is_escaped, false);
        is_escaped = character == '\\' && !follows_backslash;
        character == '\\'
            || (follows_backslash && "bfnrt".contains(character))
            || character.is_whitespace()
            || SEPARATORS.contains(character)
            || (!character.is_ascii() && is_east_asian(character))
    };
    let mut spans: Vec<Span> = Vec::new();
    for (address_at, address) in runs(text, ends_address).filter(|(_, address)| !address.is_ascii())
    {
        let has_latin = address.chars().any(is_latin);
        let ends_word = |character: char| {
            character.is_ascii_punctuation() || character == ' ' || is_other_punctuation(character)
        };
        for (word_at, word) in runs(address, ends_word) {
            for (at, letter) in foreign_in(word, has_latin) {
                let start = address_at + word_at + at;
                match spans.last_mut() {
                    Some(last) if last.end == start => last.end += letter.len_utf8(),
                    _ => spans.push(start..start + letter.len_utf8()),
                }
            }
        }
    }
    spans
}

/// Matches dashes, quotation marks and the like. An accent or a character that draws nothing does
/// not end a word.
fn is_other_punctuation(character: char) -> bool {
    matches!(character, '«' | '»' | '\u{2010}'..='\u{2027}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(text: &str) -> Vec<&str> {
        foreign_letters(text)
            .into_iter()
            .map(|span| text.get(span).unwrap())
            .collect()
    }

    #[test]
    fn marks_the_letters_that_are_not_of_their_word() {
        for (text, letters) in [
            ("p\u{430}y@example.com", &["\u{430}"][..]),
            (
                "g\u{3bf}\u{3bf}gle and \u{410}pple",
                &["\u{3bf}\u{3bf}", "\u{410}"],
            ),
            (
                "\u{440}\u{430}\u{443}@example.com",
                &["\u{440}\u{430}\u{443}"],
            ),
            (
                "https://\u{430}\u{440}\u{440}\u{4cf}\u{435}.com/",
                &["\u{430}\u{440}\u{440}\u{4cf}\u{435}"],
            ),
            ("p\u{301}\u{200b}\u{434}y", &["\u{434}"]),
            ("g\u{3bf}\u{200b}ogle", &["\u{3bf}"]),
            ("\u{440}\u{200b}\u{430}1.com", &["\u{440}", "\u{430}"]),
            ("\u{578}ame", &["\u{578}"]),
            ("l\u{5e1}gin", &["\u{5e1}"]),
            ("p\u{1d5ba}y", &["\u{1d5ba}"]),
            ("д\u{3bf}м", &["\u{3bf}"]),
            ("請求はp\u{430}yへ", &["\u{430}"]),
            (
                r#"{"path":"C:\\n\u{435}w"}"#.replace(r"\u{435}", "\u{435}").as_str(),
                &["\u{435}"],
            ),
        ] {
            assert_eq!(marked(text), letters, "{text}");
        }
    }

    #[test]
    fn leaves_ordinary_text_alone() {
        for text in [
            "",
            "Zoë Müller, José Ñandú, İstanbul, Nguyễn, 10 µm, m², 1ª",
            "新しいiPhoneのβ版を二〇二四年にダウンロードしました。",
            "삼성Galaxy를 株式會社에서 샀다",
            "请把PDF文件发到QQ邮箱，注音ㄅㄆ",
            "Привет, а счёт у IT-отдела: «PDF»-файл, https://ru.wikipedia.org/wiki/Москва",
            "pay\u{200c}pal, ok\u{2764}\u{fe0f}, 3m×4m",
            "Καλημέρα, ο Νίκος",
            "ซื้อiPhoneใหม่",
            "مرحبا API שלום ו-API नमस्ते",
            r#"{"text":"строка\nвторая\tи ещё","to":"а"}"#,
            r"C:\Users\Иван 👩‍💻",
        ] {
            assert_eq!(marked(text), [""; 0], "{text}");
        }
    }
}
