//! The built-in rules that are off until policy names them.
//!
//! Every value holds a digit, so one pass visits the numbers of a text for all of these rules.

mod address;
mod address_forms;
mod checks;
mod dates;
mod labelled;
mod numbers;
mod rules;
mod shapes;

use std::ops::Range;

use talon_domain::ids::Label;

use super::context::Text;
use super::nearby::NearbyWords;
use super::rules::Match;
use crate::blocks;
use numbers::Numbers;
use rules::{OptionalRule, RuleSet};

pub(super) use rules::TABLE;
pub use rules::optional_rules;

/// The optional rules that are on.
#[derive(Debug, Clone, Default)]
pub(super) struct Optional {
    rules: RuleSet,
}

impl Optional {
    /// Each name is a rule's, in any letter case. Other names are ignored.
    pub(super) fn new(rule_names: &[Label]) -> Self {
        Self { rules: RuleSet::named(rule_names) }
    }

    fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub(super) fn entities(&self) -> impl Iterator<Item = &'static str> {
        self.rules.entities()
    }

    /// Adds this text's matches to those that the default rules found in it.
    pub(super) fn find(&self, text: Text<'_>, matches: &mut Vec<Match<'_>>) {
        if self.is_empty() {
            return;
        }
        let mut found = blocks::with_wide_vectors(
            #[inline(always)]
            || self.scan(text),
        );
        if found.is_empty() {
            return;
        }
        // Of matches with the same span and tier, the first names the placeholder. A label straight
        // before a value says more than a word near it, but less than a card's own checksum.
        let (cards, others): (Vec<_>, Vec<_>) =
            matches.drain(..).partition(|other| other.rule.entity.as_str() == "credit_card");
        matches.extend(cards);
        matches.append(&mut found);
        matches.extend(others);
    }

    #[inline(always)]
    fn scan<'r>(&self, text: Text<'_>) -> Vec<Match<'r>> {
        let finds_addresses = self.rules.contains(OptionalRule::StreetAddress);
        let mut labels = NearbyWords::default();
        let mut matches = Vec::new();
        let mut matched_to = 0;
        for number in Numbers::new(text, finds_addresses) {
            if number.digits.start < matched_to {
                continue;
            }
            let mut found = labelled::at(self.rules, text, &number, &mut labels);
            if found.is_none() && finds_addresses {
                found = address::at(text, &number).map(|span| OptionalRule::StreetAddress.at(span));
            }
            if let Some(found) = found {
                matched_to = found.span.end;
                matches.push(found);
            }
        }
        matches
    }

    /// The first of these places where a value starts that more text could complete or lengthen.
    pub(super) fn open_among(&self, text: &str, places: Range<usize>) -> Option<usize> {
        if self.is_empty() || places.is_empty() {
            return None;
        }
        let finds_addresses = self.rules.contains(OptionalRule::StreetAddress);
        let address =
            if finds_addresses { address::open_among(text, places.clone()) } else { None };
        address.into_iter().chain(labelled::open_among(self.rules, text, places)).min()
    }

    /// Whether these rules still have nothing to find, now that the text has grown from its first
    /// `known_bytes`.
    pub(super) fn stays_plain(&self, text: &str, known_bytes: usize) -> bool {
        self.is_empty() || !text[known_bytes..].bytes().any(|byte| byte.is_ascii_digit())
    }
}
