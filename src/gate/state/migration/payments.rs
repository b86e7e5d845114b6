//! Converts format 2's rows of payments.

use super::Conversion;

pub(super) const CONVERSIONS: &[Conversion] = &[];
