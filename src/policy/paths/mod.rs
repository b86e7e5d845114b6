//! Absolute file paths, resolved and compared as text. Nothing is decoded.
//!
//! A path that two programs could take to different files has no reading here, so it is in no folder.

mod links;

use std::fmt::{self, Display};

pub use self::links::{DiskEntry, Followed, Links, is_absolute};

/// Which system's rules a path follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Posix,
    /// A path such as `C:\Users`, whose first name is the drive.
    Drive,
    /// A path such as `\\server\share`, whose first two names are the server and the share.
    Share,
}

impl Style {
    /// Returns `None` for a path that does not start at a root.
    pub fn of(path: &str) -> Option<Self> {
        match path.as_bytes() {
            [b'/', ..] => Some(Self::Posix),
            // Without the separator, `C:docs` is relative to the drive's current folder.
            [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic() => Some(Self::Drive),
            [b'\\', b'/' | b'\\', ..] => Some(Self::Share),
            _ => None,
        }
    }
}

/// An absolute path with its `.` and `..` resolved.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AbsolutePath<'a> {
    style: Style,
    names: Vec<&'a str>,
}

const SLASH: &[char] = &['/'];
const EITHER_SLASH: &[char] = &['/', '\\'];

impl<'a> AbsolutePath<'a> {
    /// Returns the path, if it has just one reading when no prefix says whose rules apply. A rule
    /// may exclude names as well as admit them, so this also refuses any other spelling of a name.
    pub fn unambiguous(text: &'a str) -> Option<Self> {
        // The long s and the Kelvin sign are `s` and `k` to a file system that ignores case.
        let is_alias =
            |letter: char| letter.is_control() || matches!(letter, '\u{17f}' | '\u{212a}');
        if text.contains(is_alias) || without_trailing_marks(text).len() < text.len() {
            return None;
        }
        if Style::of(text)? == Style::Posix {
            // `//server/share` is a share to Windows.
            return Self::posix(text, SLASH)
                .filter(|_| !text.starts_with("//") && !text.contains('\\'));
        }
        // `ENV~1` may be the short name of `.env`.
        let has_short_name = text
            .as_bytes()
            .windows(2)
            .any(|pair| matches!(pair, [b'~', b'0'..=b'9']));
        Self::windows(text).filter(|_| !has_short_name)
    }

    pub fn style(&self) -> Style {
        self.style
    }

    pub fn names(&self) -> &[&'a str] {
        &self.names
    }

    fn posix(text: &'a str, separators: &[char]) -> Option<Self> {
        // A program in C stops reading at a NUL.
        let rest = text.strip_prefix('/').filter(|rest| !rest.contains('\0'))?;
        let mut names = Vec::new();
        for segment in rest.split(separators) {
            match segment {
                "" | "." => {}
                ".." => _ = names.pop(),
                name => names.push(name),
            }
        }
        Some(Self {
            style: Style::Posix,
            names,
        })
    }

    fn windows(text: &'a str) -> Option<Self> {
        let mut segments = text.split(EITHER_SLASH);
        let (style, mut names) = match text.as_bytes() {
            _ if Style::of(text) == Some(Style::Drive) => (Style::Drive, vec![segments.next()?]),
            [b'/' | b'\\', b'/' | b'\\', ..] => {
                // Neither `?` nor `.` is a plain name, so the device namespaces end here.
                let root = [segments.nth(2)?, segments.next()?];
                (
                    Style::Share,
                    root.into_iter()
                        .all(is_plain_windows_name)
                        .then(|| root.to_vec())?,
                )
            }
            _ => return None,
        };
        let root_length = names.len();
        for segment in segments {
            match segment {
                "" | "." => {}
                // Programs disagree on whether `..` can leave a share.
                ".." if names.len() > root_length => _ = names.pop(),
                name if is_plain_windows_name(name) => names.push(name),
                _ => return None,
            }
        }
        Some(Self { style, names })
    }

    /// Returns whether this is the folder itself or lies below it.
    pub fn is_within(&self, folder: &AbsolutePath) -> bool {
        // Each Windows volume has its own table for the case of other letters, so those must be equal.
        let same = |(ours, theirs): (&&str, &&str)| {
            if self.style == Style::Posix {
                ours == theirs
            } else {
                ours.eq_ignore_ascii_case(theirs)
            }
        };
        self.style == folder.style
            && self.names.len() >= folder.names.len()
            && self.names.iter().zip(&folder.names).all(same)
    }
}

