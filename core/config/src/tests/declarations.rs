//! Tests the `compliance` blocks.

use talon_domain::encoding::to_cbor;

use super::*;

#[test]
fn the_go_talons_keys_are_read_and_change_no_policy() {
    let config = format!(
        "compliance:
  controller: {{name: Example GmbH, dpo_contact: dpo@example.com}}
  tenants: {{acme: {{controller: {{name: Acme AG}}}}}}{CONFIG}"
    );
    let files = agent_with(
        "compliance:
  frameworks: [gdpr]
  declarations:
    processing: {purposes: [Support], retention_period: 90}
    system: {intended_purpose: Draft replies}",
    )
    .with(CONFIG_FILE, config);
    assert_eq!(files.warnings(), "");

    let Config { policy, settings } = files.config();
    assert_eq!(policy, Files::new().config().policy);
    let controller = |tenant: &str| settings.compliance.controller_of(&tenant.parse().unwrap());
    assert_eq!(controller("default").dpo_contact, "dpo@example.com");
    assert_eq!(controller("acme").name, "Acme AG");
    assert_eq!(controller("acme").dpo_contact, "");
    let details = &settings.agent_compliance["support"].declarations;
    assert_eq!(details.processing.purposes, ["Support"]);
    assert_eq!(details.processing.retention_period, "90");
    assert_eq!(details.system.intended_purpose, "Draft replies");
}

#[test]
fn settings_without_declarations_are_stored_without_their_fields() {
    let stored = to_cbor(&Files::new().config().settings);
    assert!(!String::from_utf8_lossy(&stored).contains("compliance"));
}

#[test]
fn a_mistake_in_the_block_is_a_warning_and_spares_the_other_keys() {
    let files = agent_with(
        "compliance:
  plan_review: {require_for_tools: true}
  declarations:
    processing:
      purposes: Support
      legal_bases: contract
      safeguards: Access is reviewed",
    );
    let warnings = files.warnings();
    assert_eq!(warnings.lines().count(), 3, "{warnings}");
    assert_says(files.warnings(), ":10: compliance.plan_review: ignored");
    assert_says(
        files.warnings(),
        ":13: compliance.declarations.processing.purposes: expected a list, such as [a, b]; it is ignored",
    );
    assert_says(
        files.warnings(),
        "legal_bases: unknown key; the nearest known key is `legal_basis`",
    );
    let settings = files.config().settings;
    let processing = &settings.agent_compliance["support"].declarations.processing;
    assert_eq!(processing.safeguards, "Access is reviewed");

    assert_says(agent_with("compliance: [gdpr]").warnings(), "compliance: expected keys");
    let config = format!("compliance: {{tenants: {{'No Tenant': {{}}}}}}{CONFIG}");
    assert_says(Files::new().with(CONFIG_FILE, config).warnings(), "it is ignored");
}

#[test]
fn a_declaration_that_is_a_control_in_the_go_talon_gets_a_note() {
    let files = agent_with("compliance: {human_oversight: always, data_residency: EU}");
    let notes = || files.shown(&files.sources(&[]).load().notes);
    assert_says(notes(), "compliance.human_oversight: this is only a declaration");
    assert_says(notes(), "compliance.data_residency: this is only a declaration");
}
