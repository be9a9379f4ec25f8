//! The keys that turn detectors on, and the Go Talon's keys for scanners and attachments.

use talon_domain::policy::{AttachmentAction, Attachments, Organization, Rules};

use super::*;

fn with_top(lines: &str) -> Files {
    edited("gateway:", &format!("{lines}\ngateway:"))
}

fn with_attachment_policy(block: &str) -> Files {
    edited("daily_cost: 20", &format!("attachment_policy: {block}"))
}

fn organization(files: &Files) -> Organization {
    files.config().policy.organization
}

fn rules_of_agent(keys: &str) -> Rules {
    let files = agent_with(&format!("policies: {{data_classification: {{{keys}}}}}"));
    files.config().policy.agents.pop_first().unwrap().1.rules
}

#[track_caller]
fn assert_holds(text: String, part: &str) {
    assert!(text.contains(part), "expected `{part}` in: {text}");
}

#[test]
fn the_go_talons_scanner_block_loads() {
    let files = with_top(
        "scanner: {type: Presidio, endpoint: 'http://localhost:5002/', timeout: 10s, min_score: 0.6, \
         name: prod, engine_version: 2.2, health_check: true}",
    );
    let scanner = organization(&files).detectors.remove(0);
    assert_eq!(scanner.name, "prod");
    assert_eq!(scanner.version, "2.2");
    assert_eq!(scanner.min_score_per_mille, 600);
    assert_eq!(files.config().settings.detectors.scanner_endpoint, "http://localhost:5002");
    assert_holds(files.warnings(), "scanner.health_check: ignored");

    for inert in ["scanner: regex", "scanner: {type: regex, anything: 1}", "scanner: false"] {
        assert_eq!(organization(&with_top(inert)).detectors, [], "{inert}");
    }
    let sidecar = with_top("scanner: {type: presidio, endpoint: 'http://analyzer:3000'}");
    assert_holds(sidecar.warnings(), "in the clear");
}

#[test]
fn a_scanner_that_could_not_work_fails_the_load() {
    let cases = [
        ("endpoint: 'https://a'", "expected `type: presidio`"),
        ("type: llm", "cannot enforce"),
        ("type: presidio", "scanner.endpoint: expected an http"),
        ("type: presidio, endpoint: 'unix:///run/a.sock'", "scanner.endpoint: expected an http"),
        ("type: presidio, endpoint: 'https://a', min_score: 50", "expected 0 to 1"),
        ("type: presidio, endpoint: 'https://a', timeout: 0", "scanner.timeout: expected"),
        ("type: presidio, endpoint: 'https://a', zones: []", "scanner.zones: expected"),
        ("type: presidio, endpoint: 'https://a', offset_encoding: byte", "offset_encoding"),
    ];
    for (keys, message) in cases {
        assert_holds(with_top(&format!("scanner: {{{keys}}}")).errors(), message);
    }
}

#[test]
fn a_model_brings_street_addresses_and_needs_the_full_build() {
    let files = with_top("detection: {model: 'hf:dslim/distilbert-NER@main'}");
    if !talon_ner::IS_FULL_BUILD {
        return assert_holds(files.errors(), "lacks the feature `full`");
    }
    let street_address = ["STREET_ADDRESS".parse().unwrap()].into();
    assert_eq!(organization(&files).rules.optional_rules, street_address);

    let rules = organization(&with_top("detection: {model: 'hf:a/b', trial: true}")).rules;
    assert_eq!(rules.trial_rules, street_address);
    assert!(rules.optional_rules.is_empty());
}

#[test]
fn a_name_on_the_hub_cannot_leave_its_folder_or_its_url() {
    let sources = Files::new().sources(&[]);
    for written in ["hf:a", "hf:a/b/c", "hf:../b", "hf:a/b@..", "hf:a/b@", "hf:a/b?x", "hf:a/b@c/d"]
    {
        assert!(sources.model_source(written).is_err(), "{written}");
    }
    let expected = ModelSource::Hub { repository: "a/b.c".into(), revision: "main".into() };
    assert_eq!(sources.model_source("HF:a/b.c"), Ok(expected));
    assert_eq!(sources.model_source("~/ner"), Ok(ModelSource::Folder("/home/op/ner".into())));
}

#[test]
fn the_go_talons_attachment_keys_load_where_they_mean_the_same() {
    let files =
        with_attachment_policy("{action: block, injection_action: warn, allowed_types: []}");
    let expected = Attachments {
        action: AttachmentAction::Block,
        max_bytes: Some(10 << 20),
        ..Attachments::default()
    };
    assert_eq!(organization(&files).attachments, expected);
    assert_holds(files.warnings(), "injection_action: ignored");

    for harmless in
        ["{action: warn, max_file_size_mb: 1}", "false", "{}", "{action: log}", "{enabled: true}"]
    {
        let attachments = organization(&with_attachment_policy(harmless)).attachments;
        assert_eq!(attachments, Attachments::default(), "{harmless}");
    }
    for control in ["{action: strip}", "{injection_action: block}", "{blocked_types: [exe]}"] {
        assert_holds(with_attachment_policy(control).errors(), "cannot enforce");
    }
}

#[test]
fn a_file_that_worked_before_turns_no_optional_rule_on() {
    let own = "custom_recognizers: [{name: DATE_OF_BIRTH, supported_entity: date_of_birth, patterns: [{regex: x}]}, \
               {name: WEBHOOK_URL, supported_entity: hook, patterns: [{regex: y}]}]";
    let rules = rules_of_agent(&format!("enabled_entities: [national_id, date_of_birth], {own}"));
    assert!(rules.optional_rules.is_empty());
    assert_eq!(rules.recognizers.len(), 2);

    assert_eq!(rules_of_agent("enabled_entities: [br_cpf]").optional_rules.len(), 1);
    assert!(rules_of_agent("additional_entities: [national_id]").optional_rules.len() > 5);
}

#[test]
fn an_unknown_additional_entity_is_named_with_the_fix() {
    let errors = |name| {
        agent_with(&format!("policies: {{data_classification: {{additional_entities: [{name}]}}}}"))
            .errors()
    };
    assert_holds(errors("birthday"), "date_of_birth");
    assert_holds(errors("PERSON"), "set detection.model");
}

#[test]
fn an_agents_actions_and_its_flags_give_the_stricter() {
    use PiiAction::{Allow, Block, Redact, Warn};
    let cases = [
        ("pii_action: redact", Redact, Redact),
        ("response_pii_action: block", Allow, Block),
        ("pii_action: block, response_pii_action: warn", Block, Warn),
        ("pii_action: warn, block_on_pii: true", Block, Warn),
        ("input_scan: true, redact_input: true", Redact, Allow),
    ];
    for (keys, request, response) in cases {
        let rules = rules_of_agent(keys);
        assert_eq!((rules.pii_action, rules.response_pii_action), (request, response), "{keys}");
    }
}
