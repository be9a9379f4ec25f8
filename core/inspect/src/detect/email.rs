//! E-mail addresses, told apart from the other things in code that hold an `@`.

use std::ops::Range;
use std::sync::LazyLock;

use super::context::{Text, Words};
use super::rules::{BuiltIn, Match};

/// The limits of RFC 5321, which also bound the work done at each `@`.
const LOCAL_CHARACTERS_MAX: usize = 64;
const DOMAIN_CHARACTERS_MAX: usize = 255;

/// An address under any other long top-level domain needs context: `a@b.shape` is arithmetic.
const GENERIC_DOMAINS: &str = "com org net edu gov mil int info biz name pro dev app xyz online \
    site tech cloud email mail shop store blog club live life world space website digital agency \
    company group global health law bank media news network services solutions studio systems \
    team today tools work zone academy center consulting design finance social software asia \
    berlin cat london nyc paris wien aero coop jobs mobi museum travel top icu vip \
    example test invalid localhost local internal corp lan";
/// Two letters that end file names far more often than they name a country.
const FILE_ENDINGS: [&str; 8] = ["js", "ts", "gz", "xz", "md", "rb", "db", "go"];
/// The endings of the files that people name after a person, as in `ana@example.org.pdf`.
const DOCUMENT_ENDINGS: &str = "pdf doc docx odt rtf txt md csv tsv xls xlsx ods ppt pptx odp \
    json jsonl xml yaml yml html htm log eml msg mbox pst vcf ics png jpg jpeg gif webp heic \
    tif tiff mp3 m4a wav ogg flac mp4 mov webm zip tar tgz gz 7z pem pub asc gpg bak";

static WORDS: LazyLock<Words> =
    LazyLock::new(|| Words::built_in("mail, email, mailto, contact, recipient, write to"));

/// The address around `sign`, which is the `@`, or its URL encoding.
pub(super) fn around(text: Text<'_>, sign: Range<usize>) -> Option<Match<'static>> {
    // Most signs in code begin a decorator, a tag or a variable.
    if !text.text[..sign.start].ends_with(is_in_local_part) {
        return None;
    }
    let rest = &text.text[sign.end..];
    // `x@self.fc(y)` and `x@self.fc_out` are code.
    if let Some(domain) = domain(rest)
        && !rest[domain.len()..].starts_with(['(', '_'])
        && let Some(address) = address_with_domain(text, &sign, domain)
    {
        return Some(address);
    }
    let stem = document_stem(rest)?;
    address_with_domain(text, &sign, domain(stem)?)
}

/// The address that ends in this domain, which follows `sign`.
fn address_with_domain(
    text: Text<'_>,
    sign: &Range<usize>,
    domain: &str,
) -> Option<Match<'static>> {
    let span = local_start(text, sign.start)?..sign.end + domain.len();
    let (_, ending) = domain.rsplit_once('.')?;
    let is_known = (ending.len() == 2 && !FILE_ENDINGS.contains(&ending))
        || ending.starts_with("xn--")
        || GENERIC_DOMAINS.split(' ').any(|known| known.eq_ignore_ascii_case(ending));
    let is_address = !is_login(text, &span, &text.text[span.start..sign.start])
        && (is_known || (ending.len() > 3 && WORDS.are_near(text, &span)));
    is_address.then(|| BuiltIn::Email.at(span))
}

pub(super) fn is_in_word(character: char) -> bool {
    is_in_local_part(character) || character == '@'
}

fn is_in_local_part(character: char) -> bool {
    is_letter_or_digit(character) || matches!(character, '.' | '_' | '%' | '+' | '-' | '\'')
}

/// Where the last word starts, or as much of it as could be part of an address.
pub(super) fn open_from(text: &str) -> usize {
    let start = |most: usize| {
        let last = text.char_indices().rev().take(most + "%40".len());
        let word = last.take_while(|&(_, character)| is_in_word(character));
        word.last().map_or(text.len(), |(at, _)| at)
    };
    let whole = start(LOCAL_CHARACTERS_MAX + DOMAIN_CHARACTERS_MAX);
    let is_short = text.len() - whole <= LOCAL_CHARACTERS_MAX;
    // A long word with a digit may hold a token, which is found only once its neighbour is.
    let is_telling = |character| matches!(character, '@' | '%' | '0'..='9');
    if is_short || text[whole..].contains(is_telling) { whole } else { start(LOCAL_CHARACTERS_MAX) }
}

