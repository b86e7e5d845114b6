//! A server's argument or URL, which may name environment variables as the configs of MCP hosts do.

use serde::Serialize;
use tsify::Tsify;

use crate::variables::{first_variable, is_variable_name};

const FORM: &str =
    "has a ${ that names no variable; write ${NAME} or ${NAME:-default}, or $${ for the text ${";
const SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "fish", "ksh", "zsh"];

#[derive(Debug, PartialEq, Serialize, Tsify)]
#[serde(untagged)]
pub enum TemplatePiece {
    Text(String),
    Variable {
        name: String,
        /// The text to use when the variable is unset or empty.
        default: Option<String>,
    },
}

pub type Template = Vec<TemplatePiece>;

/// Splits `text` at its variables. An error never quotes `text`, which may hold a secret.
pub fn parse(text: &str) -> Result<Template, String> {
    let mut pieces = Vec::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.push(TemplatePiece::Text([plain(before)?, "${"].concat()));
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or(FORM)?;
        // Some editors write `${env:NAME}`.
        let inside = inside
            .strip_prefix("env:")
            .filter(|name| !name.starts_with('-'))
            .unwrap_or(inside);
        let (name, default) = inside
            .split_once(":-")
            .map_or((inside, None), |(name, it)| (name, Some(it)));
        if !is_variable_name(name) || default.is_some_and(|default| default.contains("${")) {
            return Err(FORM.into());
        }
        pieces.push(TemplatePiece::Text(plain(before)?.into()));
        pieces.push(TemplatePiece::Variable {
            name: name.into(),
            default: default.map(String::from),
        });
        rest = after;
    }
    pieces.push(TemplatePiece::Text(plain(rest)?.into()));
    Ok(pieces)
}

/// Refuses a value that begins with `$NAME` or `%NAME%`. In lower case or inside a word, such as `$filter` or a
/// password, the sign is likelier to be meant as text.
fn plain(text: &str) -> Result<&str, String> {
    for word in text.split([' ', '=']) {
        let Some(written) = first_variable(word).filter(|written| word.starts_with(written)) else {
            continue;
        };
        let name = written.trim_matches(['$', '%']);
        if !name.contains(|letter: char| letter.is_ascii_lowercase()) {
            return Err(format!(
                "holds {written}, which is not expanded; write ${{{name}}}"
            ));
        }
    }
    Ok(text)
}

/// Returns whether the word after these is a shell's script. The shell expands that itself, and
/// would run a value that was pasted into it.
pub fn precedes_script(words: &[String]) -> bool {
    let Some((option, earlier)) = words.split_last() else {
        return false;
    };
    let has_program = |names: &[&str]| {
        earlier
            .iter()
            .filter_map(|word| word.rsplit(['/', '\\']).next())
            .any(|program| {
                names
                    .iter()
                    .any(|name| program.trim_end_matches(".exe").eq_ignore_ascii_case(name))
            })
    };
    let is_shell_option = option
        .strip_prefix('-')
        .is_some_and(|it| !it.starts_with('-') && it.contains('c'));
    (is_shell_option && has_program(&SHELLS))
        || (option.eq_ignore_ascii_case("-command") || option == "-c")
            && has_program(&["pwsh", "powershell"])
}

#[cfg(test)]
mod tests {
    use super::{TemplatePiece, parse, precedes_script};

    fn shown(text: &str) -> Result<String, String> {
        let show = |piece| match piece {
            TemplatePiece::Text(text) => text,
            TemplatePiece::Variable { name, default } => {
                format!("<{name}|{}>", default.unwrap_or_default())
            }
        };
        Ok(parse(text)?.into_iter().map(show).collect())
    }

    #[test]
    fn variables_are_found_among_text() {
        for (text, expected) in [
            ("--token=${TOKEN}", "--token=<TOKEN|>"),
            ("${env:HOME}/é/${DIR:-a b}", "<HOME|>/é/<DIR|a b>"),
            ("$${TOKEN} ${A}", "${TOKEN} <A|>"),
            (
                "?$filter=a%20b&p=pa$SWORD $5 $$",
                "?$filter=a%20b&p=pa$SWORD $5 $$",
            ),
            ("", ""),
        ] {
            assert_eq!(shown(text).as_deref(), Ok(expected), "{text}");
        }
    }

    #[test]
    fn what_would_pass_as_text_by_mistake_is_refused() {
        for text in [
            "${",
            "${}",
            "${input:key}",
            "${A:-${B}}",
            "$TOKEN",
            "--key=$KEY",
            "%APPDATA%\\x",
        ] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn only_a_shells_script_is_one() {
        let check =
            |line: &str| precedes_script(&line.split(' ').map(String::from).collect::<Vec<_>>());
        assert!(
            [
                "sh -c",
                "/bin/bash -lc",
                "docker run image sh -e -c",
                "pwsh.exe -Command"
            ]
            .into_iter()
            .all(check)
        );
        assert!(
            !["sh", "server -c", "sh -c script", "bash run.sh --config"]
                .into_iter()
                .any(check)
        );
    }
}
