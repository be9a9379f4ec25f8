//! Numbers compared as they are written, with no trip through a float.

use std::cmp::Ordering;
use std::str::FromStr;

/// Above the 78 digits of a 256-bit integer.
const NUMBER_BYTES_MAX: usize = 100;
const EXPONENT_MAX: i32 = 400;

/// `sign × 0.digits × 10^exponent`, with no zero at either end of the digits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Decimal {
    sign: i8,
    exponent: i32,
    digits: String,
}

impl Decimal {
    pub fn is_integer(&self) -> bool {
        self.digits.len() as i32 <= self.exponent
    }
}

impl FromStr for Decimal {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "a number has at most 100 characters, and an exponent within 400";
        let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = [whole, fraction].concat();
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err("expected a plain number, such as 40 or 99.95");
        }
        let in_range = |it: &i32| {
            (-EXPONENT_MAX..=EXPONENT_MAX).contains(it) && text.len() <= NUMBER_BYTES_MAX
        };
        let exponent = exponent.parse::<i32>().ok().filter(in_range).ok_or(EXPECTED)?;
        let significant = all.trim_start_matches('0');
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
