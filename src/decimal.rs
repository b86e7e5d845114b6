//! Sums of non-negative decimals with no rounding. A quota's terms can be any double, from 5e-324 to
//! 1e308, which no fixed-width decimal holds.

use std::fmt::{self, Display};

use bigdecimal::{BigDecimal, Zero};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::Number;

#[derive(Clone, Default)]
pub struct Decimal(BigDecimal);

impl Decimal {
    /// Reads digits with an optional point and exponent. The caller has checked their form and number.
    pub fn parse(text: &str) -> Self {
        Self::read(text).unwrap_or_default()
    }

    fn read(text: &str) -> Option<Self> {
        let number: BigDecimal = text.parse().ok()?;
        // A sum has a digit for each power of ten between those of its terms.
        i16::try_from(number.fractional_digit_count())
            .is_ok()
            .then(|| Self(number.abs()))
    }

    /// Takes the number as its shortest printed form, as the server does.
    pub fn of(number: f64) -> Self {
        Self::parse(&Number(number).to_string())
    }

    /// Returns the nearest double. It goes through text, because `BigDecimal`'s own conversion
    /// drops digits first.
    pub fn to_f64(&self) -> f64 {
        self.0.to_plain_string().parse().unwrap_or(f64::INFINITY)
    }

    pub fn plus(&self, other: &Self) -> Self {
        Self(&self.0 + &other.0)
    }

    /// Subtracts `other`, and returns zero if the result would be negative.
    pub fn minus(&self, other: &Self) -> Self {
        Self((&self.0 - &other.0).max(BigDecimal::zero()))
    }

    pub fn exceeds(&self, other: &Self) -> bool {
        self.0 > other.0
    }
}

/// Prints the number with no exponent, and no zeros at the end of a fraction.
impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.normalized().write_plain_string(f)
    }
}

/// A decimal is written as a string, since a JSON number would be rounded.
impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::read(&String::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("must be a decimal"))
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Decimal;
    use crate::json::from_json;

    #[test]
    fn sums_without_rounding() {
        assert_eq!(Decimal::of(1.1).plus(&Decimal::of(2.2)).to_string(), "3.3");
        assert_eq!(
            Decimal::of(1e21).plus(&Decimal::of(1e-7)).to_string(),
            "1000000000000000000000.0000001"
        );
        assert_eq!(
            Decimal::parse("0.10")
                .minus(&Decimal::parse("0.25"))
                .to_string(),
            "0"
        );
        assert_eq!(
            Decimal::of(5e-324)
                .plus(&Decimal::of(f64::MAX))
                .minus(&Decimal::of(f64::MAX))
                .to_f64(),
            5e-324
        );
    }

    #[test]
    fn text_reads_back_in_its_plain_form() {
        for (text, plain) in [
            ("0.000", "0"),
            ("1200", "1200"),
            ("007.50", "7.5"),
            (".5", "0.5"),
            ("5.", "5"),
            ("1e+3", "1000"),
        ] {
            assert_eq!(Decimal::parse(text).to_string(), plain);
        }
        assert!(from_json::<Decimal>(r#""1e999999999""#).is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_doubles_keep_their_order_and_survive_a_sum(a in 0..f64::MAX.to_bits(), b in 0..f64::MAX.to_bits()) {
            let [a, b] = [a, b].map(f64::from_bits);
            prop_assert_eq!(Decimal::of(a).exceeds(&Decimal::of(b)), a > b);
            let sum = Decimal::parse(&Decimal::of(a).plus(&Decimal::of(b)).to_string());
            prop_assert!(sum.exceeds(&Decimal::of(a)) || b == 0.0);
            prop_assert_eq!(sum.minus(&Decimal::of(b)).to_f64(), a);
        }

        #[test]
        fn agrees_with_integers(a in 0..1_000_000_000_u64, b in 0..1_000_000_000_u64) {
            let exact = |thousandths: u64| Decimal::parse(&format!("{}.{:03}", thousandths / 1000, thousandths % 1000));
            prop_assert_eq!(exact(a).plus(&exact(b)).to_string(), exact(a + b).to_string());
            prop_assert_eq!(exact(a).minus(&exact(b)).to_string(), exact(a.saturating_sub(b)).to_string());
            prop_assert_eq!(exact(a).exceeds(&exact(b)), a > b);
            prop_assert!(!exact(a).exceeds(&exact(a)));
        }
    }
}
