//! JSON readers disagree on which of two equal keys counts, so a body with both could be checked as
//! one thing and acted on as another.

use crate::json::{Kind, Path, Segment, Value};

/// Returns the path of a key that occurs twice in one object, or `None` if no key does. It keeps a
/// stack of its own, since a body may be 2,000 levels deep.
pub fn find_repeated_key(root: Value) -> Option<Path> {
    let is_container = |value: &Value| matches!(value.kind(), Kind::Object | Kind::Array);
    let mut value = root;
    let mut steps = Vec::new();
    let mut unvisited = Vec::new();
    let mut names = Vec::new();
    loop {
        names.clear();
        names.extend(value.members().map(|(key, _)| key.text()));
        names.sort_unstable();
        if let Some([name, _]) = names.windows(2).find(|pair| pair.first() == pair.last()) {
            return Some(
                steps
                    .into_iter()
                    .fold(Path::root(), Path::then)
                    .then(&**name),
            );
        }
        let depth = steps.len();
        let members = value.members().filter(|(_, member)| is_container(member));
        unvisited
            .extend(members.map(|(key, member)| (depth, Segment::Key(key.text().into()), member)));
        let items = value
            .items()
            .enumerate()
            .filter(|(_, item)| is_container(item));
        unvisited.extend(items.map(|(index, item)| (depth, Segment::Index(index), item)));

        let (depth, step, next) = unvisited.pop()?;
        steps.truncate(depth);
        steps.push(step);
        value = next;
    }
}

#[cfg(test)]
mod tests {
    use super::find_repeated_key;
    use crate::json::Document;

    fn place(text: &str) -> Option<String> {
        find_repeated_key(Document::parse(text, 8).unwrap().root()).map(|path| path.to_string())
    }

    #[test]
    fn a_key_is_repeated_only_within_one_object() {
        assert_eq!(
            place(r#"{"a":{"a":1,"A":2},"b":[{"a":1},{"a":2},"a","a"]}"#),
            None
        );
        assert_eq!(
            place(r#"{"z":{"y":{}},"b":[0,{"a":1,"c":2,"\u0061":1}],"c":[[]]}"#).unwrap(),
            "$.b[1].a"
        );
    }
}
