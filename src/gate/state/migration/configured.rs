//! What format 2 kept of the last start's options.

use super::Conversion;

const PAYMENT_POLICY_HASH: u8 = 4;

/// That payment policy is not in force, so nothing takes the row's place.
pub(super) const CONVERSIONS: &[Conversion] = &[Conversion::dropping(PAYMENT_POLICY_HASH)];
