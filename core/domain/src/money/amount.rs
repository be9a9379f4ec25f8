//! Amounts of money, as integers.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// The currency of a price table that names none.
pub const DEFAULT_CURRENCY: &str = "USD";

const DECIMALS: usize = 12;
const UNIT: u128 = 10u128.pow(DECIMALS as u32);

/// An amount in trillionths of the price table's currency, so that even one cached token of a cheap
/// model costs thousands of them.
///
/// It is an integer in the log, and a decimal number in files and JSON. Sums and differences
/// saturate.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Money(u128);

impl Money {
    /// No money, which is also the least that an amount can be.
    pub const ZERO: Self = Self(0);

    /// So many whole units of the currency.
    pub const fn whole(units: u32) -> Self {
        Self(units as u128 * UNIT)
    }

    /// The cost of `tokens` at this price per million, rounded up.
    pub(crate) fn per_million(self, tokens: u64) -> Self {
        Self(self.0.saturating_mul(tokens.into()).div_ceil(1_000_000))
    }

    /// The amount multiplied by a factor, which is written like an amount. It is rounded up.
    pub(crate) fn times(self, factor: Self) -> Self {
        let by_whole_part = self.0.saturating_mul(factor.0 / UNIT);
        let by_fraction = self.0.saturating_mul(factor.0 % UNIT).div_ceil(UNIT);
        Self(by_whole_part.saturating_add(by_fraction))
    }

    /// The amount in whole units, for display only. No decision uses a float.
    pub fn approximate(self) -> f64 {
        self.0 as f64 / UNIT as f64
    }
}

impl Add for Money {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Money {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl AddAssign for Money {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fraction = format!("{:0DECIMALS$}", self.0 % UNIT);
        f.pad(&format!("{}.{:0<2}", self.0 / UNIT, fraction.trim_end_matches('0')))
    }
}

impl FromStr for Money {
    type Err = &'static str;

    /// Digits past the twelfth decimal round up, so that no positive cap or price becomes zero.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "an amount is a number that is not negative, such as 20 or 0.5";
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(EXPECTED);
        }
        let (kept, dropped) = fraction.split_at(fraction.len().min(DECIMALS));
        let trillionths = format!("{whole}{kept:0<DECIMALS$}");
        let amount = trillionths.parse().map(Self).map_err(|_| "this amount is too large")?;
        let rounds_up = dropped.bytes().any(|digit| digit != b'0');
        Ok(if rounds_up { amount + Self(1) } else { amount })
    }
}

impl Serialize for Money {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() {
            return to.serialize_f64(self.approximate());
        }
        to.serialize_u128(self.0)
    }
}

impl<'de> Deserialize<'de> for Money {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if !from.is_human_readable() {
            return u128::deserialize(from).map(Self);
        }
        // A float prints as the shortest decimal that reads back as it, which is what was typed.
        f64::deserialize(from)?.to_string().parse().map_err(de::Error::custom)
    }
}

impl schemars::JsonSchema for Money {
    fn schema_name() -> Cow<'static, str> {
        "Money".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "number", "minimum": 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Option<String> {
        serde_json::from_str::<Money>(json).ok().map(|amount| amount.to_string())
    }

    #[test]
    fn amounts_are_read_as_typed() {
        assert_eq!(read("0.1").unwrap(), "0.10");
        assert_eq!(read("20").unwrap(), "20.00");
        assert_eq!(read("7.5e-8").unwrap(), "0.000000075");
        assert_eq!(read("1e-20").unwrap(), "0.000000000001");
        assert_eq!((read("-1"), read("1e300")), (None, None));
    }

    #[test]
    fn one_cached_token_has_a_cost() {
        assert_eq!("0.005".parse::<Money>().unwrap().per_million(1).to_string(), "0.000000005");
    }
}
