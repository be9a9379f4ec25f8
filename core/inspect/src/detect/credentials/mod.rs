//! Keys, tokens and passwords, which either their shape or their place gives away.
//!
//! One pass finds the long runs of token characters, where a [vendor's format](vendors) may lie.
//! Another finds cues such as `password` or `://`, and hands each to the reader of that kind of place.
//!
//! A stream keeps 256 bytes before the text that it holds back, so no reader looks further back than
//! that from where its secret starts. A reader that runs into the end of the text says so. It must
//! do that whatever precedes its cue, because a stream drops that text as it goes on.

mod assignments;
mod drivers;
mod evidence;
mod format;
mod json_values;
mod kubernetes;
mod labels;
mod logins;
mod lookalikes;
mod phrases;
mod places;
mod private_keys;
mod randomness;
mod samples;
mod scrambled;
mod syntax;
mod tokens;
mod values;
mod vendors;
mod words;

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};

use self::Cue::{Exact, Stem};
pub(crate) use self::json_values::Declared;
use super::context::Text;
use super::rules::{BuiltIn, Match};

/// No credential is shorter.
const SECRET_BYTES_MIN: usize = 6;

/// Reads the place whose cue is at the given span, and returns where the search for cues goes on.
type Reader = fn(&str, Range<usize>, &mut Reading) -> usize;

/// Each cue, and its reader. With over 64 spellings the search would lose its vector instructions.
///
/// The search deals the cues into 16 groups in turn, and mixes up those that share a group. Cues whose
/// first three letters are the same always share. This order keeps the mixtures rare in source code,
/// so count instructions after a change. Of two cues at one place, the earlier one here is taken.
///
/// `ata:` ends both `data:` and `stringData:`. `__COM=` ends the variable with Bundler's login for a host.
/// `nwort`, `woord`, `eña`, `nha` and `sło` are the rarest parts of other languages' words for a password.
const PLACES: [(Cue, Reader); 47] = [
    (Exact("-----BEGIN"), private_keys::read_pem),
    (Exact(" -a "), logins::read_redis_option),
    (Exact("://"), logins::read_url),
    (Exact("SecureString "), logins::read_secret_argument),
    (Exact(private_keys::ENCODED_PEM_START), private_keys::read_encoded_pem),
    (Exact(":thin:"), drivers::read_oracle_login),
    (Exact("Auth("), logins::read_call),
    (Exact("--user"), logins::read_user_option),
    (Exact(drivers::GO_HOST_START), drivers::read_go_login),
    (Exact("sonar.login"), logins::read_secret_argument),
    (Exact("snmp-server community "), logins::read_secret_argument),
    (Exact("_pat"), assignments::read),
    (Exact("nha"), assignments::read),
    (Stem("pass"), assignments::read),
    (Exact("ata\\\":"), kubernetes::read_json_data),
    (Exact("Private-Lines:"), private_keys::read_putty),
    (Stem("secret"), assignments::read),
    (Exact(" /rp "), logins::read_secret_argument),
    (Exact("sło"), assignments::read),
    (Exact("NHA"), assignments::read),
    (Exact(".sid="), assignments::read_with_sign),
    (Stem("token"), assignments::read),
    (Exact("auth=("), logins::read_call),
    (Exact("eña"), assignments::read),
    (Exact("__COM="), logins::read_user_option),
    (Exact("woord"), assignments::read),
    (Exact("Credentials("), logins::read_call),
    (Exact("_PW"), assignments::read),
    (Exact("nwort"), assignments::read),
    (Exact("ata:"), kubernetes::read_data),
    (Stem("auth"), assignments::read),
    (Stem("key"), read_key),
    (Exact("ata\":"), kubernetes::read_json_data),
    (Exact(" -p"), logins::read_password_option),
    (Exact("IDENTIFIED BY"), assignments::read),
    (Exact("Credential("), logins::read_call),
    (Exact("&sig"), assignments::read),
    (Exact("session="), assignments::read_with_sign),
    (Exact("sessionid"), assignments::read),
    (Exact(" -u"), logins::read_user_option),
    (Stem("pwd"), assignments::read),
    (Exact("_PAT"), assignments::read),
    (Stem("cred"), assignments::read),
    (Exact("_API"), assignments::read),
    (Stem("bearer"), assignments::read),
    (Exact("unseal "), logins::read_secret_argument),
    (Exact("SESSI"), assignments::read),
];

/// The word ends either a label or the footer of a private key.
fn read_key(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    if text.as_bytes()[cue.start] == b'K' {
        private_keys::read_back_from_footer(text.as_bytes(), cue.start, reading);
    }
    assignments::read(text, cue, reading)
}

