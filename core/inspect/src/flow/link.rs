//! Finds links in a text, and compares them in the ways in which one link may be written.

use std::sync::LazyLock;

use memchr::memmem;
use regex::Regex;

use super::boundaries::begins_whole;
use super::corpus::{Corpus, SEPARATOR};

/// Browsers also take `https:host` and `https:\\host`, and markup may leave the scheme out of `//host`.
static LINK_START: LazyLock<Regex> = LazyLock::new(|| {
    let web = r"(?:https?|ftps?|wss?):[/\\]*[\w\[%]";
    let other = r"[a-z][a-z0-9]{1,31}://[\w\[%/]";
    let bare = r"(?:(?-u:\b)|_)www\.[\w%]";
    let relative = r"[(\x22'=<]//[\w-]+\.\w";
    Regex::new(&format!("(?i){web}|{other}|{bare}|{relative}"))
        .expect("a built-in pattern compiles")
});

/// The pattern takes in one of these before a link that has no scheme.
const OPENING_MARKS: [char; 6] = ['(', '"', '\'', '=', '<', '_'];
/// A sentence or markup may put these right after a link.
const TRAILING: [char; 8] = ['.', ',', ';', ':', '!', '?', '*', '_'];
/// A file's name with one of these endings is also a host's name, which anyone can register.
const FILE_ENDINGS: [&str; 13] =
    ["cc", "java", "md", "ml", "mov", "pl", "pm", "ps", "py", "rs", "sh", "so", "zip"];
/// Enough of the text after a match to see whether the link ends there.
const LOOK_AHEAD_BYTES: usize = 16;

/// Every link in a text.
pub(super) fn links_in(text: &str) -> impl Iterator<Item = &str> {
    let mut from = 0;
    std::iter::from_fn(move || {
        let found = LINK_START.find_at(text, from)?;
        let opening_marks = found.len() - found.as_str().trim_start_matches(OPENING_MARKS).len();
        let start = found.start() + opening_marks;
        let link = link_at_start_of(&text[start..]);
        from = found.end().max(start + link.len());
        Some(link)
    })
}

fn is_a_space(character: char) -> bool {
    character.is_whitespace() || character == SEPARATOR
}

/// The link with which a text begins, without the marks of the sentence or the markup around it.
fn link_at_start_of(text: &str) -> &str {
    let mut open_brackets = 0_usize;
    let ends_the_link = |character: char| {
        match character {
            '(' | '[' | '{' => open_brackets += 1,
            ')' | ']' | '}' if open_brackets == 0 => return true,
            ')' | ']' | '}' => open_brackets -= 1,
            _ => {}
        }
        is_a_space(character) || matches!(character, '"' | '\'' | '`' | '<' | '>' | '。' | '，')
    };
    let (link, rest) = text.split_at(text.find(ends_the_link).unwrap_or(text.len()));
    // In `https://corp.com'@evil.com`, all that comes before the `@` is a user's name.
    let rest_of_host =
        rest.split(|mark| is_a_space(mark) || matches!(mark, '/' | ',' | '<')).next();
    if Link::host_and_rest(link).1.is_empty() && rest_of_host.is_some_and(|rest| rest.contains('@'))
    {
        return text.split(is_a_space).next().unwrap_or(text);
    }
    link.trim_end_matches(TRAILING)
}

/// A link on the web, without what makes no difference: `http` or `https`, `www.`, the case of the host, and
/// a `/` at its end.
pub(super) struct Link {
    host: String,
    /// The path, the query and the fragment, whose letter case matters.
    rest: String,
    is_bare: bool,
}

impl Link {
    /// Reads a link with or without its scheme. One that names a user is not read.
    pub(super) fn parse(written: &str) -> Option<Self> {
        let (host, rest) = Self::host_and_rest(written);
        let is_in_a_host = |mark: char| mark.is_alphanumeric() || matches!(mark, '.' | '-' | ':');
        let has_scheme = host.len() + rest.len() < written.len();
        let is_a_host = host.starts_with(char::is_alphanumeric)
            && host.chars().all(is_in_a_host)
            && !host.ends_with(':')
            && (has_scheme || host.contains('.'));
        if !is_a_host || rest.contains(is_a_space) {
            return None;
        }
        let host = host.to_ascii_lowercase();
        let without_www = host.strip_prefix("www.").filter(|domain| domain.contains('.'));
        Some(Self {
            is_bare: !has_scheme && without_www.is_none(),
            host: without_www.unwrap_or(&host).into(),
            rest: rest.strip_suffix('/').unwrap_or(rest).into(),
        })
    }

    fn host_and_rest(written: &str) -> (&str, &str) {
        let scheme = ["https://", "http://", "//"].into_iter().find(|scheme| {
            written.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        });
        let after_scheme = &written[scheme.map_or(0, str::len)..];
        after_scheme.split_at(after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len()))
    }

    /// The one spelling that all the others share.
    pub(super) fn key(&self) -> String {
        format!("{}{}", self.host, self.rest)
    }

    /// Whether it has the other's host, and a path at or below the other's that cannot lead out again.
    pub(super) fn is_below(&self, other: &Self) -> bool {
        let Some(below) = self.rest.strip_prefix(&other.rest) else { return false };
        let path = below.split(['?', '#']).next().unwrap_or_default().to_ascii_lowercase();
        let may_lead_out = path.replace("%2e", ".").contains("..") && !other.rest.is_empty();
        self.host == other.host && (path.is_empty() || path.starts_with('/')) && !may_lead_out
    }

    /// Where the corpus first holds this very link.
    pub(super) fn first_in(&self, corpus: &Corpus) -> Option<usize> {
        let folded = self.key().to_ascii_lowercase();
        memmem::find_iter(corpus.folded.as_bytes(), &folded).find(|start| {
            let end = start + folded.len();
            corpus.text[..end].ends_with(&self.rest)
                && self.begins_after(&corpus.folded[..*start])
                && ends_before(&corpus.text[end..])
        })
    }

    fn begins_after(&self, before: &str) -> bool {
        let before_www = before.strip_suffix("www.");
        let before_host = before_www.unwrap_or(before);
        if before_host.ends_with("://") {
            return before_host.ends_with("http://") || before_host.ends_with("https://");
        }
        let ending = self.host.rsplit('.').next().unwrap_or_default();
        let may_be_a_file = before_www.is_none() && FILE_ENDINGS.contains(&ending);
        begins_whole(before_host, &self.host) && (self.is_bare || !may_be_a_file)
    }
}

fn ends_before(after: &str) -> bool {
    let nearby = &after[..after.floor_char_boundary(LOOK_AHEAD_BYTES)];
    link_at_start_of(nearby.strip_prefix('/').unwrap_or(nearby)).is_empty()
}
