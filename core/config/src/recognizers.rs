//! Custom recognizers, and the choice among all recognizers.

use talon_domain::{Label, Pattern, Recognizer, Tier};
use talon_inspect::{Detectors, Exemptions, built_in_rules};

use crate::Problem;
use crate::files::shared::RecognizerBlock;
use crate::yaml::Document;

const MATCH_SCORE: f64 = 0.5;
/// A context word adds 0.35, so a lower score could never match.
const SCORE_MIN: f64 = 0.15;

fn lower_case(label: &Label) -> Label {
    label.as_str().to_lowercase().parse().expect("a label is one in lower case too")
}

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
        let same_name = |it: &Recognizer| lower_case(&it.name) == lower_case(&next.name);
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
    compiled.map(|_| recognizer).map_err(|error| error.to_string())
}

/// Splits a list of rule and entity names into the known ones and the rest.
pub(crate) fn partition<'a>(
    names: &[Label],
    custom: impl Iterator<Item = &'a Recognizer> + Clone,
) -> (Vec<Label>, Vec<Label>) {
    names.iter().map(lower_case).partition(|name| {
        let is_it = |(rule, entity): (&str, &str)| {
            name.as_str().eq_ignore_ascii_case(rule) || name.as_str() == entity
        };
        built_in_rules().any(is_it)
            || custom.clone().any(|it| is_it((it.name.as_str(), it.entity.as_str())))
    })
}
