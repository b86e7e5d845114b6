//! A reason to refuse an expression when the policy loads.

/// How many characters of a line are shown on each side of the caret.
const SHOWN_AROUND: usize = 60;

pub(super) struct InvalidExpression {
    /// The byte offset in the expression.
    at: usize,
    problem: String,
}

impl InvalidExpression {
    pub fn at(at: usize, problem: impl Into<String>) -> Self {
        Self {
            at,
            problem: problem.into(),
        }
    }

    /// Returns the problem with its line and column, then that line of the source, then a caret
    /// under the place.
    pub fn shown_in(&self, source: &str) -> String {
        let (before, after) = source.split_at_checked(self.at).unwrap_or((source, ""));
        let line = 1 + before.bytes().filter(|&byte| byte == b'\n').count();
        let column = 1 + before
            .chars()
            .rev()
            .take_while(|&letter| letter != '\n')
            .count();
        let indent = (column - 1).min(SHOWN_AROUND);
        let from_line = source.chars().skip(before.chars().count() - indent);
        let length = indent
            + after
                .chars()
                .take_while(|&letter| letter != '\n')
                .take(SHOWN_AROUND)
                .count();
        // A tab or an escape sequence would move the text away from the caret.
        let excerpt: String = from_line
            .take(length)
            .map(|letter| if letter.is_control() { ' ' } else { letter })
            .collect();
        let problem = &self.problem;
        let padding = " ".repeat(indent);
        format!(
            "{problem} (line {line}, column {column} of the expression)\n  {excerpt}\n  {padding}^"
        )
    }
}
