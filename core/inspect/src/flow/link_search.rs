//! Finds the links in a text, and where each one ends.
//!
//! A person sees a link end at a quote or a bracket, and a program that fetches it may read on. Where that
//! could lead elsewhere, the longer reading is the one that is judged.

use std::sync::LazyLock;

use regex::Regex;

use super::corpus::SEPARATOR;

/// Browsers also take `https:host` and `https:\\host`, and markup may leave the scheme out of `//host`.
static LINK_START: LazyLock<Regex> = LazyLock::new(|| {
    let web = r"(?:https?|ftps?|wss?):[/\\]*[\w\[%]";
    let other = r"[a-z][a-z0-9]{1,31}://[\w\[%/]";
    let bare = r"(?:(?-u:\b)|_)www\.[\w%]";
    let relative = r"[(\x22'=<]//[\w-]+\.\w";
    Regex::new(&format!("(?i){web}|{other}|{bare}|{relative}"))
        .expect("a built-in pattern compiles")
});

/// What follows a link in Markdown, in HTML, or in a list or an object of quoted strings.
static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^[.!?*_"'`)\]}]{0,8}(?:\]\(|/?>|<|，|[,:]["'\[{])"#)
        .expect("a built-in pattern compiles")
});

/// The pattern takes in one of these before a link that has no scheme.
const OPENING_MARKS: [char; 6] = ['(', '"', '\'', '=', '<', '_'];
/// A sentence or markup may put these right after a link.
const TRAILING: [char; 8] = ['.', ',', ';', ':', '!', '?', '*', '_'];
const QUOTING: [char; 7] = ['"', '\'', '`', '<', '>', '。', '，'];

pub(super) fn is_a_space(character: char) -> bool {
    character.is_whitespace() || character == SEPARATOR
}

fn is_closing(mark: char) -> bool {
    TRAILING.contains(&mark) || QUOTING.contains(&mark) || matches!(mark, ')' | ']' | '}')
}

pub(super) fn holds_a_link(text: &str) -> bool {
    LINK_START.is_match(text)
}

/// Whether a path has `..` in any spelling.
pub(super) fn may_go_up(path: &str) -> bool {
    with_plain_dots(path).contains("..")
}

fn with_plain_dots(path: &str) -> String {
    path.replace("%2e", ".").replace("%2E", ".")
}

/// Splits a link, with or without its scheme, where its path, query or fragment begins.
pub(super) fn host_and_rest(written: &str) -> (&str, &str) {
    let scheme = ["https://", "http://", "//"].into_iter().find(|scheme| {
        written.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
    });
    let after_scheme = &written[scheme.map_or(0, str::len)..];
    after_scheme.split_at(after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len()))
}

/// Every link in a text.
pub(super) fn links_in(text: &str) -> Vec<&str> {
    let text = text.trim();
    if !holds_a_link(text) {
        return Vec::new();
    }
    let mut links = Vec::new();
    if leads_elsewhere_as_a_whole(text) {
        links.push(text);
    }
    for word in text.split(is_a_space) {
        add_links_in_word(word, &mut links);
    }
    links
}

/// A text that begins with a link may be fetched as it is, by a client that drops its tabs and line ends and
/// escapes its spaces.
fn leads_elsewhere_as_a_whole(text: &str) -> bool {
    if !text.contains(is_a_space) || start_of_link(text, 0).is_none_or(|(start, _)| start > 0) {
        return false;
    }
    let (host, _) = host_and_rest(link_at_start_of(text));
    let joined = text.replace(['\t', '\n', '\r'], "");
    let (whole_host, rest) = host_and_rest(&joined);
    let added = whole_host.get(host.len()..).unwrap_or_default();
    let adds_a_domain =
        !added.contains(' ') && added.trim_end_matches(is_closing).contains(['.', '。']);
    let leaves_its_path = with_plain_dots(rest).split(['/', '\\']).any(|step| step == "..");
    added.contains('@') || adds_a_domain || leaves_its_path
}

/// Where the next link begins, and where the search for the one after it may go on.
fn start_of_link(text: &str, from: usize) -> Option<(usize, usize)> {
    let found = LINK_START.find_at(text, from)?;
    let opening_marks = found.len() - found.as_str().trim_start_matches(OPENING_MARKS).len();
    Some((found.start() + opening_marks, found.end()))
}

fn add_links_in_word<'t>(word: &'t str, links: &mut Vec<&'t str>) {
    let content_end = word.trim_end_matches(is_closing).len();
    let mut has_checked_the_rest = false;
    let mut from = 0;
    while let Some((start, pattern_end)) = start_of_link(word, from) {
        let link = link_at_start_of(&word[start..]);
        let end = start + link.len();
        if end < content_end {
            let rest = &word[end..content_end];
            // The first link's rest includes the rest of every later link, so one search is enough.
            let may_redirect = !has_checked_the_rest && (rest.contains('@') || may_go_up(rest));
            has_checked_the_rest = true;
            if may_redirect || !begins_with_markup(rest, link) {
                return links.push(&word[start..content_end]);
            }
        }
        links.push(link);
        from = pattern_end.max(end);
    }
}

/// Right after a host, the full stop of Chinese and Japanese is read as a dot.
fn begins_with_markup(rest: &str, link: &str) -> bool {
    let has_a_path = !host_and_rest(link).1.is_empty();
    MARKUP.is_match(rest) || (has_a_path && rest.starts_with('。'))
}

/// The link with which a text begins, without the marks of the sentence or the markup around it.
pub(super) fn link_at_start_of(text: &str) -> &str {
    let mut open_brackets = 0_usize;
    let ends_the_link = |character: char| {
        match character {
            '(' | '[' | '{' => open_brackets += 1,
            ')' | ']' | '}' if open_brackets == 0 => return true,
            ')' | ']' | '}' => open_brackets -= 1,
            _ => {}
        }
        is_a_space(character) || QUOTING.contains(&character)
    };
    text[..text.find(ends_the_link).unwrap_or(text.len())].trim_end_matches(TRAILING)
}
