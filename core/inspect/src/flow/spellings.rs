//! The usual ways to write an amount and a date. Those that could mean another value are left out.

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// No amount has more digits.
const AMOUNT_BYTES_MAX: usize = 32;

fn are_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The spellings of a plain decimal number, its shortest first.
pub(super) fn of_number(written: &str) -> Option<Vec<String>> {
    let unsigned = written.strip_prefix('-').unwrap_or(written);
    let sign = &written[..written.len() - unsigned.len()];
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    let has_leading_zero = whole.len() > 1 && whole.starts_with('0');
    if !are_digits(whole)
        || !are_digits(fraction)
        || has_leading_zero
        || written.len() > AMOUNT_BYTES_MAX
    {
        return None;
    }
    let shortest = fraction.trim_end_matches('0');
    let mut fractions =
        vec![shortest.to_owned(), format!("{shortest:0<1}"), format!("{shortest:0<2}")];
    fractions.dedup();

    let mut spellings = Vec::new();
    for fraction in &fractions {
        for (thousands, point) in [("", "."), (",", "."), ("'", "."), ("", ","), (".", ",")] {
            let grouped = in_groups(whole, thousands);
            // `1.000` may be one, and `1,234` may be over a thousand.
            let is_ambiguous = point == ","
                && (fraction.len() == 3
                    || (fraction.is_empty() && grouped.matches('.').count() == 1));
            let point = if fraction.is_empty() { "" } else { point };
            let spelling = format!("{sign}{grouped}{point}{fraction}");
            if !is_ambiguous && !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
    }
    Some(spellings)
}

fn in_groups(digits: &str, separator: &str) -> String {
    let mut grouped = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push_str(separator);
        }
        grouped.push(digit);
    }
    grouped
}

/// The spellings of a date such as `2027-01-31`, that one first. `01/02/2027` is two dates, and so is none.
pub(super) fn of_date(written: &str) -> Option<Vec<String>> {
    let [year, month, day] = written.split('-').collect::<Vec<_>>()[..] else { return None };
    if [year.len(), month.len(), day.len()] != [4, 2, 2]
        || ![year, month, day].into_iter().all(are_digits)
    {
        return None;
    }
    let name = MONTHS.get(month.parse::<usize>().ok()?.checked_sub(1)?)?;
    let number: u8 = day.parse().ok()?;
    let suffix = match number {
        1 | 21 | 31 => "st",
        2 | 22 => "nd",
        3 | 23 => "rd",
        _ => "th",
    };
    let mut spellings = vec![written.into(), format!("{day}.{month}.{year}")];
    for day in [number.to_string(), format!("{number}{suffix}")] {
        spellings.push(format!("{day} {name} {year}"));
        spellings.push(format!("{name} {day}, {year}"));
        spellings.push(format!("{name} {day} {year}"));
    }
    Some(spellings)
}
