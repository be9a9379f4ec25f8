//! IP addresses that can belong to someone, told apart from versions and section numbers.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use super::context::{Text, Words};

const V4_BYTES_MIN: usize = "1.1.1.1".len();
const V4_BYTES_MAX: usize = "255.255.255.255".len();
const V6_UNSHORTENED_BYTES_MIN: usize = "2000:1:1:1:1:1:1:1".len();
const V6_BYTES_MAX: usize = 39;
/// A word that makes four numbers a version stands right before them.
const LABEL_REACH_BYTES: usize = 20;

static ADDRESS_WORDS: LazyLock<Words> = LazyLock::new(|| {
    Words::built_in("ip, ipv4, host, client, server, peer, remote, dns, ping, ssh, gateway")
});
static VERSION_WORDS: LazyLock<Words> = LazyLock::new(|| {
    Words::built_in("version, ver, release, build, section, sec, clause, chapter, rfc, oid, §")
});

/// The address that begins at `start`.
pub(super) fn at(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let span = match text.bytes()[start..] {
        // Loopback fills local logs, and need not be parsed to be refused.
        [b'1', b'2', b'7', b'.', ..] => None,
        [_, b'.', ..] | [_, _, b'.', ..] | [_, _, _, b'.', ..] => v4(text, start),
        [b'2' | b'3' | b'f' | b'F', _, _, _, b':', ..] => v6(text, start),
        _ => None,
    }?;
    let is_in_word = text.bytes().get(span.end).is_some_and(u8::is_ascii_alphanumeric);
    (!is_in_word).then_some(span)
}

/// The text from `start` whose bytes all pass the test, cut one byte past `most`.
fn run<'t>(text: Text<'t>, start: usize, most: usize, holds: fn(&u8) -> bool) -> &'t str {
    let length = text.bytes()[start..].iter().take(most + 1).take_while(|byte| holds(byte)).count();
    &text.text[start..start + length]
}

fn v4(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let written = run(text, start, V4_BYTES_MAX + 1, |byte| byte.is_ascii_digit() || *byte == b'.');
    let written = written.trim_end_matches('.');
    if written.len() < V4_BYTES_MIN {
        return None;
    }
    let address: Ipv4Addr = written.parse().ok()?;
    let span = start..start + written.len();
    let [first, .., last] = address.octets();
    // A last number of 0 is a network, or a version such as Chrome's `120.0.0.0`.
    if matches!(first, 0 | 127 | 224..) || last == 0 || address.is_link_local() {
        return None;
    }
    let before = &text.bytes()[..start];
    let is_version = match before {
        [.., b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z', b'.'] | [.., b'=', b'='] => true,
        [.., b'A'..=b'Z' | b'a'..=b'z', b'-' | b'/'] => first < 10,
        _ => false,
    };
    let key = Text::new(text.key, "");
    let is_labelled = VERSION_WORDS.precede(text, start, LABEL_REACH_BYTES)
        || VERSION_WORDS.precede(key, key.text.len(), LABEL_REACH_BYTES);
    if is_version || (is_labelled && !address.is_private()) {
        return None;
    }
    let is_url = before.ends_with(b"://");
    (!could_be_version(address) || is_url || ADDRESS_WORDS.are_near(text, &span)).then_some(span)
}

/// Whether all four numbers are small enough for a version or a section.
fn could_be_version(address: Ipv4Addr) -> bool {
    let [first, tail @ ..] = address.octets();
    let is_small = |limit| tail.iter().all(|&number| number < limit);
    match first {
        ..10 => true,
        10 => false,
        11..32 => is_small(32),
        32..100 => is_small(10),
        _ => false,
    }
}

/// This takes only global (`2000::/3`) and unique local addresses, which leaves out paths like `face::add`.
fn v6(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    if matches!(text.bytes()[..start], [.., digit, b':'] if digit.is_ascii_digit()) {
        return None;
    }
    let written = run(text, start, V6_BYTES_MAX, |byte| byte.is_ascii_hexdigit() || *byte == b':');
    let written = written.trim_end_matches(':');
    // A year before a time, as in `2026:09:30:00`, need not be parsed to be refused.
    let is_shortened = written.as_bytes().windows(2).any(|pair| pair == b"::");
    if !is_shortened && written.len() < V6_UNSHORTENED_BYTES_MIN {
        return None;
    }
    let address: Ipv6Addr = written.parse().ok()?;
    let is_global = address.segments()[0] >> 13 == 1;
    (is_global || address.is_unique_local()).then_some(start..start + written.len())
}
