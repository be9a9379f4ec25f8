//! Keys and tokens, which their issuers mark with a prefix so that they can be found.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use aho_corasick::{AhoCorasick, Input, MatchKind};
use regex::bytes::Regex;

use super::context::Text;
use super::pattern::pattern;
use super::rules::BuiltIn::{self, *};
use super::rules::Match;
use crate::blocks;

/// Each kind's rule, its prefixes separated by spaces, and the pattern that begins at a prefix.
/// If the pattern has a group,
/// that is the secret.
const KINDS: &[(BuiltIn, &str, &str)] = &[
    (ProviderKey, "sk-", r"sk-(?:(?:ant|proj|svcacct|admin|or)-[\w-]{16,}|[A-Za-z\d]{20,})"),
    (ProviderKey, "hf_ gsk_ xai- pplx-", r"[a-z]+[_-][A-Za-z\d]{30,}"),
    (ProviderKey, "nvapi-", r"nvapi-[\w-]{40,}"),
    (CloudKey, "AKIA ASIA", r"[A-Z]{4}[A-Z\d]{16}\b"),
    (CloudKey, "AIza", r"AIza[\w-]{35,}"),
    (CloudKey, "ya29. GOCSPX-", r"(?:ya29\.|GOCSPX-)[\w-]{24,}(?:\.[\w-]{24,})*"),
    (CloudKey, "AccountKey=", r"AccountKey=([A-Za-z\d+/]{40,}=*)"),
    (
        CloudKey,
        "_ACCESS_KEY _access_key AccessKey",
        r#"\w{9,11}[\\"' ]{0,4}[=:][\\"' ]{0,4}([A-Za-z\d+/]{40,}=*)"#,
    ),
    (ServiceToken, "ghp_ gho_ ghu_ ghs_ ghr_ npm_", r"[a-z]{3}_[A-Za-z\d]{30,}"),
    (ServiceToken, "github_pat_ glpat- pypi-AgE", r"(?:github_pat_|glpat-|pypi-)[\w-]{20,}"),
    (ServiceToken, "xoxb- xoxp- xoxa- xapp-", r"[a-z]{4}-\d[A-Za-z\d-]{16,}"),
    (ServiceToken, "sk_live_ rk_live_ sk_test_ whsec_", r"[a-z_]{5,7}_[A-Za-z\d]{20,}"),
    (Jwt, "eyJ", r"eyJ[\w-]{8,}\.[\w-]{3,}\.[\w-]*(?:\.[\w-]+\.[\w-]+)?"),
    (PrivateKey, "-----BEGIN", r"-----BEGIN [A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----"),
];

/// No credential is shorter.
const TOKEN_BYTES_MIN: usize = 20;
const PREFIX_BYTES_MAX: usize = "_ACCESS_KEY".len();
const AWS_SECRET_BYTES: usize = 40;

struct Prefixes {
    finder: AhoCorasick,
    /// The index in `KINDS` of each of the finder's patterns.
    kinds: Vec<usize>,
}

static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let mut prefixes = Vec::new();
    let mut kinds = Vec::new();
    for (kind, (_, listed, _)) in KINDS.iter().enumerate() {
        for prefix in listed.split(' ') {
            prefixes.push(prefix);
            kinds.push(kind);
        }
    }
    let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(prefixes);
    Prefixes { finder: finder.expect("the prefixes compile"), kinds }
});
static PATTERNS: [OnceLock<Regex>; KINDS.len()] = [const { OnceLock::new() }; KINDS.len()];

pub(super) fn find(text: Text<'_>, matches: &mut Vec<Match<'_>>) {
    let bytes = text.bytes();
    if bytes.len() < TOKEN_BYTES_MIN {
        return;
    }
    if is_aws_secret(text) {
        matches.push(CloudKey.at(0..bytes.len()));
    }
    let mut from = 0;
    while let Some(prefix) = PREFIXES.finder.find(Input::new(bytes).range(from..)) {
        from = prefix.end();
        let start = prefix.start();
        let kind = PREFIXES.kinds[prefix.pattern()];
        let (rule, _, source) = KINDS[kind];
        let compiled = PATTERNS[kind].get_or_init(|| pattern(&format!("^{source}")));
        // `task-…` does not begin with `sk-`. A label, though, ends a longer name.
        let is_label = compiled.captures_len() > 1 || rule == PrivateKey;
        let is_joined = start > 0 && bytes[start - 1].is_ascii_alphanumeric();
        if is_joined && !is_label && !text.is_escape_letter(start - 1) {
            continue;
        }
        let Some(whole) = compiled.find(&bytes[start..]) else {
            if rule == Jwt {
                // The pattern read this whole run. Trying again inside it would be quadratic.
                from += bytes[from..].iter().take_while(|byte| is_url_safe(byte)).count();
            }
            continue;
        };
        from = start + whole.end();
        let mut span = start..from;
        if is_label && let Some(secret) = secret_after_label(compiled, whole.as_bytes()) {
            span.start += secret.start;
        }
        if rule == PrivateKey {
            let Some(end) = pem_end(text.text, from) else { continue };
            span.end = end;
            from = end;
        }
        if !is_crossed_out(&bytes[span.clone()]) {
            matches.push(rule.at(span));
        }
    }
}

