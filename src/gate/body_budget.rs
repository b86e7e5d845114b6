//! Replaced by `shares`.

pub type BodyBudget = ();
