//! Moved to `action`.
