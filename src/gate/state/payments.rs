//! PLACEHOLDER for `payments` to replace.
use crate::decimal::Decimal;
pub struct Payments;
impl Payments {
    pub fn spent(&self, _: &str, _: &str, _: &str) -> Decimal {
        Decimal::default()
    }
    pub fn buckets(&self, _: &str, _: &str) -> Vec<&str> {
        Vec::new()
    }
}
