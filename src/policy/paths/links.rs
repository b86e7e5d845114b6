//! Symbolic links. A gate cannot see the tool's disk, so whatever runs beside the tool finds the links
//! that a call's paths pass through, and the check carries them. Both sides take the same walk.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{AbsolutePath, Style, without_trailing_marks};
use crate::json::{CanonicalJson, Kind};

/// Linux gives up on a path after this many links, and macOS sooner.
const LINKS_IN_A_PATH: usize = 40;
/// A gate gives up on a path once the places that it has looked up add up to this many bytes.
const WALK_BYTES: usize = 256 << 10;
/// The search for one call's links gives up once it has asked the disk about this many places.
const SEARCH_PLACES: usize = 20_000;
/// The search also gives up after this many steps. Each name is one, and so is each byte of a
/// link's target, which may be all names.
const SEARCH_STEPS: usize = 1 << 21;
/// No walk looks the root up. It is listed as unreadable after a search that gave up, and no path can then be followed.
const ROOT: &str = "/";

/// What the disk has at a path whose folder holds no link.
#[derive(Clone)]
pub enum DiskEntry {
    /// A link, with its target as `readlink` returns it.
    Link(String),
    Plain,
    /// Nothing is there, so nothing below it is looked up.
    Missing,
    /// The place could not be read, so it may be a link.
    Unreadable,
}

/// Each link's own path, with its target. A place that could not be read has none.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "CanonicalJson")]
pub struct Links(BTreeMap<String, Option<String>>);

/// Where a path leads.
pub struct Followed {
    /// There is one end for each different way in which a tool may read the path. The list is empty
    /// if one of them cannot be followed.
    pub ends: Vec<String>,
    /// The bytes that were looked up on the way, as a measure of the work.
    pub work: usize,
}

impl Followed {
    /// Returns the end, if every tool comes to the same one.
    pub fn only_end(mut self) -> Option<String> {
        self.ends.pop().filter(|_| self.ends.is_empty())
    }
}

impl TryFrom<CanonicalJson> for Links {
    type Error = &'static str;

    fn try_from(json: CanonicalJson) -> Result<Self, Self::Error> {
        const FORM: &str =
            "must map each link's absolute path to its target, or to null if it is unreadable";
        let document = json.parse();
        let links = document.root().members().map(|(path, target)| {
            let is_valid =
                is_absolute(&path.text()) && matches!(target.kind(), Kind::String | Kind::Null);
            is_valid.then(|| (path.text().into(), target.as_str().map(String::from)))
        });
        links
            .collect::<Option<_>>()
            .filter(|_| json.is_object())
            .map(Self)
            .ok_or(FORM)
    }
}

pub fn is_absolute(text: &str) -> bool {
    Style::of(text).is_some()
}

impl Links {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the links as an event keeps them, or `None` if there are none.
    pub fn recorded(&self) -> Option<CanonicalJson> {
        Some(self)
            .filter(|links| !links.is_empty())
            .and_then(CanonicalJson::encode)
    }

    /// Finds the links that these paths pass through. `look_up` is asked about each place once.
    pub fn find<P: AsRef<str>>(
        paths: impl IntoIterator<Item = P>,
        look_up: &mut dyn FnMut(&str) -> DiskEntry,
    ) -> Self {
        let mut seen: BTreeMap<String, DiskEntry> = BTreeMap::new();
        let mut steps = 0;
        let mut has_given_up = false;
        for reading in paths.into_iter().flat_map(|path| readings(path.as_ref())) {
            walk(&reading, &mut |place| {
                let known = seen.get(place).cloned();
                has_given_up =
                    steps > SEARCH_STEPS || known.is_none() && seen.len() == SEARCH_PLACES;
                if has_given_up {
                    return DiskEntry::Unreadable;
                }
                let entry = known
                    .unwrap_or_else(|| seen.entry(place.into()).or_insert(look_up(place)).clone());
                // A long place takes longer to find among the others.
                steps += 1 + place.len() / 64;
                if let DiskEntry::Link(target) = &entry {
                    steps += target.len();
                }
                entry
            });
            if has_given_up {
                return Self([(ROOT.into(), None)].into());
            }
        }
        let links = seen.into_iter().filter_map(|(place, entry)| match entry {
            DiskEntry::Link(target) => Some((place, Some(target))),
            DiskEntry::Unreadable => Some((place, None)),
            DiskEntry::Plain | DiskEntry::Missing => None,
        });
        Self(links.collect())
    }

    /// Follows an absolute path through these links, taking every other place for a plain one.
    pub fn follow(&self, path: &str) -> Followed {
        let mut work = path.len();
        if self.0.get(ROOT) == Some(&None) {
            return Followed {
                ends: Vec::new(),
                work,
            };
        }
        let mut look_up = |place: &str| {
            work += place.len();
            match self.0.get(place) {
                _ if work > WALK_BYTES => DiskEntry::Unreadable,
                Some(Some(target)) => {
                    work += target.len();
                    DiskEntry::Link(target.clone())
                }
                Some(None) => DiskEntry::Unreadable,
                None => DiskEntry::Plain,
            }
        };
        let ends: Option<Vec<String>> = readings(path)
            .iter()
            .map(|path| walk(path, &mut look_up))
            .collect();
        let mut ends = ends.unwrap_or_default();
        ends.sort();
        ends.dedup();
        Followed { ends, work }
    }
}

