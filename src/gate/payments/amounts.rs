//! Amounts and caps as the daemon reads them, which is as decimals of 96 bits.

use crate::decimal::Decimal;

const LARGEST_WHOLE_PART: u128 = (1 << 96) - 1;
/// 2 to the 52nd. The daemon keeps a double's digits only while they spell a smaller number.
const FRACTION_DIGITS_LIMIT: u64 = 1 << 52;
/// What the daemon makes of an amount that a double would misstate, so that no rule's cap admits
/// it.
const UNREADABLE_AMOUNT: f64 = 1e30;

pub struct Amount {
    pub is_negative: bool,
    pub size: Decimal,
}

impl Amount {
    /// Parses an amount. It may have a sign, one point, and underscores after the first digit.
    pub fn read(text: &str) -> Result<Self, String> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let plain = unsigned.replace('_', "");
        let (whole, fraction) = plain.split_once('.').unwrap_or((&plain, ""));
        let is_digit = |character: char| character.is_ascii_digit();
        let is_decimal = unsigned.trim_start_matches('.').starts_with(is_digit)
            && whole.chars().chain(fraction.chars()).all(is_digit)
            && (whole.is_empty()
                || whole
                    .parse::<u128>()
                    .is_ok_and(|whole| whole <= LARGEST_WHOLE_PART));
        if !is_decimal {
            return Err(format!(
                "budget value '{}' is not a decimal",
                crate::error::excerpt(text, 100)
            ));
        }
        let size = Decimal::parse(&plain);
        Ok(Self {
            is_negative: text.starts_with('-') && size.exceeds(&Decimal::default()),
            size,
        })
    }
}

/// Returns a request's amount as the number that a rule sees.
pub fn amount_for_rules(text: &str) -> f64 {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let fraction = fraction.trim_end_matches('0');
    let is_stated_exactly = |number: &f64| match fraction {
        "" => whole
            .parse::<u128>()
            .is_ok_and(|whole| whole <= LARGEST_WHOLE_PART && *number as u128 == whole),
        _ => [whole, fraction]
            .concat()
            .parse::<u64>()
            .is_ok_and(|digits| digits < FRACTION_DIGITS_LIMIT),
    };
    text.parse()
        .ok()
        .filter(is_stated_exactly)
        .unwrap_or(UNREADABLE_AMOUNT)
}

/// The daemon's own decimal library is the reference.
#[cfg(all(test, not(target_arch = "wasm32")))]
mod tests {
    use std::str::FromStr;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use rust_decimal::Decimal as Theirs;

    use super::*;

    #[test]
    fn an_amount_that_a_double_would_misstate_is_beyond_every_cap() {
        for exact in [
            "0",
            "0.050",
            "1234567890123456",
            "0.1234567890123456",
            "9007199254740992",
        ] {
            assert_eq!(amount_for_rules(exact), exact.parse::<f64>().unwrap());
        }
        for inexact in [
            "0.499999999999999999",
            "0.500000000000000001",
            "9007199254740993",
            "1e3",
        ] {
            assert_eq!(amount_for_rules(inexact), UNREADABLE_AMOUNT, "{inexact}");
        }
    }

    #[test]
    fn the_largest_decimal_is_the_daemons() {
        assert_eq!(Theirs::MAX.to_string(), LARGEST_WHOLE_PART.to_string());
        assert!(Amount::read(&LARGEST_WHOLE_PART.to_string()).is_ok());
        assert!(Amount::read("79228162514264337593543950336").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 3_000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_cap_is_read_as_the_daemon_reads_it(text in "[-+]?[0-9._]{0,6}[e 0-9-]?") {
            let ours = Amount::read(&text).ok().map(|cap| (cap.is_negative, cap.size.to_string()));
            let theirs = Theirs::from_str(&text).ok().map(|cap| (cap < Theirs::ZERO, cap.abs().normalize().to_string()));
            prop_assert_eq!(ours, theirs);
        }

        #[test]
        fn a_rule_sees_the_amount_that_the_daemon_sees(text in r"(0|[1-9][0-9]{0,17})(\.[0-9]{1,18})?") {
            let number: f64 = text.parse().unwrap();
            let survives = Theirs::try_from(number).ok() == Theirs::from_str(&text).ok();
            // At 16 digits the daemon's own rounding decides, and it refuses some amounts that are
            // exact.
            let digits = text.replace('.', "").trim_matches('0').len();
            let ours = amount_for_rules(&text);
            let theirs = if survives { number } else { UNREADABLE_AMOUNT };
            prop_assert!(ours == theirs || (digits == 16 && ours == number));
        }
    }
}