impl Display for AbsolutePath<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.style, self.names.as_slice()) {
            (Style::Posix, names) => write!(f, "/{}", names.join("/")),
            (Style::Drive, [drive]) => write!(f, r"{drive}\"),
            (Style::Drive, names) => f.write_str(&names.join(r"\")),
            (Style::Share, names) => write!(f, r"\\{}", names.join(r"\")),
        }
    }
}

/// Returns whether Windows takes the name as it is written. It drops trailing dots and spaces,
/// reads what follows a colon as a stream, and opens a device for some names in any folder.
fn is_plain_windows_name(name: &str) -> bool {
    let is_special = |byte: u8| byte < b' ' || b"<>:\"|?*".contains(&byte);
    !matches!(name.as_bytes(), [] | [.., b'.' | b' '])
        && !name.bytes().any(is_special)
        && !is_device(name)
}

fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or(name).trim_end_matches(' ');
    let is_any = |text: &str, devices: &[&str]| {
        devices
            .iter()
            .any(|device| text.eq_ignore_ascii_case(device))
    };
    let numbered = stem.strip_suffix(|last| matches!(last, '0'..='9' | '¹' | '²' | '³'));
    is_any(stem, &["con", "prn", "aux", "nul", "conin$", "conout$"])
        || numbered.is_some_and(|port| is_any(port, &["com", "lpt"]))
}

/// A prefix that starts with a slash follows POSIX's rules, and any other follows Windows'.
pub fn is_windows_prefix(prefix: &str) -> bool {
    !prefix.starts_with('/')
}

pub const PREFIX_FORM: &str = "must start with \"/\", a drive (\"C:\\\") or a share (\"\\\\server\\share\"), \
    and hold no \"..\" segment, no line break and no name that Windows would change";

pub fn is_valid_prefix(prefix: &str) -> bool {
    let is_well_formed = if is_windows_prefix(prefix) {
        AbsolutePath::windows(prefix).is_some()
            && !prefix.split(EITHER_SLASH).any(|segment| segment == "..")
    } else {
        // The server lets ".." stand directly after the first slash, where it does nothing.
        !prefix.split(SLASH).skip(2).any(|segment| segment == "..")
    };
    is_well_formed && !prefix.contains(['\n', '\r', '\u{2028}', '\u{2029}'].as_slice())
}

/// Returns whether `path` is `prefix` or lies below it, however the tool that gets it reads it.
pub fn is_within(path: &str, prefix: &str) -> bool {
    let trimmed = without_trailing_marks(path);
    let ends_in_climb = trimmed.len() < path.len() && trimmed.ends_with("..");
    is_within_as_written(path, prefix) && (!ends_in_climb || is_within_as_written(trimmed, prefix))
}

/// Returns whether `path` still lies below `prefix` once both are followed through the links.
pub fn leads_within(path: &str, prefix: &str, links: &Links) -> bool {
    if links.is_empty() {
        return true;
    }
    let ends = links.follow(path).ends;
    let folders = links.follow(prefix).ends;
    !ends.is_empty()
        && ends
            .iter()
            .all(|end| folders.iter().any(|folder| is_within(end, folder)))
}

/// Some tools strip white space and quotes from the end of a path before they open it.
fn without_trailing_marks(path: &str) -> &str {
    path.trim_end_matches(|last: char| {
        last.is_whitespace() || matches!(last, '"' | '\'' | '\u{1c}'..='\u{1f}' | '\u{feff}')
    })
}

fn is_within_as_written(path: &str, prefix: &str) -> bool {
    let holds = |path: Option<AbsolutePath>, prefix: Option<AbsolutePath>| {
        path.zip(prefix)
            .is_some_and(|(path, prefix)| path.is_within(&prefix))
    };
    if is_windows_prefix(prefix) {
        return holds(AbsolutePath::windows(path), AbsolutePath::windows(prefix));
    }
    // To POSIX a backslash is part of a name, but many tools turn it into a slash.
    let holds_with = |separators| {
        holds(
            AbsolutePath::posix(path, separators),
            AbsolutePath::posix(prefix, separators),
        )
    };
    let has_backslash = path.contains('\\') || prefix.contains('\\');
    holds_with(SLASH) && (!has_backslash || holds_with(EITHER_SLASH))
}

#[cfg(test)]
mod tests {
    use super::{is_valid_prefix, is_within};

    fn assert_scope(prefix: &str, inside: &[&str], outside: &[&str]) {
        assert!(is_valid_prefix(prefix), "{prefix}");
        inside
            .iter()
            .for_each(|path| assert!(is_within(path, prefix), "{path} is inside {prefix}"));
        outside
            .iter()
            .for_each(|path| assert!(!is_within(path, prefix), "{path} is outside {prefix}"));
    }

    #[test]
    fn posix_paths_are_resolved_and_compared_by_whole_names() {
        assert_scope(
            "/srv/public/",
            &[
                "/srv/public",
                "/srv//public/./a",
                "/srv/x/../public/a",
                "/../srv/public",
                "/srv/public/..a",
            ],
            &[
                "/srv",
                "/srv/publicity",
                "/srv/public/..",
                "srv/public",
                "/SRV/public",
                "",
                "~/a",
            ],
        );
        assert_scope("/", &["/", "/.."], &["a", r"\a", r"C:\a"]);
    }

    #[test]
    fn a_backslash_must_be_harmless_as_a_letter_and_as_a_slash() {
        assert_scope(
            "/srv/public",
            &[r"/srv/public/a\b", r"/srv/public/a\b/../c"],
            &[
                r"/srv/public/a\b/../../secret.txt",
                r"/srv/public\x/../secret.txt",
                r"/srv/public/..\secret.txt",
                r"\srv\public\a",
            ],
        );
    }

    #[test]
    fn trimming_a_path_does_not_take_it_outside() {
        let outside = ["/srv/public/.. ", "/srv/public/..\n", "/srv/public/..'"];
        assert_scope(
            "/srv/public",
            &["/srv/public/a ", "/srv/public/a/.. "],
            &outside,
        );
    }

    #[test]
    fn a_nul_is_in_no_folder() {
        assert_scope("/srv/public", &[], &["/srv/secret\0/../public/a"]);
        assert_scope(r"C:\docs", &[], &["C:\\secret\0\\..\\docs"]);
    }

    #[test]
    fn windows_ignores_ascii_case_and_takes_both_separators() {
        assert_scope(
            r"C:\Users\Zoë\docs",
            &[
                r"c:\USERS\zoë\Docs",
                "C:/Users/Zoë/docs/a.txt",
                r"C:\Users\\x\..\Zoë/docs\.\.env",
            ],
            &[
                r"D:\Users\Zoë\docs",
                r"C:\Users\ZOË\docs",
                r"C:\Users\Zoë\docs2",
                r"C:\Users\Zoë\docs/../a",
            ],
        );
    }

    #[test]
    fn what_windows_would_change_is_outside() {
        let names = [
            "a.", "a ", ".. ", "...", "a:b", "a::$DATA", "*", "a?", "NUL", "con .txt", "Com1.a.b",
            "LPT²",
        ];
        for name in names {
            assert_scope(
                r"C:\docs",
                &[],
                &[
                    &format!(r"C:\docs\{name}"),
                    &format!(r"C:\docs\{name}\..\a"),
                ],
            );
        }
        assert_scope(
            r"C:\docs",
            &[r"C:\docs\console", r"C:\docs\com10", r"C:\docs\a.nul"],
            &[
                "C:docs",
                r"\docs",
                "/docs",
                r"C:\..\docs",
                r"\\?\C:\docs",
                r"\\.\C:\docs",
                r"\\C:\docs",
            ],
        );
    }

    #[test]
    fn a_share_cannot_be_left() {
        assert_scope(
            r"\\files\team",
            &[r"\\FILES\Team", "//files/team/a", r"\\files\team\a\..\b"],
            &[
                r"\\files",
                r"\files\team",
                r"\\files\\team",
                r"\\files\hr\..\team",
                r"\\files\team\..\team",
            ],
        );
    }

    #[test]
    fn a_prefix_is_absolute_and_does_not_climb() {
        for prefix in [
            "",
            "docs",
            "C:",
            "C:docs",
            r"\docs",
            r"\\files",
            r"\\?\C:\a",
            r"C:\a\..",
            r"C:\a.",
            "/a/..",
            "/a\n",
        ] {
            assert!(!is_valid_prefix(prefix), "{prefix}");
        }
        for prefix in ["/../a", r"C:\", "c:/a/", r"\\files\c$"] {
            assert!(is_valid_prefix(prefix), "{prefix}");
        }
    }
}
