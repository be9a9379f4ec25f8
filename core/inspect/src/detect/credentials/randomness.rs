//! Tells generated text from names, by the pairs of neighbouring characters.
//!
//! Entropy cannot do that: `createDefaultMiddleware` has as many distinct letters as a key of its length.

/// For each letter from `a` to `z`, those that commonly follow it. These 250 of the 676 pairs make
/// up 96% of the pairs in the words of C, Python and Markdown files.
const FOLLOWERS: &str = "bcdfgiklmnprstuvy aeilorsu acehiklorstu adeilorsu acdefgilmnpqrstvwx \
    aefilortuy aehinorsu aeiort abcdefglmnoprstvz e eis adeilostuy abeimopsu acdefgiklnostuv \
    abcdfgiklmnoprstuvw aeiloprstuy u acdefgiklmnorstuvy acehilopstuy acehiloprstuy abcdegilmnprst \
    aeio aehinor cipt ps e";

/// The same table, with one bit for each follower.
const FOLLOWER_BITS: [u32; 26] = {
    let mut bits = [0; 26];
    let mut letter = 0;
    let mut at = 0;
    while at < FOLLOWERS.len() {
        match FOLLOWERS.as_bytes()[at] {
            b' ' => letter += 1,
            follower => bits[letter] |= 1 << (follower - b'a'),
        }
        at += 1;
    }
    bits
};

/// More than this says nothing new about a text.
const JUDGED_BYTES_MAX: usize = 128;

/// Names have about a tenth of odd pairs, and random letters and digits about three quarters.
const NAME_ODD_PERCENT_MAX: usize = 35;
const RANDOM_ODD_PERCENT_MIN: usize = 50;

/// Whether the text is surely a name or a phrase. Some texts are neither this nor surely random.
pub(super) fn reads_as_words(text: &[u8]) -> bool {
    odd_percent(text).is_some_and(|odd| odd < NAME_ODD_PERCENT_MAX)
}

/// Digits alone do not count as random, since they are usually a number.
pub(super) fn is_random(text: &[u8]) -> bool {
    let text = &text[..text.len().min(JUDGED_BYTES_MAX)];
    // Pairs such as `ad` and `be` are common, so hex needs a test of its own.
    let is_hex = text.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-')
        && text.iter().any(u8::is_ascii_digit)
        && text.iter().any(u8::is_ascii_alphabetic);
    let odd_percent_min =
        if digit_switches(text) >= 6 { NAME_ODD_PERCENT_MAX } else { RANDOM_ODD_PERCENT_MIN };
    is_hex || odd_percent(text).is_some_and(|odd| odd >= odd_percent_min)
}

/// How often a digit and a letter are neighbours. A name has few such places.
pub(super) fn digit_switches(text: &[u8]) -> usize {
    let is_switch = |pair: &&[u8]| {
        pair.iter().any(u8::is_ascii_digit) && pair.iter().any(u8::is_ascii_alphabetic)
    };
    text.windows(2).filter(is_switch).count()
}

/// Whether someone made the text up by counting or repeating, as in `0123456789ab` or `00010203`.
pub(super) fn is_patterned(text: &[u8]) -> bool {
    let text = &text[..text.len().min(JUDGED_BYTES_MAX)];
    let steps = text.windows(2).filter(|pair| matches!(pair[1].wrapping_sub(pair[0]), 0 | 1));
    let echoes = text.windows(3).filter(|three| three[0] == three[2]);
    let pairs = text.len().saturating_sub(1);
    steps.count() * 4 >= pairs * 3 || (text.len() >= 8 && echoes.count() * 5 >= pairs * 2)
}

/// The share of pairs that would be odd in a name, or `None` if no pair tells.
fn odd_percent(text: &[u8]) -> Option<usize> {
    let text = &text[..text.len().min(JUDGED_BYTES_MAX)];
    let mut odd = 0;
    let mut telling = 0;
    for start in 0..text.len() {
        let is_odd = match text[start..] {
            [b'a'..=b'z', capital @ b'A'..=b'Z', third @ b'a'..=b'z', ..]
                if is_common_pair(capital, third) =>
            {
                // This is where a word begins in `camelCase`.
                continue;
            }
            [b'a'..=b'z', b'A'..=b'Z', ..] => true,
            [first @ (b'a'..=b'z' | b'A'..=b'Z'), second @ (b'a'..=b'z' | b'A'..=b'Z'), ..] => {
                !is_common_pair(first, second)
            }
            [b'0'..=b'9', b'a'..=b'z' | b'A'..=b'Z', ..]
            | [b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9', ..] => true,
            _ => continue,
        };
        telling += 1;
        odd += usize::from(is_odd);
    }
    (100 * odd).checked_div(telling)
}

pub(super) fn is_common_pair(first: u8, second: u8) -> bool {
    let followers = FOLLOWER_BITS[usize::from(first.to_ascii_lowercase() - b'a')];
    followers & (1 << (second.to_ascii_lowercase() - b'a')) != 0
}
