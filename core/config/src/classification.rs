//! Validates an agent's `policies.data_classification`.

use talon_domain::ids::Label;
use talon_domain::policy::{Entities, Organization, PiiAction, Rules};

use crate::files::agent::DataClassification;
use crate::problem::Report;
use crate::recognizers::DetectorKeys;
use crate::yaml::Document;
use crate::{Problem, recognizers};

const CLASSIFICATION: &str = "policies.data_classification";

/// The rules that the block sets. The others are left as defaults.
pub(crate) fn read(
    mut block: DataClassification,
    document: &Document,
    baseline: &Organization,
    report: &mut Report,
) -> Result<Rules, Problem> {
    let problem =
        |key: &str, message: &str| document.problem(&format!("{CLASSIFICATION}.{key}"), message);
    let pii_action = request_action(&block);
    if redacts_input(&block) && pii_action == PiiAction::Allow {
        report.warnings.push(problem("input_scan", "nothing is redacted until this is true"));
    }
    let written_actions = [
        ("pii_action", block.pii_action, baseline.rules.pii_action),
        ("response_pii_action", block.response_pii_action, baseline.rules.response_pii_action),
    ];
    for (key, own, shared) in written_actions {
        if own.is_some_and(|own| own < shared) {
            let message =
                format!("the baseline's {shared} applies, since an agent can only tighten it");
            report.warnings.push(problem(key, &message));
        }
    }

    let keys = DetectorKeys {
        custom_recognizers: std::mem::take(&mut block.custom_recognizers),
        additional_entities: std::mem::take(&mut block.additional_entities),
        trial_entities: std::mem::take(&mut block.trial_entities),
    };
    let mut rules = recognizers::read(keys, &baseline.rules, document, CLASSIFICATION)?;
    let custom: Vec<_> =
        recognizers::all_of(&baseline.rules).chain(recognizers::all_of(&rules)).collect();
    let enabled = recognizers::sort_names(&block.enabled_entities, &custom, &baseline.detectors);
    if !enabled.unknown.is_empty() {
        return Err(problem("enabled_entities", &undetected(&enabled.unknown)));
    }
    let disabled = recognizers::sort_names(&block.disabled_entities, &custom, &baseline.detectors);
    if !disabled.unknown.is_empty() {
        report.warnings.push(problem("disabled_entities", &undetected(&disabled.unknown)));
    }
    let mut asked_for = recognizers::optional_rules_among(&enabled.known, &custom);
    asked_for.retain(|rule| !rules.trial_rules.contains(rule));
    rules.optional_rules.extend(asked_for);
    Ok(Rules {
        pii_action,
        blocks_by_pii_action: block.pii_action == Some(PiiAction::Block),
        response_pii_action: response_action(&block),
        max_tier: block.max_data_tier.map(|tier| tier.0),
        entities: Entities { enabled: enabled.known, disabled: disabled.known },
        pseudonyms: block.pseudonyms,
        ..rules
    })
}

fn redacts_input(block: &DataClassification) -> bool {
    block.redact_input.unwrap_or(block.redact_pii)
}

/// The stricter of `pii_action` and of what the flags ask for.
fn request_action(block: &DataClassification) -> PiiAction {
    let by_flags = if block.block_on_pii {
        PiiAction::Block
    } else if block.input_scan && redacts_input(block) {
        PiiAction::Redact
    } else {
        PiiAction::Allow
    };
    by_flags.max(block.pii_action.unwrap_or_default())
}

/// The stricter of `response_pii_action` and of what the flags ask for.
fn response_action(block: &DataClassification) -> PiiAction {
    let redacts_output = block.redact_output.unwrap_or(block.redact_pii);
    let by_flags = if block.output_scan && block.block_on_pii {
        PiiAction::Block
    } else if block.output_scan && redacts_output {
        PiiAction::Redact
    } else {
        PiiAction::Allow
    };
    by_flags.max(block.response_pii_action.or(block.pii_action).unwrap_or_default())
}

fn undetected(names: &[Label]) -> String {
    let names: Vec<_> = names.iter().map(Label::as_str).collect();
    format!("no recognizer finds {}", names.join(", "))
}
