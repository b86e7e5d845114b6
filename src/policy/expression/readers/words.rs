//! The words of one plain shell command.

use std::borrow::Cow;
use std::str::Chars;

use crate::policy::expression::EvalErrorKind;

/// Takes each part of a text in turn, and may refuse more.
pub type KeepPart<'k> = dyn FnMut(Cow<str>) -> Result<(), EvalErrorKind> + 'k;

/// As a command's first word, these are grammar to sh, bash or zsh, and not the name of a program.
const RESERVED: &str = "case coproc do done elif else esac fi for foreach function if in nocorrect repeat select then time until while";

/// Passes each word to `keep`, with its quotes removed.
pub fn words(command: &str, keep: &mut KeepPart) -> Result<(), EvalErrorKind> {
    let is_blank = |letter| letter == ' ' || letter == '\t';
    let mut rest = command.trim_start_matches(is_blank);
    let mut is_first = true;
    while is_first || !rest.is_empty() {
        let mut letters = rest.chars();
        let word = next_word(&mut letters).ok_or(EvalErrorKind::NotCommand)?;
        if word.contains('\0') || (is_first && !is_program(&word)) {
            return Err(EvalErrorKind::NotCommand);
        }
        keep(word.into())?;
        rest = letters.as_str().trim_start_matches(is_blank);
        is_first = false;
    }
    Ok(())
}

/// Returns whether a first word names a program, and is not an assignment, a job or a reserved
/// word.
fn is_program(word: &str) -> bool {
    !word.is_empty()
        && !word.contains('=')
        && !word.starts_with('%')
        && !RESERVED.split(' ').any(|known| known == word)
}

/// Reads up to the next blank that is not quoted. Returns `None` if the shell would do more than
/// unquote.
fn next_word(letters: &mut Chars) -> Option<String> {
    let mut word = String::new();
    while let Some(letter) = letters.next() {
        match letter {
            ' ' | '\t' => break,
            '\'' | '"' => read_quoted(letters, letter, &mut word)?,
            '\\' => word.push(letters.next().filter(|&next| next != '\n')?),
            // At the start of a word these begin a comment, or an expansion in some shell.
            '#' | '=' | '^' | '~' if word.is_empty() => return None,
            '~' if matches!(word.as_bytes(), [.., b'=' | b':']) => return None,
            '#' | '=' | '^' | '~' | '_' | '-' | '+' | '.' | '/' | ':' | ',' | '@' | '%' => {
                word.push(letter)
            }
            _ if letter.is_ascii_punctuation() || letter.is_control() || letter.is_whitespace() => {
                return None;
            }
            _ => word.push(letter),
        }
    }
    Some(word)
}

fn read_quoted(letters: &mut Chars, quote: char, word: &mut String) -> Option<()> {
    loop {
        match letters.next()? {
            letter if letter == quote => return Some(()),
            '$' | '`' if quote == '"' => return None,
            '\\' if quote == '"' => match letters.next()? {
                '\n' => return None,
                escaped @ ('$' | '`' | '"' | '\\') => word.push(escaped),
                other => word.extend(['\\', other]),
            },
            letter => word.push(letter),
        }
    }
}