/// Whether a prefix could end after the first `known_bytes` of the text.
pub(super) fn may_have_new_prefix(text: &[u8], known_bytes: usize) -> bool {
    let tail = &text[known_bytes.saturating_sub(PREFIX_BYTES_MAX - 1)..];
    // Every prefix has a capital or a mark, and most stretches of prose have neither.
    let is_telling = |byte: u8| byte.is_ascii_uppercase() | matches!(byte, b'-' | b'_' | b'.');
    blocks::position(tail, 0, is_telling).is_some() && PREFIXES.finder.is_match(tail)
}

fn secret_after_label(pattern: &Regex, matched: &[u8]) -> Option<Range<usize>> {
    Some(pattern.captures(matched)?.get(1)?.range())
}

/// Where the first credential starts that more text could complete or lengthen.
pub(super) fn open_from(text: &str) -> Option<usize> {
    open_private_key(text).into_iter().chain(open_token(text.as_bytes())).min()
}

fn open_private_key(text: &str) -> Option<usize> {
    /// With no line of the key for this long, it has ended.
    const PEM_GAP_BYTES_MAX: usize = 448;
    static HEADER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"-----BEGIN(?:( [A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----)|[A-Z\d ]{0,48}-{0,4}$)")
    });
    // Few texts have a hyphen at all, and looking for one is far cheaper than running the pattern.
    memchr::memchr(b'-', text.as_bytes())?;
    HEADER.captures_iter(text.as_bytes()).find_map(|header| {
        let whole = header.get_match();
        let end = pem_end(text, whole.end());
        let has_footer = end.is_some_and(|end| text[..end].ends_with("-----"));
        let is_near = text.len() - end.unwrap_or(whole.end()) <= PEM_GAP_BYTES_MAX;
        (header.get(1).is_none() || (is_near && !has_footer)).then_some(whole.start())
    })
}

fn open_token(bytes: &[u8]) -> Option<usize> {
    /// The most that a label takes up, with what lies between it and its secret.
    const LABEL_BYTES_MAX: usize = 24;
    const SEPARATOR_BYTES_MAX: usize = 9;
    let is_in_token = |byte: &&u8| is_base64(byte) || b"-_.".contains(byte);
    let is_separator = |byte: &&u8| b"\\\"' =:".contains(byte);
    let token_start = bytes.len() - bytes.iter().rev().take_while(is_in_token).count();
    let before = bytes[..token_start].iter().rev().take(SEPARATOR_BYTES_MAX);
    let start = token_start - before.take_while(is_separator).count();
    let near = Input::new(bytes).range(start.saturating_sub(LABEL_BYTES_MAX)..);
    let prefix = PREFIXES.finder.find_iter(near).find(|prefix| prefix.end() >= start)?;
    Some(prefix.start())
}

fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}

fn is_url_safe(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"-_".contains(byte)
}

/// Whether the secret is only a blank, like `sk-xxxxxxxxxxxxxxxxxxxx` in a README.
fn is_crossed_out(secret: &[u8]) -> bool {
    secret.last_chunk::<8>().is_some_and(|tail| tail.eq_ignore_ascii_case(b"xxxxxxxx"))
}

/// An AWS secret key has no prefix, so in JSON only its key tells what it is.
fn is_aws_secret(text: Text<'_>) -> bool {
    text.text.len() == AWS_SECRET_BYTES
        && ["_ACCESS_KEY", "_access_key", "AccessKey"].iter().any(|name| text.key.ends_with(name))
        && text.bytes().iter().all(is_base64)
}

/// Where the key whose header ends at `body` ends: after its footer, or, if it was cut short, after
/// its last line. `None` for a header with no key under it, as in code that parses PEM.
fn pem_end(text: &str, body: usize) -> Option<usize> {
    static FOOTER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^-----END [A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----"));
    // Lines of base64, with whatever a listing, a diff or a string literal puts between them.
    static LINES: LazyLock<Regex> = LazyLock::new(|| {
        let between = r#"(?:[\s\d"',+|:#>*/\\-]|\\[nr]|\xE2\x86\x92){0,40}?"#;
        let headers = r"(?:\s*[A-Za-z-]+: [^\n]{0,80}\n){0,4}";
        pattern(&format!(r"^{headers}(?:{between}[A-Za-z\d+/]{{16}}[A-Za-z\d+/=]*)+"))
    });
    /// A last short line, a checksum line and what lies between them.
    const TAIL_BYTES_MAX: usize = 96;
    let rest = &text[body..];
    let dashes = rest.find("-----").unwrap_or(rest.len());
    let lines = LINES.find(&rest.as_bytes()[..dashes])?.end();
    let footer =
        FOOTER.find(&rest.as_bytes()[dashes..]).filter(|_| dashes - lines <= TAIL_BYTES_MAX);
    Some(body + footer.map_or(lines, |footer| dashes + footer.end()))
}

#[cfg(test)]
mod tests {
    use super::{KINDS, may_have_new_prefix};

    #[test]
    fn every_prefix_is_noticed_when_its_last_byte_comes() {
        for prefix in KINDS.iter().flat_map(|(_, prefixes, _)| prefixes.split(' ')) {
            let text = format!("and so on and so on {prefix}");
            assert!(may_have_new_prefix(text.as_bytes(), text.len() - 1), "{prefix}");
        }
    }
}
