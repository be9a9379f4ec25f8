//! What policy adds to an agent's detectors besides its recognizers.

use talon_domain::ids::Label;

use super::Detectors;
use super::optional::Optional;

#[derive(Debug, Clone, Default)]
pub(super) struct Additions {
    /// The entity types that a model or a scanner finds, whose placeholders must be known as such.
    outside_entities: Vec<Label>,
}

impl Additions {
    pub(super) fn entities(&self) -> impl Iterator<Item = &str> {
        self.outside_entities.iter().map(Label::as_str)
    }
}

impl Detectors {
    /// Turns on the [optional rules](super::optional_rules) with these names, in any letter case.
    pub fn with_optional_rules(self, rule_names: &[Label]) -> Self {
        Self { optional: Optional::new(rule_names), ..self }
    }
}
