//! The check digits of identifiers. Each function takes a value as it is written and the values of
//! its digits, in a shape that `identifiers` has already matched.

use super::proof::Proof;

pub(super) fn weighted(digits: &[u8], weights: &[u32]) -> u32 {
    digits.iter().zip(weights).map(|(&digit, weight)| u32::from(digit) * weight).sum()
}

pub(super) fn number(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |number, &digit| number * 10 + u64::from(digit))
}

pub(super) fn luhn(digits: &[u8]) -> bool {
    let doubled =
        digits.iter().rev().zip([1, 2].into_iter().cycle()).map(|(digit, weight)| digit * weight);
    doubled.map(|value| u32::from(value / 10 + value % 10)).sum::<u32>() % 10 == 0
}

/// ISO 7064 MOD 97-10, in which a letter counts as 10 to 35.
pub(crate) fn mod_97(characters: impl Iterator<Item = char>) -> bool {
    let values = characters.filter_map(|character| character.to_digit(36));
    values.fold(0, |rest, value| (rest * if value < 10 { 10 } else { 100 } + value) % 97) == 1
}

pub(super) fn is_date(month: u64, day: u64) -> bool {
    (1..=12).contains(&month) && (1..=31).contains(&day)
}

fn last_letter(written: &str) -> Option<u8> {
    written.bytes().last().map(|letter| letter.to_ascii_uppercase())
}

pub(super) fn card(written: &str, digits: &[u8]) -> Proof {
    let is_common = matches!(
        (digits.len(), digits),
        (16, [4, ..] | [5, 1..=5, ..] | [2, 2..=7, ..] | [3, 5, ..] | [6, 0, 1, 1, ..])
            | (16, [6, 2 | 4 | 5, ..])
            | (15, [3, 4 | 7, ..])
            | (14, [3, 0 | 6 | 8, ..])
    );
    let is_long_grouped = digits.len() == 19 && written.len() > 19 && matches!(digits[0], 4 | 6);
    if !(13..=19).contains(&digits.len()) || !luhn(digits) {
        Proof::None
    } else if is_common || is_long_grouped {
        Proof::Alone
    } else {
        Proof::WithContext
    }
}

/// A card in any grouping, or of a kind that is now rare: Maestro's 12 digits, or JCB's 15.
pub(super) fn unusual_card(_: &str, digits: &[u8]) -> Proof {
    let is_issued = matches!(
        (digits.len(), digits),
        (13..=19, [2..=6, ..])
            | (12, [5, 0 | 6..=8, ..] | [6, ..] | [0, 6, 0, 4, ..])
            | (15, [1, 8, 0, 0, ..])
            | (16..=19, [8, 1, ..] | [9, 7, 9, 2, ..])
    );
    Proof::with_label(is_issued && luhn(digits))
}

pub(super) fn us_ssn(written: &str, digits: &[u8]) -> Proof {
    let [area, group, serial] = [&digits[..3], &digits[3..5], &digits[5..]].map(number);
    match area {
        _ if area == 0 || group == 0 || serial == 0 => Proof::None,
        // These are never issued as SSNs, but 900 and up are taxpayer numbers.
        666 | 900.. => Proof::WithContext,
        _ => Proof::alone_if(written.contains('-')),
    }
}

pub(super) fn de_ssn(written: &str, digits: &[u8]) -> Proof {
    let letter = written.bytes().find(u8::is_ascii_uppercase).map_or(0, |letter| letter - b'A' + 1);
    let values = [&digits[..8], &[letter / 10, letter % 10], &digits[8..10]].concat();
    let products = values
        .iter()
        .zip([2, 1, 2, 5, 7, 1, 2, 1, 2, 1, 2, 1])
        .map(|(digit, weight)| digit * weight);
    let sum: u32 = products.map(|product| u32::from(product / 10 + product % 10)).sum();
    let is_birthday = is_date(number(&digits[4..6]), number(&digits[2..4]));
    Proof::alone_if(is_birthday && sum % 10 == u32::from(digits[10]))
}

pub(super) fn uk_nino(written: &str, _: &[u8]) -> Proof {
    let is_issued = !written[..2].contains(['D', 'F', 'I', 'Q', 'U', 'V'])
        && !written[1..].starts_with('O')
        && !["BG", "GB", "KN", "NK", "NT", "TN", "ZZ"].contains(&&written[..2]);
    Proof::alone_if(is_issued)
}

pub(super) fn fr_nir(written: &str, _: &[u8]) -> Proof {
    // Corsica's departments count as 19 and 18.
    let plain = written.replace([' ', '.', '-', '/'], "").replace("2A", "19").replace("2B", "18");
    let holds = plain.parse().is_ok_and(|all: u64| 97 - all / 100 % 97 == all % 100);
    Proof::valid(holds, written.contains(' '))
}

