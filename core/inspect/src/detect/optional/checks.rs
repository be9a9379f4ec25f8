//! The checks of the optional rules. Each function takes a value as it is written and the values of
//! its digits, in a shape that `labelled` has already matched.

use crate::detect::checksums::{is_date, luhn, number, weighted};
use crate::detect::proof::Proof;

/// Any number but a sample of one repeated digit.
pub(super) fn not_a_sample(_: &str, digits: &[u8]) -> Proof {
    Proof::with_label(digits.iter().any(|digit| *digit != digits[0]))
}

/// A value that has nothing to check.
pub(super) fn label_alone(_: &str, _: &[u8]) -> Proof {
    Proof::WithLabel
}

pub(super) fn bank_account(written: &str, digits: &[u8]) -> Proof {
    let is_iso_date = matches!(written.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, _]);
    if (6..=26).contains(&digits.len()) && !is_iso_date {
        not_a_sample(written, digits)
    } else {
        Proof::None
    }
}

pub(super) fn routing_number(_: &str, digits: &[u8]) -> Proof {
    Proof::with_label(weighted(digits, &[3, 7, 1, 3, 7, 1, 3, 7, 1]).is_multiple_of(10))
}

/// Each state and country has its own format, and few have a check digit.
pub(super) fn driving_licence(written: &str, digits: &[u8]) -> Proof {
    let characters = written.bytes().filter(u8::is_ascii_alphanumeric).count();
    let is_date = matches!(
        written.as_bytes(),
        [_, _, _, _, b'-', _, _, b'-', _, _] | [_, _, b'-', _, _, b'-', _, _, _, _]
    );
    let has_enough_digits = digits.len() >= 5 || (digits.len() >= 3 && characters >= 10);
    Proof::with_label((7..=20).contains(&characters) && has_enough_digits && !is_date)
}

pub(super) fn it_fiscal_code(written: &str, _: &[u8]) -> Proof {
    /// What `A` to `Z` count for in the first, third and later odd places. A digit counts as `A` to `J`.
    const ODD: [u32; 26] = [
        1, 0, 5, 7, 9, 13, 15, 17, 19, 21, 2, 4, 18, 20, 11, 3, 6, 8, 12, 14, 16, 10, 22, 25, 24,
        23,
    ];
    let values = written.chars().filter_map(|character| character.to_digit(36));
    let values: Vec<_> = values.map(|value| value.checked_sub(10).unwrap_or(value)).collect();
    let odd: u32 = values[..15].iter().step_by(2).map(|value| ODD[*value as usize]).sum();
    let even: u32 = values[1..15].iter().step_by(2).sum();
    let is_usual =
        !written.contains(|character: char| character == ' ' || character.is_lowercase());
    let holds = (odd + even) % 26 == values[15];
    if holds && is_usual { Proof::Alone } else { Proof::with_label(holds) }
}

pub(super) fn fi_personal_id(written: &str, digits: &[u8]) -> Proof {
    let bytes = written.as_bytes();
    let check = b"0123456789ABCDEFHJKLMNPRSTUVWXY"[(number(&digits[..9]) % 31) as usize];
    let is_birthday = is_date(number(&digits[2..4]), number(&digits[..2]));
    let holds = is_birthday && bytes[10].eq_ignore_ascii_case(&check);
    // With a digit at its end it could be another country's number, and `010190A123B` is hexadecimal.
    let is_distinctive = matches!((bytes[6], bytes[10]), (b'-', b'A'..=b'Y') | (b'A', b'H'..=b'Y'));
    if holds && is_distinctive { Proof::Alone } else { Proof::with_label(holds) }
}

pub(super) fn ca_sin(_: &str, digits: &[u8]) -> Proof {
    Proof::with_label(luhn(digits) && number(digits) != 0)
}

/// Verhoeff's check, which multiplies the digits as the symmetries of a pentagon.
pub(super) fn in_aadhaar(_: &str, digits: &[u8]) -> Proof {
    /// Each digit is permuted once for each place that it stands from the right.
    const PERMUTATION: [u8; 10] = [1, 5, 7, 6, 2, 8, 3, 0, 9, 4];
    // 0 to 4 are rotations, and 5 to 9 are reflections.
    let multiply = |left: u8, right: u8| {
        let turn = if left < 5 { left + right } else { left + 10 - right };
        let is_reflection = (left < 5) != (right < 5);
        turn % 5 + 5 * u8::from(is_reflection)
    };
    let mut product = 0;
    for (place, &digit) in digits.iter().rev().enumerate() {
        let permuted = (0..place).fold(digit, |digit, _| PERMUTATION[usize::from(digit)]);
        product = multiply(product, permuted);
    }
    Proof::with_label(product == 0)
}

pub(super) fn br_cpf(written: &str, digits: &[u8]) -> Proof {
    const WEIGHTS: [u32; 10] = [11, 10, 9, 8, 7, 6, 5, 4, 3, 2];
    let first = weighted(digits, &WEIGHTS[1..]) * 10 % 11 % 10;
    let second = weighted(digits, &WEIGHTS) * 10 % 11 % 10;
    let is_sample = digits.iter().all(|digit| *digit == digits[0]);
    let holds = first == u32::from(digits[9]) && second == u32::from(digits[10]) && !is_sample;
    let is_punctuated =
        matches!(written.as_bytes(), [_, _, _, b'.', _, _, _, b'.', _, _, _, b'-', _, _]);
    if holds && is_punctuated { Proof::Alone } else { Proof::with_label(holds) }
}

pub(super) fn au_tfn(_: &str, digits: &[u8]) -> Proof {
    let sum = match digits.len() {
        8 => weighted(digits, &[10, 7, 8, 4, 6, 3, 5, 1]),
        _ => weighted(digits, &[1, 4, 3, 7, 5, 8, 6, 9, 10]),
    };
    Proof::with_label(sum != 0 && sum.is_multiple_of(11))
}

/// The card's issue number follows the check digit, and perhaps the person's place on the card.
pub(super) fn au_medicare(_: &str, digits: &[u8]) -> Proof {
    Proof::with_label(weighted(digits, &[1, 3, 7, 9, 1, 3, 7, 9]) % 10 == u32::from(digits[8]))
}
