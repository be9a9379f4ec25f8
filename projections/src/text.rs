//! Turns values into text for people.

use std::fmt::Display;

use talon_domain::money::Money;

/// Joins the items with commas.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    join(items, ", ")
}

/// Joins the items with a separator.
pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// A number with its noun, such as "1 request" or "1,200 requests".
pub fn counted(number: u64, noun: &str) -> String {
    let plural_ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural_ending}", grouped(number))
}

/// A number with commas between its thousands.
pub fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// An exact amount with its currency, such as `$5.00` or `0.00125 EUR`.
pub fn money(amount: Money, currency: &str) -> String {
    with_currency(amount, currency)
}

fn with_currency(digits: impl Display, currency: &str) -> String {
    if currency == "USD" { format!("${digits}") } else { format!("{digits} {currency}") }
}

/// An amount with its currency and two decimals, or four if it is below a cent. One that is above zero
/// never shows as zero.
pub fn rounded(amount: Money, currency: &str) -> String {
    let amount = amount.approximate();
    if amount == 0.0 || amount >= 0.01 {
        let cents = (amount * 100.0).round() as u64;
        with_currency(format!("{}.{:02}", grouped(cents / 100), cents % 100), currency)
    } else if amount >= 0.0001 {
        with_currency(format!("{amount:.4}"), currency)
    } else {
        format!("<{}", with_currency("0.0001", currency))
    }
}

/// The value as text, or an empty string if there is none.
pub fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Joins words with spaces, and leaves the empty ones out.
pub(crate) fn join_words(words: &[&str]) -> String {
    let words: Vec<_> = words.iter().copied().filter(|word| !word.is_empty()).collect();
    words.join(" ")
}
