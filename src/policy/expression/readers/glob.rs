//! The patterns of `path(x).glob(...)`.

use crate::policy::paths::{AbsolutePath, Style};

/// A pattern that matches a whole path. `*` and `?` stay within a name, and `**` stands for any
/// number of names.
pub struct Glob {
    /// This is `None` for a pattern that starts with `**`, which fits every kind of path.
    style: Option<Style>,
    names: Vec<String>,
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self, &'static str> {
        let style = Style::of(pattern);
        if style.is_none() && !pattern.starts_with("**") {
            return Err(
                "a glob matches the whole path, so it starts with \"/\", a drive, a share or \"**/\"",
            );
        }
        let is_for_windows = matches!(style, Some(Style::Drive | Style::Share));
        if pattern
            .chars()
            .any(|letter| matches!(letter, '[' | '{') || (letter == '\\' && !is_for_windows))
        {
            return Err(
                "a glob has only *, ? and **; match a bracket, a brace or a backslash with ?",
            );
        }
        let names: Vec<String> = pattern
            .split(['/', '\\'].as_slice())
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        if names.iter().any(|name| {
            matches!(name.as_str(), "." | "..") || (name != "**" && name.contains("**"))
        }) {
            return Err("in a glob, ** stands alone between slashes, and no name is . or ..");
        }
        Ok(Self { style, names })
    }

    pub fn size(&self) -> usize {
        self.names.iter().map(|name| name.len() + 1).sum()
    }

    /// Returns how many names at the start have no wildcard. The last name never counts, since it
    /// names the file.
    fn folder_length(&self) -> usize {
        let folders = self.names.iter().take(self.names.len().saturating_sub(1));
        folders
            .take_while(|name| !name.contains(['*', '?'].as_slice()))
            .count()
    }

    /// Returns the folder that every match lies in, unless the pattern starts with a wildcard.
    pub fn folder(&self) -> Option<String> {
        let names = self.names.get(..self.folder_length())?.join("/");
        match self.style.filter(|_| !names.is_empty())? {
            Style::Posix => Some(format!("/{names}")),
            Style::Drive => Some(format!("{names}/")),
            // No link on a share is followed.
            Style::Share => None,
        }
    }

    pub fn matches(&self, path: &AbsolutePath) -> bool {
        self.style.is_none_or(|style| style == path.style()) && names_fit(&self.names, path.names())
    }

    /// Matches as if the pattern started with `folder` in the place of its own.
    pub fn matches_from(&self, folder: &AbsolutePath, path: &AbsolutePath) -> bool {
        let Some((start, rest)) = path.names().split_at_checked(folder.names().len()) else {
            return false;
        };
        folder.style() == path.style()
            && start
                .iter()
                .zip(folder.names())
                .all(|(ours, theirs)| ours.eq_ignore_ascii_case(theirs))
            && names_fit(
                self.names.get(self.folder_length()..).unwrap_or_default(),
                rest,
            )
    }
}

fn names_fit(patterns: &[String], names: &[&str]) -> bool {
    let name_fits = |pattern: &String, name: &&str| {
        let letter_fits =
            |wanted: char, letter: char| wanted == '?' || wanted.eq_ignore_ascii_case(&letter);
        fits(
            pattern.chars(),
            name.chars(),
            |&wanted| wanted == '*',
            letter_fits,
        )
    };
    fits(
        patterns.iter(),
        names.iter(),
        |name| *name == "**",
        name_fits,
    )
}

/// Returns whether `items` fit a pattern in which a star stands for any run of them. After a
/// mismatch only the last star takes one more item, so the time is at most the product of the two
/// lengths.
fn fits<P: Iterator + Clone, I: Iterator + Clone>(
    mut pattern: P,
    mut items: I,
    is_star: impl Fn(&P::Item) -> bool,
    item_fits: impl Fn(P::Item, I::Item) -> bool,
) -> bool {
    let mut after_star: Option<(P, I)> = None;
    loop {
        let wanted = pattern.next();
        if wanted.as_ref().is_some_and(&is_star) {
            after_star = Some((pattern.clone(), items.clone()));
            continue;
        }
        let goes_on = match (wanted, items.next()) {
            (None, None) => return true,
            (Some(wanted), Some(item)) => item_fits(wanted, item),
            _ => false,
        };
        if !goes_on {
            let Some((star_pattern, star_items)) = &mut after_star else {
                return false;
            };
            if star_items.next().is_none() {
                return false;
            }
            pattern = star_pattern.clone();
            items = star_items.clone();
        }
    }
}
