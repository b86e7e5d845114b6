//! Each user's share of the gate, so that one caller cannot hurt the others.

mod rate_limit;

pub use rate_limit::RateLimit;

#[derive(Default)]
pub struct Shares {}
