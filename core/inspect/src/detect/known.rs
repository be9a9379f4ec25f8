//! Values that one request is known to hold.

use std::collections::BTreeMap;

use aho_corasick::{AhoCorasick, MatchKind};
use talon_domain::content::Finding;

use super::context::Text;
use super::normalise::normalised;
use super::rules::{Match, Rule};

/// A shorter value would match inside too much else.
const VALUE_BYTES_MIN: usize = 6;

#[derive(Debug, Clone)]
pub(super) struct Known {
    finder: AhoCorasick,
    rules: Vec<Rule>,
}

impl Known {
    pub(super) fn new<'f>(values: impl Iterator<Item = (String, &'f Finding)>) -> Option<Self> {
        let mut distinct = BTreeMap::new();
        for (value, finding) in values.filter(|(value, _)| value.len() >= VALUE_BYTES_MIN) {
            let value = normalised(&value).map_or(value, |normal| normal.text);
            distinct.entry(value).or_insert(finding);
        }
        let rule = |finding: &&Finding| Rule {
            name: finding.rule.clone(),
            entity: finding.entity.clone(),
            tier: finding.tier,
        };
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(distinct.keys());
        Some(Self { finder: finder.ok()?, rules: distinct.values().map(rule).collect() })
    }

    /// Adds those that no other rule has found at the same place.
    pub(super) fn find<'r>(&'r self, text: Text<'_>, matches: &mut Vec<Match<'r>>) {
        let mut starts: Vec<_> = matches.iter().map(|found| found.span.start).collect();
        starts.sort_unstable();
        for found in self.finder.find_iter(text.text) {
            if starts.binary_search(&found.start()).is_err() {
                let rule = &self.rules[found.pattern().as_usize()];
                matches.push(Match { span: found.range(), rule });
            }
        }
    }
}
