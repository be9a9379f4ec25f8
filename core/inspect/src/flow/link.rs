//! Compares links in the ways in which one link may be written.

use memchr::memmem;

use super::boundaries::begins_whole;
use super::corpus::Corpus;
use super::link_search::{holds_a_link, host_and_rest, is_a_space, link_at_start_of, may_go_up};

/// A file's name with one of these endings is also a host's name, which anyone can register.
const FILE_ENDINGS: [&str; 13] =
    ["cc", "java", "md", "ml", "mov", "pl", "pm", "ps", "py", "rs", "sh", "so", "zip"];
/// Enough of the text after a match to see whether the link ends there.
const LOOK_AHEAD_BYTES: usize = 16;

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
        let (host, rest) = host_and_rest(written);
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

    /// The one spelling that all the others share.
    pub(super) fn key(&self) -> String {
        format!("{}{}", self.host, self.rest)
    }

    /// Whether it has the other's host, and a path at or below the other's that cannot lead out again. A
    /// link that has a further link inside it may lead there.
    pub(super) fn is_below(&self, other: &Self) -> bool {
        let Some(below) = self.rest.strip_prefix(&other.rest) else { return false };
        let path = below.split(['?', '#']).next().unwrap_or_default();
        let may_lead_out = (may_go_up(path) && !other.rest.is_empty()) || holds_a_link(below);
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
