//! IP addresses that can belong to someone, told apart from versions and section numbers.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;
use std::sync::LazyLock;

use super::context::{Text, Words};

const V4_BYTES_MIN: usize = "1.1.1.1".len();
const V4_BYTES_MAX: usize = "255.255.255.255".len();
const V6_UNSHORTENED_BYTES_MIN: usize = "2000:1:1:1:1:1:1:1".len();
const V6_BYTES_MAX: usize = 45;
/// Eight groups that are this long are an address whatever their range.
const V6_UNMISTAKABLE_BYTES_MIN: usize = 34;
/// An IPv4 address as a socket that also takes IPv6 reports it.
const MAPPED_PREFIX: &[u8] = b"::ffff:";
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
        [_, _, _, _, b':', ..] => v6(text, start),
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
    if let Some(start) = mapped_start(before) {
        return Some(start..span.end);
    }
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

/// Where `::ffff:` begins, if `before` ends with it and it is not the end of a longer address.
fn mapped_start(before: &[u8]) -> Option<usize> {
    let start = before.len().checked_sub(MAPPED_PREFIX.len())?;
    let follows_group =
        before[..start].last().is_some_and(|byte| byte.is_ascii_alphanumeric() || *byte == b'_');
    (before[start..].eq_ignore_ascii_case(MAPPED_PREFIX) && !follows_group).then_some(start)
}

/// Whether all four numbers are small enough for a version or a section.
fn could_be_version(address: Ipv4Addr) -> bool {
    let [first, tail @ ..] = address.octets();
    let is_small = |limit| tail.iter().all(|&number| number < limit);
    match first {
        // Few programs have so many releases that all three later numbers are large.
        ..10 => tail.iter().any(|&number| number < 32),
        10 => false,
        11..32 => is_small(32),
        32..100 => is_small(10),
        _ => false,
    }
}

fn v6(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let follows_group = match &text.bytes()[..start] {
        [.., b'0'..=b'9', b':'] => true,
        [before @ .., b':'] => {
            before.last_chunk::<4>().is_some_and(|group| group.iter().all(u8::is_ascii_hexdigit))
        }
        _ => false,
    };
    if follows_group {
        return None;
    }
    let is_part = |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
    let with_dots = run(text, start, V6_BYTES_MAX, is_part).trim_end_matches(['.', ':']);
    let without_dots = with_dots.split('.').next()?.trim_end_matches(':');
    // The last 32 bits may be written as IPv4. Other dots are no part of it, as in `2001:db8::1.443`.
    let written = [with_dots, without_dots].into_iter().find(|written| is_someones_v6(written))?;
    Some(start..start + written.len())
}

/// A short address must be global (`2000::/3`) or unique local, which leaves out paths like `face::add`.
fn is_someones_v6(written: &str) -> bool {
    // A year before a time, as in `2026:09:30:00`, need not be parsed to be refused.
    let is_shortened = written.as_bytes().windows(2).any(|pair| pair == b"::");
    if !is_shortened && written.len() < V6_UNSHORTENED_BYTES_MIN {
        return false;
    }
    let Ok(address) = written.parse::<Ipv6Addr>() else { return false };
    let is_global = address.segments()[0] >> 13 == 1;
    // The first groups that are left out are those of loopback, link-local and multicast addresses.
    let is_unmistakable = written.len() >= V6_UNMISTAKABLE_BYTES_MIN
        && (0x100..0xFE00).contains(&address.segments()[0]);
    is_global || address.is_unique_local() || is_unmistakable
}