#[derive(Clone, Copy)]
enum Cue {
    Exact(&'static str),
    /// Part of a [label](labels). It also counts with a capital, and in capitals.
    Stem(&'static str),
}

struct Cues {
    finder: AhoCorasick,
    /// One for each of the finder's patterns.
    readers: Vec<Reader>,
}

static CUES: LazyLock<Cues> = LazyLock::new(|| {
    let mut cues = Vec::new();
    let mut other_spellings = Vec::new();
    for (cue, reader) in PLACES {
        let (Exact(written) | Stem(written)) = cue;
        cues.push((written.to_owned(), reader));
        if let Stem(stem) = cue {
            let capitals = stem.to_ascii_uppercase();
            other_spellings.push((format!("{}{}", &capitals[..1], &stem[1..]), reader));
            other_spellings.push((capitals, reader));
        }
    }
    cues.append(&mut other_spellings);
    let (cues, readers): (Vec<_>, Vec<_>) = cues.into_iter().unzip();
    let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(cues);
    Cues { finder: finder.expect("the cues compile"), readers }
});

struct Secret {
    rule: BuiltIn,
    span: Range<usize>,
}

/// What the readers have learnt of one text.
#[derive(Default)]
struct Reading {
    secrets: Vec<Secret>,
    /// Where the first secret starts that more text could complete, lengthen or undo.
    open_from: Option<usize>,
    /// How far the values after labels have been read.
    value_end: usize,
    /// How many labels have been read since then that lie well before `value_end`.
    inner_labels: usize,
}

impl Reading {
    fn of_places(text: &str) -> Self {
        let mut reading = Self::default();
        let mut from = 0;
        while let Some(cue) = CUES.finder.find(Input::new(text).range(from..)) {
            let read = CUES.readers[cue.pattern()];
            from = read(text, cue.range(), &mut reading).max(cue.end());
        }
        reading
    }

    fn add(&mut self, rule: BuiltIn, span: Range<usize>) {
        self.secrets.push(Secret { rule, span });
    }

    fn leave_open(&mut self, start: usize) {
        self.open_from = Some(self.open_from.map_or(start, |earlier| earlier.min(start)));
    }
}

pub(super) fn find(text: Text<'_>, matches: &mut Vec<Match<'_>>) {
    // Requests are full of short strings such as `tool_result`, which no key alone makes a secret.
    let is_in_name = |byte: &u8| byte.is_ascii_lowercase() || *byte == b'_';
    let is_short_name =
        text.text.len() < tokens::RUN_BYTES_MIN && text.bytes().iter().all(is_in_name);
    if text.text.len() < SECRET_BYTES_MIN || (is_short_name && Declared::split(text.key).is_none())
    {
        return;
    }
    let mut secrets = tokens::find(text);
    secrets.append(&mut Reading::of_places(text.text).secrets);
    secrets.extend(json_values::find(text));
    if secrets.is_empty() {
        return;
    }
    drop_covered(&mut secrets);
    matches.retain(|other| !is_end_of_login(text, other, &secrets));
    for Secret { rule, span } in secrets {
        matches.push(rule.at(span));
    }
}

/// Whether a credential could begin, or need holding back, after the first `known_bytes` of the text.
pub(super) fn may_have_new_prefix(text: &[u8], known_bytes: usize) -> bool {
    let tail = &text[known_bytes.saturating_sub(CUES.finder.max_pattern_len() - 1)..];
    CUES.finder.is_match(tail)
        || tokens::may_have_new(text, known_bytes)
        || drivers::open_go_login(text).is_some()
}

/// Where the first credential starts that more text could complete or lengthen.
pub(super) fn open_from(text: &str) -> Option<usize> {
    let open_place = Reading::of_places(text).open_from;
    let open_token = tokens::open_from(text.as_bytes());
    let open_login = drivers::open_go_login(text.as_bytes());
    [open_place, open_token, open_login].into_iter().flatten().min()
}

/// Sorts the secrets, and drops each that lies inside another, so that one secret is one finding.
fn drop_covered(secrets: &mut Vec<Secret>) {
    // Of two rules with the same span, the one that says more about the secret names the finding.
    let is_vague = |rule| matches!(rule, BuiltIn::LabelledSecret | BuiltIn::UrlPassword);
    secrets.sort_by_key(|Secret { rule, span }| (span.start, Reverse(span.end), is_vague(*rule)));
    secrets.dedup_by(|later, earlier| later.span.end <= earlier.span.end);
}

/// Whether another rule has taken the end of a URL's password, and the host after it, for an address.
fn is_end_of_login(text: Text<'_>, other: &Match<'_>, secrets: &[Secret]) -> bool {
    let index = secrets.partition_point(|secret| secret.span.end <= other.span.start);
    secrets.get(index).is_some_and(|secret| {
        other.span.contains(&secret.span.end) && text.bytes()[secret.span.end] == b'@'
    })
}

/// At most `reach_bytes` of the text before `at`.
fn before(text: &[u8], at: usize, reach_bytes: usize) -> &[u8] {
    &text[at.saturating_sub(reach_bytes)..at]
}

/// At most `reach_bytes` of the text from `at` on.
fn after(text: &[u8], at: usize, reach_bytes: usize) -> &[u8] {
    &text[at..text.len().min(at + reach_bytes)]
}

fn contains(text: &[u8], part: &str) -> bool {
    text.windows(part.len()).any(|window| window == part.as_bytes())
}