/// Returns the paths that tools may hand to the system for this text. Some trim it, some turn
/// backslashes into slashes, and many drop each `..` with the name before it, where the system
/// would follow that name first.
fn readings(text: &str) -> Vec<String> {
    let mut readings = Vec::new();
    for text in [text, without_trailing_marks(text)] {
        if Style::of(text) == Some(Style::Posix) {
            for text in [text.to_owned(), text.replace('\\', "/")] {
                readings
                    .extend(AbsolutePath::posix(&text, super::SLASH).map(|path| path.to_string()));
                readings.push(text);
            }
        } else {
            // Windows itself drops each `..` before it looks at the disk.
            readings.extend(AbsolutePath::windows(text).map(|path| path.to_string()));
        }
    }
    readings.sort();
    readings.dedup();
    readings
}

/// Goes from name to name as the system does, and returns the place where it ends. A place that is
/// missing is passed like a plain one, since the tool may create it.
fn walk(path: &str, look_up: &mut dyn FnMut(&str) -> DiskEntry) -> Option<String> {
    let is_posix = Style::of(path)? == Style::Posix;
    let separators: &[char] = if is_posix {
        super::SLASH
    } else {
        super::EITHER_SLASH
    };
    let separator = if is_posix { '/' } else { '\\' };
    // `place` holds no link. It is empty for the root of a POSIX path, and `C:` for that of a drive.
    let mut place = String::new();
    let mut ahead = Vec::new();
    let mut next_path = Some(path.to_owned());
    let mut links_passed = 0;
    let mut names_below_missing = 0_usize;
    loop {
        if let Some(path) = next_path.take() {
            let mut names = path.split(separators);
            match Style::of(&path) {
                Some(Style::Posix) if is_posix => place.clear(),
                Some(Style::Drive) if !is_posix => place = names.next()?.to_ascii_uppercase(),
                // Looking at a share would send the user's credentials to a host that the agent chose.
                Some(Style::Share) if !is_posix && ahead.is_empty() => return Some(path),
                None if is_posix || !path.starts_with('\\') => {}
                _ => return None,
            }
            ahead.extend(
                names
                    .filter(|name| !matches!(*name, "" | "."))
                    .rev()
                    .map(String::from),
            );
        }
        let Some(name) = ahead.pop() else { break };
        if name == ".." {
            place.truncate(place.rfind(separator).unwrap_or(place.len()));
            names_below_missing = names_below_missing.saturating_sub(1);
            continue;
        }
        let folder_length = place.len();
        place.push(separator);
        // Windows ignores case, so a prefix must meet the same links as a path that is spelt otherwise.
        place.push_str(&if is_posix {
            name
        } else {
            name.to_ascii_lowercase()
        });
        match if names_below_missing > 0 {
            DiskEntry::Missing
        } else {
            look_up(&place)
        } {
            DiskEntry::Plain => {}
            DiskEntry::Missing => names_below_missing += 1,
            DiskEntry::Link(target) if links_passed < LINKS_IN_A_PATH => {
                links_passed += 1;
                place.truncate(folder_length);
                next_path = Some(target);
            }
            DiskEntry::Link(_) | DiskEntry::Unreadable => return None,
        }
    }
    if !place.contains(separator) {
        place.push(separator);
    }
    Some(place)
}

#[cfg(test)]
mod tests {
    use super::{DiskEntry, Links};

    const DISK: &[(&str, &str)] = &[
        ("/tmp", "private/tmp"),
        ("/app/vendor", "../outside/lib"),
        ("/app/notes.txt", ".env"),
        ("/app/chain", "/app/vendor"),
        ("/app/loop", "loop"),
        (r"C:\app\junction", r"D:\Data"),
    ];

    fn found(path: &str) -> Links {
        Links::find(
            [path],
            &mut |place| match DISK.iter().find(|(link, _)| *link == place) {
                Some((_, target)) => DiskEntry::Link((*target).into()),
                None if place.ends_with("locked") => DiskEntry::Unreadable,
                None if place.ends_with("new") => DiskEntry::Missing,
                None if place.contains("new/") => panic!("{place} is below a missing folder"),
                None => DiskEntry::Plain,
            },
        )
    }

    fn ends(path: &str) -> Vec<String> {
        found(path).follow(path).ends
    }

    #[test]
    fn a_gate_comes_to_the_end_that_the_client_came_to() {
        for (path, end) in [
            ("/", "/"),
            ("/tmp/a", "/private/tmp/a"),
            ("/app/notes.txt", "/app/.env"),
            ("/app/chain/new/deep/file", "/outside/lib/new/deep/file"),
            ("/app/new/a/../../notes.txt", "/app/.env"),
            ("c:/App/Junction/a", r"D:\data\a"),
            (r"\\files\team\a", r"\\files\team\a"),
        ] {
            assert_eq!(ends(path), [end], "{path}");
        }
    }

    #[test]
    fn only_the_links_on_the_way_are_carried() {
        assert!(found("/app/src/main.rs").is_empty());
        assert_eq!(
            found("/app/chain/a").0.into_keys().collect::<Vec<_>>(),
            ["/app/chain", "/app/vendor"]
        );
    }

    #[test]
    fn a_path_that_tools_read_differently_has_several_ends() {
        assert_eq!(ends("/app/vendor/../a"), ["/app/a", "/outside/a"]);
        assert_eq!(ends("/app/notes.txt "), ["/app/.env", "/app/notes.txt "]);
        assert_eq!(ends(r"/app/vendor\a"), [r"/app/vendor\a", "/outside/lib/a"]);
    }

    #[test]
    fn a_loop_an_unreadable_place_and_an_endless_path_lead_nowhere() {
        let endless = format!("/tmp/{}", "a/../".repeat(30_000));
        for path in ["/app/loop", "/app/locked/a", &endless] {
            assert!(ends(path).is_empty(), "{path}");
        }
    }
}
