//! Numbers compared as they are written, with no trip through a float.

use std::cmp::Ordering;
use std::str::FromStr;

/// This leaves room for the 78 digits of a 256-bit integer.
const NUMBER_BYTES_MAX: usize = 100;
const EXPONENT_MAX: i32 = 400;

/// An exact number: `sign × 0.digits × 10^exponent`, with no zero at either end of the digits. All
/// spellings of one number are equal.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decimal {
    sign: i8,
    exponent: i32,
    digits: String,
}

impl Decimal {
    /// Whether the number has no fraction, however it was written. Both `2.0` and `2e3` have none.
    pub fn is_integer(&self) -> bool {
        self.digits.len() as i32 <= self.exponent
    }
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const TOO_LARGE: &str = "a number has at most 100 characters, and an exponent within 400";
        let sign = if text.starts_with('-') { -1 } else { 1 };
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("expected a plain number, such as 40 or 99.95");
        }
        let exponent: i32 = exponent.parse().map_err(|_| TOO_LARGE)?;
        if text.len() > NUMBER_BYTES_MAX || !(-EXPONENT_MAX..=EXPONENT_MAX).contains(&exponent) {
            return Err(TOO_LARGE);
        }

        let significant = digits.trim_start_matches('0');
        let exponent = exponent + significant.len() as i32 - fraction.len() as i32;
        Ok(match significant.trim_end_matches('0') {
            "" => Self { sign: 0, exponent: 0, digits: String::new() },
            digits => Self { sign, exponent, digits: digits.into() },
        })
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let size = (self.exponent, &self.digits).cmp(&(other.exponent, &other.digits));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { size.reverse() } else { size })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
