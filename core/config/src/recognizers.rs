//! Custom recognizers, and the choice among all recognizers.

use talon_domain::content::{Pattern, Recognizer, Tier};
use talon_domain::ids::Label;
use talon_inspect::{Detectors, Exemptions, built_in_rules};

use crate::Problem;
use crate::files::shared::RecognizerBlock;
use crate::yaml::Document;

/// A pattern with a lower score needs a context word.
const MATCH_SCORE: f64 = 0.5;
/// A context word adds 0.35, so a lower score could never match.
const SCORE_MIN: f64 = 0.15;

fn lower_case(label: &Label) -> Label {
    label.as_str().to_lowercase().parse().expect("a label is one in lower case too")
}

/// Validates the list at `key`. Its recognizers will run beside those of the `baseline`.
pub(crate) fn read(
    blocks: Vec<RecognizerBlock>,
    baseline: &[Recognizer],
    document: &Document,
    key: &str,
) -> Result<Vec<Recognizer>, Problem> {
    if baseline.len() + blocks.len() > Recognizer::PER_AGENT_MAX {
        let limit = format!("at most {}, with the baseline's", Recognizer::PER_AGENT_MAX);
        return Err(document.problem(key, limit));
    }
    let mut own = Vec::<Recognizer>::new();
    for (at, block) in blocks.into_iter().enumerate() {
        let problem = |message: &str| document.problem(&format!("{key}.{at}"), message);
        let next = recognizer(block).map_err(|message| problem(&message))?;
        let same_name = |other: &Recognizer| lower_case(&other.name) == lower_case(&next.name);
        if baseline.iter().chain(&own).any(same_name) {
            return Err(problem("another recognizer has this name"));
        }
        own.push(next);
    }
    Ok(own)
}

fn recognizer(block: RecognizerBlock) -> Result<Recognizer, String> {
    let tier = match block.sensitivity.unwrap_or(1) {
        1 => Tier::Internal,
        2 | 3 => Tier::Confidential,
        _ => return Err("sensitivity is 1, 2 or 3".into()),
    };
    let mut patterns = Vec::new();
    for pattern in block.patterns {
        let score = pattern.score.unwrap_or(1.0);
        let needs_context = score < MATCH_SCORE;
        if !(SCORE_MIN..=1.0).contains(&score) || (needs_context && block.context.is_empty()) {
            return Err("a pattern needs a score from 0.5 to 1, or from 0.15 with context".into());
        }
        patterns.push(Pattern { regex: pattern.regex, needs_context });
    }
    if patterns.is_empty() {
        return Err("it has no pattern".into());
    }
    let recognizer = Recognizer {
        name: block.name.trim().replace(' ', "_").parse().map_err(|error| format!("{error}"))?,
        entity: lower_case(&block.supported_entity),
        tier,
        patterns,
        context: block.context.iter().map(|word| word.to_lowercase()).collect(),
    };
    let compiled = Detectors::new(std::slice::from_ref(&recognizer), &Exemptions::default());
    compiled.map_err(|error| error.to_string())?;
    Ok(recognizer)
}

/// A list of rule and entity names, in lower case.
#[derive(Default)]
pub(crate) struct SortedNames {
    pub(crate) known: Vec<Label>,
    /// No recognizer has these names, or finds these entities.
    pub(crate) unknown: Vec<Label>,
}

/// Looks each name up among the built-in rules and these recognizers.
pub(crate) fn sort_names(names: &[Label], custom: &[&Recognizer]) -> SortedNames {
    let mut sorted = SortedNames::default();
    for name in names.iter().map(lower_case) {
        let mut custom = custom.iter().map(|custom| (custom.name.as_str(), custom.entity.as_str()));
        let is_named = |(rule, entity): (&str, &str)| {
            name.as_str().eq_ignore_ascii_case(rule) || name.as_str() == entity
        };
        if built_in_rules().any(is_named) || custom.any(is_named) {
            sorted.known.push(name);
        } else {
            sorted.unknown.push(name);
        }
    }
    sorted
}
