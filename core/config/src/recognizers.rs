//! Custom recognizers and optional rules, and the choice among all that finds personal data.

use std::collections::BTreeSet;

use talon_domain::content::{Pattern, Recognizer, Tier};
use talon_domain::detection::{DetectorKind, ExtraDetector};
use talon_domain::ids::Label;
use talon_domain::policy::{Organization, Rules};
use talon_inspect::{Detectors, Exemptions, built_in_rules, entities_of_detector, optional_rules};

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

/// The keys with which one layer adds detectors. The baseline and an agent have the same.
pub(crate) struct DetectorKeys {
    pub(crate) custom_recognizers: Vec<RecognizerBlock>,
    pub(crate) additional_entities: Vec<Label>,
    pub(crate) trial_entities: Vec<Label>,
}

/// Validates these keys of the block at `parent`, and gives rules that have nothing else set. The
/// recognizers will run beside those of the `baseline`.
pub(crate) fn read(
    keys: DetectorKeys,
    baseline: &Rules,
    document: &Document,
    parent: &str,
) -> Result<Rules, Problem> {
    let optional = |names: &[Label], key: &str| {
        optional_rules_named(names)
            .map_err(|message| document.problem(&format!("{parent}.{key}"), message))
    };
    let mut rules = Rules {
        optional_rules: optional(&keys.additional_entities, "additional_entities")?,
        trial_rules: optional(&keys.trial_entities, "trial_entities")?,
        ..Rules::default()
    };
    let key = format!("{parent}.custom_recognizers");
    if all_of(baseline).count() + keys.custom_recognizers.len() > Recognizer::PER_AGENT_MAX {
        let limit = format!("at most {}, with the baseline's", Recognizer::PER_AGENT_MAX);
        return Err(document.problem(&key, limit));
    }
    for (at, block) in keys.custom_recognizers.into_iter().enumerate() {
        let problem = |message: &str| document.problem(&format!("{key}.{at}"), message);
        let is_on_trial = block.trial;
        let next = recognizer(block).map_err(|message| problem(&message))?;
        let same_name = |other: &Recognizer| lower_case(&other.name) == lower_case(&next.name);
        if all_of(baseline).chain(all_of(&rules)).any(same_name) {
            return Err(problem("another recognizer has this name"));
        }
        if is_on_trial {
            rules.trial_recognizers.push(next);
        } else {
            rules.recognizers.push(next);
        }
    }
    Ok(rules)
}

/// A layer's recognizers, on trial or not.
pub(crate) fn all_of(rules: &Rules) -> impl Iterator<Item = &Recognizer> {
    rules.recognizers.iter().chain(&rules.trial_recognizers)
}

/// Whether this is the name of the rule or of its entity type, in any letter case.
fn is_named(name: &Label, (rule, entity): (&str, &str)) -> bool {
    name.as_str().eq_ignore_ascii_case(rule) || name.as_str().eq_ignore_ascii_case(entity)
}

/// The optional rules with this name or entity type.
fn optional_rules_of(name: &Label) -> impl Iterator<Item = Label> {
    let named = optional_rules().filter(|rule| is_named(name, *rule));
    named.map(|(rule, _)| rule.parse().expect("a built-in name is a label"))
}

/// A name of what is always on is no mistake, and adds nothing.
fn optional_rules_named(names: &[Label]) -> Result<BTreeSet<Label>, String> {
    let is_known = |name| built_in_rules().chain(optional_rules()).any(|rule| is_named(name, rule));
    if let Some(unknown) = names.iter().find(|name| !is_known(name)) {
        if ["person", "location"].contains(&lower_case(unknown).as_str()) {
            return Err(format!("{unknown} is found by a model; set detection.model"));
        }
        let entities: BTreeSet<_> = optional_rules().map(|(_, entity)| entity).collect();
        let entities = Vec::from_iter(entities).join(", ");
        return Err(format!(
            "no built-in rule finds {unknown}; expected a rule's name or one of {entities}"
        ));
    }
    Ok(names.iter().flat_map(optional_rules_of).collect())
}

/// Most models know no house numbers, so the pattern for street addresses goes with a model.
pub(crate) fn add_street_addresses_to_a_model(organization: &mut Organization) {
    let mut detectors = organization.detectors.iter();
    let Some(model) = detectors.find(|detector| detector.kind == DetectorKind::Model) else {
        return;
    };
    let rule = "STREET_ADDRESS".parse().expect("a built-in name is a label");
    if model.on_trial {
        organization.rules.trial_rules.insert(rule);
    } else {
        organization.rules.optional_rules.insert(rule);
    }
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

/// Looks each name up among the built-in rules, these recognizers and these detectors.
pub(crate) fn sort_names(
    names: &[Label],
    custom: &[&Recognizer],
    extra: &[ExtraDetector],
) -> SortedNames {
    // A scanner that is asked for all of its types can report any name.
    let may_find_anything = extra.iter().any(|detector| {
        detector.kind == DetectorKind::Presidio && detector.entity_types.is_empty()
    });
    let mut of_extra: Vec<_> = extra.iter().flat_map(entities_of_detector).collect();
    of_extra.extend(extra.iter().flat_map(|detector| &detector.entity_types).map(lower_case));
    let mut sorted = SortedNames::default();
    for name in names.iter().map(lower_case) {
        let is_built_in =
            built_in_rules().chain(optional_rules()).any(|rule| is_named(&name, rule));
        if is_built_in
            || names_one_of(&name, custom)
            || may_find_anything
            || of_extra.contains(&name)
        {
            sorted.known.push(name);
        } else {
            sorted.unknown.push(name);
        }
    }
    sorted
}

fn names_one_of(name: &Label, custom: &[&Recognizer]) -> bool {
    custom.iter().any(|custom| is_named(name, (custom.name.as_str(), custom.entity.as_str())))
}

/// The optional rules that an agent asks for by listing them in `enabled_entities`. A name that a default
/// rule or a recognizer has too, such as `national_id`, meant only those before, and still does.
pub(crate) fn optional_rules_among(enabled: &[Label], custom: &[&Recognizer]) -> Vec<Label> {
    let is_taken = |name: &&Label| {
        built_in_rules().any(|rule| is_named(name, rule)) || names_one_of(name, custom)
    };
    enabled.iter().filter(|name| !is_taken(name)).flat_map(optional_rules_of).collect()
}