/// Scripts that are written without spaces are left out, or an address would swallow its sentence.
fn is_letter_or_digit(character: char) -> bool {
    character < '\u{530}' && character.is_alphanumeric()
}

/// The letters, digits and `punctuation` that `rest` begins with, up to the length of a domain.
fn first_word<'t>(rest: &'t str, punctuation: &[char]) -> &'t str {
    let characters = rest.chars().take(DOMAIN_CHARACTERS_MAX);
    let word = characters
        .take_while(|&character| is_letter_or_digit(character) || punctuation.contains(&character));
    &rest[..word.map(char::len_utf8).sum()]
}

/// Gives `example.org` for `example.org.tar.gz`, and `None` if the first word has no document's ending.
fn document_stem(rest: &str) -> Option<&str> {
    let word = first_word(rest, &['.', '-', '_']);
    // `x@self.fc.log()` calls a method.
    if rest[word.len()..].starts_with('(') {
        return None;
    }
    let name = word.trim_end_matches(['.', '-']);
    let mut stem = name;
    // The stem must keep a dot of its own, since it holds a domain.
    while let Some((shorter, ending)) = stem.rsplit_once('.')
        && shorter.contains('.')
        && DOCUMENT_ENDINGS.split(' ').any(|known| known.eq_ignore_ascii_case(ending))
    {
        stem = shorter;
    }
    (stem != name).then_some(stem)
}

fn domain(rest: &str) -> Option<&str> {
    let mut domain = first_word(rest, &['.', '-']);
    // `ana@example.org...and` and `ana@example.org--or` go on in prose.
    domain = domain.split("..").next()?.trim_end_matches(['.', '-']);
    let (host, ending) = domain.rsplit_once('.')?;
    if !ending.starts_with("xn--") {
        let letters = ending.split(|character: char| !character.is_alphabetic()).next()?;
        let goes_on = ending[letters.len()..].starts_with(|next: char| next != '-');
        if letters.len() < 2 || goes_on {
            return None;
        }
        domain = &domain[..host.len() + 1 + letters.len()];
    }
    let mut labels = host.split('.');
    let is_number = |label: &str| label.trim_start_matches('v').parse::<u16>().is_ok();
    let is_version = labels.next().is_some_and(is_number) && labels.next().is_some();
    (host.starts_with(is_letter_or_digit) && !is_version).then_some(domain)
}

fn local_start(text: Text<'_>, sign: usize) -> Option<usize> {
    let before = text.text[..sign].char_indices().rev().take(LOCAL_CHARACTERS_MAX);
    let (mut start, _) = before.take_while(|&(_, character)| is_in_local_part(character)).last()?;
    start += usize::from(text.is_escape_letter(start));
    // Half of `\u003c` must not be replaced, or the literal that holds it would break.
    if text.text[..start].ends_with('\\') && text.text[start..sign].starts_with("u00") {
        start = text.text.ceil_char_boundary(sign.min(start + 5));
    }
    let mut local = &text.text[start..sign];
    // In `f'ana@…'` the apostrophe opens a string, and in `o'neil@…` it does not.
    if let Some((head, tail)) = local.rsplit_once('\'')
        && !head.ends_with(['o', 'O', 'd', 'D'])
    {
        local = tail;
    }
    local = local.trim_start_matches(|first| !is_letter_or_digit(first));
    (!local.is_empty()).then_some(sign - local.len())
}

/// `git@github.com:org/repo` and `postgres://user:password@db.example.com` name hosts.
fn is_login(text: Text<'_>, span: &Range<usize>, local: &str) -> bool {
    let before = &text.bytes()[span.start.saturating_sub(LOCAL_CHARACTERS_MAX)..span.start];
    let is_user = |byte: &&u8| byte.is_ascii_alphanumeric() || b":._-%${}".contains(byte);
    let user = before.iter().rev().take_while(is_user).count();
    local == "git" || before[..before.len() - user].ends_with(b"://")
}
