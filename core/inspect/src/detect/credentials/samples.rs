//! Recognises the values that documents and tests put in a secret's place.

use super::contains;
use super::randomness::{is_patterned, reads_as_words};
use super::words::{WordList, words};

/// A value made only of these is a sample, a default, or the name of a secret.
static STOCK_WORDS: WordList = WordList::new(
    "a the my our some any new old other another current same different good bad wrong right \
     correct valid invalid strong weak long short plain very not no is to of in for me it here \
     top foo bar baz qux abc abcd abcdef abcdefg abcdefgh def xyz asdf qwerty test testing demo \
     dev local localhost default temp tmp admin root user username guest login name db database \
     postgres postgresql mysql mariadb redis mongo rabbitmq minio proxy app api client server \
     access auth private public password passwd passphrase pass pwd pw word secret secure key \
     token value string text data input param arg hello world true false null none nil undefined \
     empty required optional enabled disabled hidden masked unknown prompt random generated \
     utf sha md base hash",
);

/// A value that holds one of these asks to be replaced.
const BLANKS: &str = "your example sample change replace placeholder redacted dummy fake mock \
    insert todo xxx *** ...";

pub(super) fn is_sample(value: &[u8]) -> bool {
    let small = value.to_ascii_lowercase();
    let has_only_stock_words = words(value).all(|word| word.len() == 1 || STOCK_WORDS.spells(word));
    // `admin123` is a sample, where `admin8472` is somebody's choice.
    let mut numbers = value.split(|byte| !byte.is_ascii_digit());
    let has_only_stock_numbers = numbers.all(|number| number.len() < 3 || is_patterned(number));
    let has_word = words(value).any(|word| word.len() > 1);
    (has_word && has_only_stock_words && has_only_stock_numbers)
        || is_patterned(value)
        || BLANKS.split(' ').any(|blank| contains(&small, blank))
}

/// Whether the value is like the passwords that tests are full of: `owner123`, `alice-456`.
pub(super) fn is_fixture(value: &[u8]) -> bool {
    let digits = value.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (stem, number) = value.split_at(value.len() - digits);
    let is_in_stem = |byte: &u8| byte.is_ascii_lowercase() || b"-_".contains(byte);
    digits >= 3
        && stem.iter().skip(1).all(is_in_stem)
        && is_patterned(number)
        && reads_as_words(stem)
}

/// Whether the secret is only a blank, like `sk-xxxxxxxxxxxxxxxxxxxx` in a README.
pub(super) fn is_crossed_out(secret: &[u8]) -> bool {
    secret.last_chunk::<8>().is_some_and(|tail| tail.eq_ignore_ascii_case(b"xxxxxxxx"))
}
