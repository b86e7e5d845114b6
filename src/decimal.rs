//! Sums of non-negative decimals with no rounding. A quota's terms can be any double, from 5e-324 to
//! 1e308, which no fixed-width decimal holds.

use std::cmp::Ordering;
use std::fmt::{self, Display, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::json::{Number, parse_double};

#[derive(Clone, Default)]
pub struct Decimal {
    /// Least significant first.
    digits: Vec<u8>,
    /// The power of ten of the first digit.
    exponent: i32,
}

impl Decimal {
    /// Reads digits with an optional point and exponent, as JavaScript prints a number.
    pub fn parse(text: &str) -> Self {
        let (mantissa, power) = text.split_once('e').unwrap_or((text, "0"));
        let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len() as i32);
        let digits = mantissa.bytes().rev().filter(u8::is_ascii_digit).map(|digit| digit - b'0').collect();
        Self { digits, exponent: power.parse::<i16>().map_or(0, i32::from) - places }
    }

    /// Takes the number as its shortest printed form, as the server does.
    pub fn of(number: f64) -> Self {
        Self::parse(&Number(number).to_string())
    }

    pub fn to_f64(&self) -> f64 {
        parse_double(&self.to_string()).unwrap_or(f64::INFINITY)
    }

    fn digit(&self, power: i32) -> u8 {
        usize::try_from(power - self.exponent)
            .ok()
            .and_then(|place| self.digits.get(place))
            .copied()
            .unwrap_or(0)
    }

    fn powers_with(&self, other: &Self) -> std::ops::Range<i32> {
        let end = |number: &Self| number.exponent + number.digits.len() as i32;
        self.exponent.min(other.exponent)..end(self).max(end(other))
    }

    fn combine(&self, other: &Self, sign: i8) -> Self {
        let powers = self.powers_with(other);
        let (mut digits, mut carry) = (Vec::new(), 0);
        for power in powers.start..=powers.end {
            let sum = self.digit(power) as i8 + sign * other.digit(power) as i8 + carry;
            digits.push(sum.rem_euclid(10) as u8);
            carry = sum.div_euclid(10);
        }
        while digits.pop_if(|digit| *digit == 0).is_some() {}
        if carry < 0 { Self::default() } else { Self { digits, exponent: powers.start } }
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combine(other, 1)
    }

    /// Never less than zero.
    pub fn minus(&self, other: &Self) -> Self {
        self.combine(other, -1)
    }

    pub fn exceeds(&self, other: &Self) -> bool {
        let mut orders =
            self.powers_with(other).rev().map(|power| self.digit(power).cmp(&other.digit(power)));
        orders.find(|order| order.is_ne()) == Some(Ordering::Greater)
    }
}

impl Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let powers = self.powers_with(&Self::default());
        let used = |power: &i32| self.digit(*power) != 0;
        let (highest, lowest) =
            (powers.clone().rfind(used).unwrap_or(0), powers.clone().find(used).unwrap_or(0));
        for power in (lowest.min(0)..=highest.max(0)).rev() {
            if power == -1 {
                f.write_char('.')?;
            }
            f.write_char(char::from(b'0' + self.digit(power)))?;
        }
        Ok(())
    }
}

/// As a string, since a JSON number would be rounded.
impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.to_string())
    }
}

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self::parse(&String::deserialize(deserializer)?))
    }
}

#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Decimal;

    #[test]
    fn sums_without_rounding() {
        assert_eq!(Decimal::of(1.1).plus(&Decimal::of(2.2)).to_string(), "3.3");
        assert_eq!(Decimal::of(1e21).plus(&Decimal::of(1e-7)).to_string(), "1000000000000000000000.0000001");
        assert_eq!(Decimal::parse("0.10").minus(&Decimal::parse("0.25")).to_string(), "0");
        assert_eq!(
            Decimal::of(5e-324).plus(&Decimal::of(f64::MAX)).minus(&Decimal::of(f64::MAX)).to_f64(),
            5e-324
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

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
