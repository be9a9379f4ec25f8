//! The built-in rules that are off until policy names them.

use talon_domain::ids::Label;

use super::context::Text;
use super::rules::Match;

/// The name and entity type of each rule that is off until policy names it.
pub fn optional_rules() -> impl Iterator<Item = (&'static str, &'static str)> {
    std::iter::empty()
}

/// The optional rules that are on.
#[derive(Debug, Clone, Default)]
pub(super) struct Optional {
    entities: Vec<&'static str>,
}

impl Optional {
    /// Each name is a rule's, in any letter case. Other names are ignored.
    pub(super) fn new(_rule_names: &[Label]) -> Self {
        Self::default()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entities.is_empty()
    }

    pub(super) fn entities(&self) -> impl Iterator<Item = &'static str> {
        self.entities.iter().copied()
    }

    pub(super) fn find(&self, _text: Text<'_>, _matches: &mut Vec<Match<'_>>) {}

    /// Where the first value starts that more text could complete or lengthen.
    pub(super) fn open_from(&self, _text: &str) -> Option<usize> {
        None
    }
}
