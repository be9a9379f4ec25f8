//! The patterns by which a middleware entry selects hosts, read as OpenShell reads them.

use glob::Pattern;

const PATTERN_BYTES_MAX: usize = 253;

/// A pattern over a host's labels. An address is matched as text, like a name.
pub(super) struct HostPattern(Vec<Label>);

enum Label {
    /// `**` stands for one label or more.
    Any,
    /// `*`, `?` and `[...]` stay within their label.
    One(Pattern),
}

impl HostPattern {
    /// Gives `None` for a pattern that OpenShell refuses.
    pub(super) fn parse(text: &str) -> Option<Self> {
        if text.len() > PATTERN_BYTES_MAX {
            return None;
        }
        let label = |label: &str| match label {
            "**" => Some(Label::Any),
            _ if label.is_empty() || label.contains("**") => None,
            _ => Pattern::new(&label.to_ascii_lowercase()).ok().map(Label::One),
        };
        text.split('.').map(label).collect::<Option<_>>().map(Self)
    }

    /// Whether it selects a host, which must be in lower case.
    pub(super) fn matches(&self, host: &str) -> bool {
        match_whole(&self.0, host)
    }

    /// Whether it selects any name below this host, as `eu.api.openai.com` is below `api.openai.com`.
    pub(super) fn matches_any_below(&self, host: &str) -> bool {
        let mut endings = (1..self.0.len()).map(|start| &self.0[start..]);
        self.matches_all_below(host) || endings.any(|ending| match_whole(ending, host))
    }

    /// Whether it selects every name below this host.
    pub(super) fn matches_all_below(&self, host: &str) -> bool {
        // A `**` that stands for this first label could stand for any others in its place.
        matches!(self.0.first(), Some(Label::Any)) && self.matches(&format!("any.{host}"))
    }
}

fn match_whole(parts: &[Label], host: &str) -> bool {
    let labels: Vec<_> = host.split('.').collect();
    // Each place says whether the pattern so far can end after so many of the host's labels.
    let mut can_end = vec![false; labels.len() + 1];
    can_end[0] = true;
    for part in parts {
        let mut next = vec![false; labels.len() + 1];
        for (index, label) in labels.iter().enumerate() {
            next[index + 1] = match part {
                Label::Any => can_end[index] || next[index],
                Label::One(pattern) => can_end[index] && pattern.matches(label),
            };
        }
        can_end = next;
    }
    can_end[labels.len()]
}

/// Whether a host, or a pattern for hosts, could stand for a bare address in any spelling.
pub(super) fn could_be_an_address(host: &str) -> bool {
    // No name ends in a label that starts with a digit, and no address in one that starts with a letter.
    let last_label = host.trim_end_matches('.').rsplit('.').next().unwrap_or_default();
    let is_a_word = last_label.starts_with(|first: char| first.is_ascii_alphabetic())
        && !last_label.contains(['*', '?', '[']);
    !is_a_word || host.contains(':')
}
