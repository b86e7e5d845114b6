//! Finds an environment variable that was written into text where nothing expands it.

/// Returns the first `${NAME}`, `$NAME` or `%NAME%` in `text`, as it is written there.
pub fn first_variable(text: &str) -> Option<&str> {
    text.match_indices(['$', '%']).find_map(|(start, sign)| {
        let rest = text.get(start + 1..)?;
        let length = if sign == "$" {
            shell_variable(rest)
        } else {
            windows_variable(rest)
        }?;
        text.get(start..=start + length)
    })
}

pub fn is_variable_name(text: &str) -> bool {
    name_length(text) == Some(text.len())
}

/// Returns the length of the variable's name that `text` starts with.
fn name_length(text: &str) -> Option<usize> {
    let length = text
        .bytes()
        .take_while(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
        .count();
    (length > 0 && !text.starts_with(|first: char| first.is_ascii_digit())).then_some(length)
}

/// Returns the length of what follows the `$`. A default, as in `${NAME:-value}`, is left out: it
/// may be a secret.
fn shell_variable(text: &str) -> Option<usize> {
    if let Some(inside) = text.strip_prefix('{') {
        let name = name_length(inside)?;
        return Some(1 + name + usize::from(inside.as_bytes().get(name) == Some(&b'}')));
    }
    // PowerShell writes `$env:NAME`.
    let in_powershell = text.strip_prefix("env:").and_then(name_length);
    in_powershell
        .map(|name| "env:".len() + name)
        .or_else(|| name_length(text))
}

/// Returns the length of what follows the first `%`. In `caf%C3%A9`, both signs start a URL's
/// escapes instead.
fn windows_variable(text: &str) -> Option<usize> {
    let is_escape = |text: &str| text.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    let name = name_length(text)?;
    let after = text.get(name..)?.strip_prefix('%')?;
    (!is_escape(text) || !is_escape(after)).then_some(name + 1)
}

#[cfg(test)]
mod tests {
    use super::first_variable;

    #[test]
    fn each_shells_form_is_found_as_written() {
        for (text, variable) in [
            ("${STATE_DIR}/gate.db", "${STATE_DIR}"),
            ("/var/$state_dir/gate.db", "$state_dir"),
            ("https://example.com/${HOOK:-secret}", "${HOOK"),
            ("$env:APPDATA\\gate.db", "$env:APPDATA"),
            ("%DATA%\\gate.db", "%DATA%"),
            ("é/50%/%APPDATA%ab", "%APPDATA%"),
        ] {
            assert_eq!(first_variable(text), Some(variable), "{text}");
        }
    }

    #[test]
    fn other_dollars_and_percent_signs_are_text() {
        for text in [
            "\\\\host\\c$\\gate.db",
            "$5.db",
            "100%",
            "%%",
            "/caf%C3%A9s%20x",
            "${}",
            "$é",
            "$",
        ] {
            assert_eq!(first_variable(text), None, "{text}");
        }
    }
}