/// ISO 7064 MOD 11,10.
pub(super) fn de_tax(_: &str, digits: &[u8]) -> Proof {
    let product =
        digits[..10].iter().fold(10, |product, digit| ((digit + product + 9) % 10 + 1) * 2 % 11);
    Proof::with_context((11 - product) % 10 == digits[10])
}

pub(super) fn pl_nip(_: &str, digits: &[u8]) -> Proof {
    Proof::with_context(weighted(digits, &[6, 5, 7, 2, 3, 4, 5, 6, 7]) % 11 == u32::from(digits[9]))
}

pub(super) fn pt_nif(_: &str, digits: &[u8]) -> Proof {
    let rest = weighted(digits, &[9, 8, 7, 6, 5, 4, 3, 2]) % 11;
    Proof::with_context(u32::from(digits[8]) == if rest < 2 { 0 } else { 11 - rest })
}

pub(super) fn nl_bsn(_: &str, digits: &[u8]) -> Proof {
    Proof::with_context(weighted(digits, &[9, 8, 7, 6, 5, 4, 3, 2]) % 11 == u32::from(digits[8]))
}

pub(super) fn pl_pesel(_: &str, digits: &[u8]) -> Proof {
    // The month also carries the century, in steps of 20.
    let is_birthday = is_date(number(&digits[2..4]) % 20, number(&digits[4..6]));
    let sum = weighted(digits, &[1, 3, 7, 9, 1, 3, 7, 9, 1, 3, 1]);
    Proof::with_context(is_birthday && sum.is_multiple_of(10))
}

/// A DNI, or an NIE, whose first letter counts as a digit.
pub(super) fn es_id(written: &str, digits: &[u8]) -> Proof {
    let lead = "XYZ".find(&written[..1].to_ascii_uppercase()).unwrap_or_default() as u64;
    let letter = b"TRWAGMYFPDXBNJZSQVHLCKE"[((lead * 10_000_000 + number(digits)) % 23) as usize];
    // `12345678L` is a long integer, and `1234567AB` could be hexadecimal.
    let could_be_code = digits.len() == 8 && matches!(letter, b'L' | b'A'..=b'F');
    Proof::valid(last_letter(written) == Some(letter), !could_be_code)
}

pub(super) fn be_national(written: &str, digits: &[u8]) -> Proof {
    let body = number(&digits[..9]);
    let key = number(&digits[9..]);
    // For those born from 2000 on, a 2 goes in front.
    let holds = [body, 2_000_000_000 + body].iter().any(|body| 97 - body % 97 == key);
    Proof::valid(holds, written.contains('.') && written.contains('-'))
}

pub(super) fn at_svn(_: &str, digits: &[u8]) -> Proof {
    let sum = weighted(digits, &[3, 7, 9, 0, 5, 8, 4, 2, 1, 6]);
    Proof::with_context(sum % 11 == u32::from(digits[3]))
}

pub(super) fn se_personnummer(written: &str, digits: &[u8]) -> Proof {
    let digits = &digits[digits.len() - 10..];
    // A coordination number adds 60 to the day.
    let is_birthday = is_date(number(&digits[2..4]), number(&digits[4..6]) % 60);
    // With its century it looks like a build's date and time, `20240131-1200`.
    Proof::valid(is_birthday && luhn(digits), written.len() == 11)
}

/// Denmark gave up its check digit in 2007, so only the date can be tested.
pub(super) fn dk_cpr(_: &str, digits: &[u8]) -> Proof {
    Proof::with_context(is_date(number(&digits[2..4]), number(&digits[..2])))
}

pub(super) fn ie_pps(written: &str, digits: &[u8]) -> Proof {
    let letters = written[7..].trim_start_matches([' ', '-']).to_ascii_uppercase().into_bytes();
    // In numbers from before 2013, a second letter such as `W` or `T` does not count.
    let second =
        letters.get(1).filter(|&&letter| letter <= b'I').map_or(0, |letter| letter - b'A' + 1);
    let sum = weighted(digits, &[8, 7, 6, 5, 4, 3, 2]) + 9 * u32::from(second);
    Proof::with_context(letters[0] == b"WABCDEFGHIJKLMNOPQRSTUV"[(sum % 23) as usize])
}

/// After 89 comes a country's calling code. 19 digits alone could be any 64-bit integer.
pub(super) fn iccid(written: &str, digits: &[u8]) -> Proof {
    Proof::alone_if(luhn(digits) && written.len() > 19)
}

pub(super) fn eid(written: &str, _: &[u8]) -> Proof {
    Proof::alone_if(mod_97(written.chars()))
}
