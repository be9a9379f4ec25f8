//! Tests the `flow` block.

use super::*;

fn with_rule(rule: &str) -> Files {
    let flow = format!("{{untrusted_tools: [read_*], rules: {{payees: {{{rule}}}}}}}");
    Files::new().with(SUPPORT, format!("agent: {{name: support}}\npolicies:\n  flow: {flow}\n"))
}

#[test]
fn a_rule_that_could_not_do_what_it_says_fails_the_load() {
    for (rule, message) in [
        ("tools: [], effect: deny", "it needs 1 to 256 tools"),
        ("tools: [pay]", "effect"),
        ("tools: [pay], effect: block", "require_approval"),
        ("tools: [pay], effect: require_approval", "1 to 4 approver_groups"),
        ("tools: [pay], effect: deny, arguments: [$.to]", "`$.`"),
        ("tools: [pay], effect: deny, links: true, allow: ['@corp.com']", "*@example.com"),
        ("tools: [pay], effect: deny, argument: [to]", "arguments"),
        ("tools: [pay], effect: deny, arguments: ['to, cc']", "no comma"),
        ("tools: [pay], effect: deny, arguments: ['to[0]']", "bracket"),
        ("tools: [pay], effect: deny, allow: [ann]", "`allow` needs `arguments` or `links`"),
        ("tools: [pay], effect: deny, links: true, allow: [a, '*corp.com']", "entry 2 of `allow`"),
    ] {
        let errors = with_rule(rule).errors();
        assert_says(errors.clone(), "agent.talon.yaml:3");
        assert_says(errors, message);
    }
}

#[test]
fn allowed_values_are_kept_as_typed_and_out_of_the_policy() {
    let files = with_rule(
        "tools: [pay], arguments: [to], effect: Deny, allow: [0012345678, ann@corp.example]",
    );
    let config = files.sources(&[]).load().config.unwrap();
    assert_eq!(
        config.settings.flow_allow.agents["support"]["payees"],
        ["0012345678", "ann@corp.example"]
    );
    assert!(!format!("{:?}", config.policy).contains("ann@corp"));
}

#[test]
fn rules_that_no_tool_turns_on_get_a_warning() {
    let agent =
        "agent: {name: support}\npolicies: {flow: {rules: {all: {tools: [pay], effect: deny}}}}";
    assert_says(Files::new().with(SUPPORT, agent).warnings(), "lists any untrusted_tools");
}

#[test]
fn a_rule_keeps_its_approvers_while_it_only_warns() {
    let files = with_rule("tools: [pay], effect: warn, approver_groups: [finance]");
    assert!(files.sources(&[]).load().config.is_ok());
}

#[test]
fn rules_on_arguments_that_are_redacted_for_good_get_a_warning() {
    for (pseudonyms, is_warned) in [(false, true), (true, false)] {
        let agent = format!(
            "agent: {{name: support}}\npolicies:\n  data_classification: {{pii_action: redact, pseudonyms: {pseudonyms}}}\n  \
             flow: {{untrusted_tools: [read_*], rules: {{to: {{tools: [mail], arguments: [to], effect: deny}}}}}}"
        );
        let warnings = format!("{:?}", Files::new().with(SUPPORT, agent).warnings());
        assert_eq!(warnings.contains("without pseudonyms"), is_warned, "{warnings}");
    }
}
