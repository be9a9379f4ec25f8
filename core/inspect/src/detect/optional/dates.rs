//! Dates of birth, in figures or with the month's name.

use crate::detect::proof::Proof;

/// How the months' names begin in the languages that the labels are in.
const MONTHS: &str = "jan|jän|ene|gen|sty|tam|feb|fév|fev|lut|hel|mar|mär|mrt|maa|apr|avr|abr|kwi|\
    huh|may|mai|mag|mei|maj|tou|jun|jui|giu|cze|kes|jul|lug|lip|hei|aug|aoû|aou|ago|sie|elo|sep|\
    set|wrz|syy|oct|okt|ott|out|paź|lok|nov|lis|dec|dez|déc|dic|des|gru|jou";

pub(super) fn pattern() -> String {
    let month = format!(r"(?i:(?:{MONTHS})(?:[a-z]|(?u:[à-ž])){{0,9}})\.?");
    let day = r"[0-3]?\d(?:st|nd|rd|th|er|º|\.)?";
    let year = r"(?:19|20)\d\d";
    let forms = [
        format!(r"{year}[./-]\d\d?[./-]\d\d?(?:T00:00:00(?:\.0+)?Z?)?"),
        format!(r"\d\d?(?:[/-]|\. ?)\d\d?(?:[/-]|\. ?)(?:{year}|\d\d)"),
        format!(r"\d\d \d\d {year}|{year}[01]\d[0-3]\d|[0-3]\d[0-3]\d{year}"),
        format!(r"{day}(?: of | de |[ /-])?{month}(?:, | de |[ /-])?(?:{year}|\d\d)"),
        format!(r"{month} (?:the )?{day},? {year}"),
    ];
    forms.join("|")
}

/// The day and the month may come in either order.
pub(super) fn check(written: &str, _: &[u8]) -> Proof {
    let date = written.split("T00").next().unwrap_or_default();
    if date.contains(char::is_alphabetic) {
        return Proof::WithLabel;
    }
    let groups = date.split(|character: char| !character.is_ascii_digit());
    let numbers: Vec<u32> = groups.filter_map(|group| group.parse().ok()).collect();
    let is_day =
        |first: u32, second: u32| (1..=12).contains(&first.min(second)) && first.max(second) <= 31;
    Proof::with_label(match numbers[..] {
        [1900..2100, month, day] => is_day(month, day),
        [first, second, _] => is_day(first, second),
        [all] => is_day(all / 100 % 100, all % 100) || is_day(all / 1_000_000, all / 10_000 % 100),
        _ => false,
    })
}
