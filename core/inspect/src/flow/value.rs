//! One value of an argument, and the ways in which the conversation may have written it.

use memchr::memmem;

use super::boundaries::is_whole;
use super::codes::{code_in, first_in_groups};
use super::corpus::{Corpus, SEPARATOR};
use super::link::Link;
use super::spellings;

/// One way to look for a value.
enum Needle {
    /// Text whose ASCII letters match in either case.
    AnyCase(String),
    ExactCase(String),
    /// Letters and digits, in whichever groups they are written.
    Grouped(String),
    Link(Link),
}

pub(super) struct WantedValue {
    /// The one spelling that all the others share.
    key: String,
    needles: Vec<Needle>,
}

/// The values in one string. A list of addresses has several, and a blank string has none.
pub(super) fn values_in(written: &str) -> Vec<&str> {
    let written = written.trim();
    if written.is_empty() {
        return Vec::new();
    }
    let mut is_in_quotes = false;
    let ends_an_entry = |mark: char| {
        is_in_quotes ^= mark == '"';
        !is_in_quotes && matches!(mark, ',' | ';')
    };
    let entries = written.split(ends_an_entry).filter(|entry| !entry.trim().is_empty());
    let addresses = entries.map(address_in).collect::<Option<Vec<_>>>();
    addresses.filter(|addresses| !addresses.is_empty()).unwrap_or_else(|| vec![written])
}

impl WantedValue {
    pub(super) fn new(written: &str) -> Self {
        if address_in(written) == Some(written) {
            return Self::spelt(vec![written.to_ascii_lowercase()]);
        }
        if let Some(spellings) = spellings::of_date(written) {
            return Self::spelt(spellings);
        }
        let code = code_in(written);
        if let Some(spellings) = spellings::of_number(written) {
            let mut number = Self::spelt(spellings);
            number.needles.push(Needle::ExactCase(written.into()));
            number.needles.extend(code.map(Needle::Grouped));
            return number;
        }
        if let Some(code) = code {
            return Self::of_code(code);
        }
        if let Some(link) = Link::parse(written) {
            // In HTML, the `&` of a query is escaped.
            let in_html = written.contains("&amp;").then(|| written.replace("&amp;", "&"));
            let unescaped = in_html.and_then(|link| Link::parse(&link));
            let key = link.key();
            let links = [link].into_iter().chain(unescaped).map(Needle::Link);
            let needles = links.chain([Needle::ExactCase(written.into())]).collect();
            return Self { key, needles };
        }
        Self::of_text(written)
    }

    /// The first spelling is the key. All are in lower case.
    fn spelt(spellings: Vec<String>) -> Self {
        Self {
            key: spellings[0].clone(),
            needles: spellings.into_iter().map(Needle::AnyCase).collect(),
        }
    }

    /// A country's calling code may follow `+` or `00`.
    fn of_code(code: String) -> Self {
        let with_zeros = code.strip_prefix('+').map(|digits| format!("00{digits}"));
        let needles = [code.clone()].into_iter().chain(with_zeros).map(Needle::Grouped).collect();
        Self { key: code, needles }
    }

    /// Letter case matters in a path, and not in a name.
    fn of_text(written: &str) -> Self {
        if written.contains(['/', '\\']) {
            return Self { key: written.into(), needles: vec![Needle::ExactCase(written.into())] };
        }
        let mut spellings = vec![
            with_other_letters(written, char::to_lowercase),
            written.to_ascii_lowercase(),
            with_other_letters(written, char::to_uppercase),
        ];
        spellings.dedup();
        Self::spelt(spellings)
    }

    pub(super) fn key(&self) -> &str {
        &self.key
    }

    /// The value as a link, if it is one.
    pub(super) fn link(&self) -> Option<&Link> {
        if let Some(Needle::Link(link)) = self.needles.first() { Some(link) } else { None }
    }

    /// The value's domain, if it is an e-mail address.
    pub(super) fn mail_domain(&self) -> Option<&str> {
        let address = address_in(&self.key).filter(|address| *address == self.key)?;
        Some(address.split_once('@')?.1)
    }

    /// Where the corpus first holds the whole value.
    pub(super) fn first_in(&self, corpus: &Corpus) -> Option<usize> {
        if self.key.contains(SEPARATOR) {
            return None;
        }
        self.needles.iter().filter_map(|needle| needle.first_in(corpus)).min()
    }
}

impl Needle {
    fn first_in(&self, corpus: &Corpus) -> Option<usize> {
        let first_whole = |text: &str, wanted: &str| {
            let mut starts = memmem::find_iter(text.as_bytes(), wanted);
            starts.find(|start| is_whole(text, *start..start + wanted.len()))
        };
        match self {
            Self::AnyCase(wanted) => first_whole(&corpus.folded, wanted),
            Self::ExactCase(wanted) => first_whole(&corpus.text, wanted),
            Self::Grouped(code) => first_in_groups(&corpus.folded, code),
            Self::Link(link) => link.first_in(corpus),
        }
    }
}

/// The text with its ASCII letters in lower case, and its others changed. A letter that would become an
/// ASCII one stays, since the Kelvin sign must not pass for a `k`.
fn with_other_letters<Changed: ExactSizeIterator<Item = char>>(
    text: &str,
    change: impl Fn(char) -> Changed,
) -> String {
    let changed = text.chars().map(|letter| {
        let mut other = change(letter);
        let single =
            other.next().filter(|other_letter| other.len() == 0 && !other_letter.is_ascii());
        single.unwrap_or(letter.to_ascii_lowercase())
    });
    changed.collect()
}

/// The address in `jane@corp.com`, `mailto:jane@corp.com` or `Jane Doe <jane@corp.com>`.
fn address_in(entry: &str) -> Option<&str> {
    let entry = entry.trim();
    let address = match entry.strip_suffix('>').and_then(|entry| entry.split_once('<')) {
        Some((name, _)) if !is_a_display_name(name.trim()) => return None,
        Some((_, address)) => address,
        None => entry.strip_prefix("mailto:").unwrap_or(entry),
    };
    let (user, domain) = address.split_once('@')?;
    // `%` and `!` are left out, since some servers take them to name a further host.
    let is_in_a_user = |mark: char| mark.is_alphanumeric() || "._+-'".contains(mark);
    let is_in_a_domain = |mark: char| mark.is_alphanumeric() || ".-".contains(mark);
    let is_an_address = !user.is_empty()
        && user.chars().all(is_in_a_user)
        && domain.contains('.')
        && domain.chars().all(is_in_a_domain);
    is_an_address.then_some(address)
}

/// A tool that takes more than addresses could read an account, a number or a host in any other name.
fn is_a_display_name(written: &str) -> bool {
    let quoted = written.strip_prefix('"').and_then(|name| name.strip_suffix('"'));
    let is_in_a_name = |mark: char| mark.is_alphabetic() || matches!(mark, '\'' | '’' | '-');
    let word_endings: &[char] = if quoted.is_some() { &['.', ','] } else { &['.'] };
    let mut words = quoted.unwrap_or(written).split(' ');
    words.all(|word| word.trim_end_matches(word_endings).chars().all(is_in_a_name))
}
