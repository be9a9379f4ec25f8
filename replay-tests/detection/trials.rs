//! Tests detectors on trial, and what `what-if` makes of their findings.

use axum::http::StatusCode;
use serde_json::json;
use talon_standins::Turn;

use super::analyzer::{Analyzer, Behaviour};
use super::*;

fn staff(more: &str) -> String {
    format!(
        "{{defaults: {{pii_action: redact}}, custom_recognizers: \
         [{{name: STAFF, supported_entity: staff, patterns: [{{regex: 'E-[0-9]{{4}}'}}]{more}}}]}}"
    )
}

/// Tries a draft that is the live configuration with one change. Returns the three counts and the reasons.
fn what_if(rig: &Rig, from: &str, to: &str, options: &str) -> String {
    let live = rig.site.read("talon.config.yaml").unwrap();
    assert!(live.contains(from), "{live}");
    rig.site.write("draft.yaml", live.replace(from, to)).unwrap();
    let report = rig.site.json(&format!("replay what-if --config draft.yaml {options}")).unwrap();
    let mut summary =
        format!("{} {} {}", report["unchanged"], report["changed"], report["undeterminable"]);
    for reason in report["agents"]["a"]["reasons"].as_array().into_iter().flatten() {
        summary += &format!("; {}", reason["reason"].as_str().unwrap());
    }
    summary
}

#[tokio::test]
async fn a_recognizer_on_trial_changes_nothing_and_lets_a_draft_be_judged() {
    let rig = proxy_with("", &staff(", trial: true"), "").await;
    assert_eq!(forwarded_as(&rig, "E-1234 is ana@example.org").await, "E-1234 is [EMAIL]");
    let classification = last_classification(&rig);
    assert_eq!(classification["pii_detected"], json!(["email"]));
    assert_eq!(classification["trial_findings"][0]["rule"], "STAFF");
    forwarded_as(&rig, "nothing here").await;
    for stream in [false, true] {
        rig.provider.will(Turn::saying(&["It is E-", "56", "78, I think."]));
        chat(&rig, "Who?", stream).send().await.unwrap().text().await.unwrap();
        assert_eq!(rig.settlement().await["classification"]["trial_findings"][0]["count"], 1);
    }

    assert_eq!(what_if(&rig, "trial: true", "trial: true", ""), "4 0 0");
    assert_eq!(
        what_if(&rig, "trial: true", "trial: false", ""),
        "1 3 0; allowed, email redacted, staff redacted; reply allowed, staff redacted"
    );
    let other_pattern = what_if(&rig, "{4}'}], trial: true", "{3}'}]", "");
    assert_eq!(other_pattern, "0 0 4; new_recognizer; new_recognizer");
    assert_replays(&rig);
}

#[tokio::test]
async fn from_leaves_out_the_calls_before_a_trial_began_but_not_their_spend() {
    let rig = proxy_with("", REDACT, "").await;
    forwarded_as(&rig, "E-1234 before").await;
    rig.settlement().await;
    rig.set_policy(&staff(", trial: true"), "").await;
    let began = rig.last_record().await;
    forwarded_as(&rig, "E-1234 after").await;
    rig.settlement().await;

    let turned_on = |options: &str| what_if(&rig, "trial: true", "trial: false", options);
    let whole_log = "0 1 1; allowed, staff redacted; new_recognizer";
    assert_eq!(turned_on(""), whole_log);
    let time = began["timestamp"].as_str().unwrap();
    for from in [time.to_owned(), began["log"]["sequence"].to_string()] {
        assert_eq!(turned_on(&format!("--from {from}")), "0 1 0; allowed, staff redacted");
    }
    assert_eq!(turned_on("--from 2020-01-01"), whole_log);

    // Each call has cost the same, so only both together reach this cap.
    let spent = rig.admin("GET /v1/agents/a").await["budgets"][0]["spent"].as_f64().unwrap();
    let estimate = rig.settlement().await["execution"]["estimated_cost"].as_f64().unwrap();
    let cap = format!("redact, daily_cost: {:.6}", estimate + spent / 4.0);
    assert_eq!(what_if(&rig, "redact", &cap, &format!("--from {time}")), "0 1 0; budget_exceeded");

    let too_late = failure(&rig.site, "replay what-if --config draft.yaml --from 2200-01-01");
    assert_says(too_late, "the draft was not tried");
}

#[tokio::test]
async fn a_scanner_on_trial_denies_nothing_even_when_it_fails() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(", trial: true"), REDACT, "").await;
    assert_eq!(forwarded_as(&rig, "Zoë Müller").await, "Zoë Müller");
    assert_eq!(last_classification(&rig)["input_tier"], 0);
    analyzer.will(Behaviour::Answers(StatusCode::INTERNAL_SERVER_ERROR, json!({})));
    assert_eq!(forwarded_as(&rig, "Lisbon").await, "Lisbon");
    rig.settlement().await;

    let turned_on = |keys| what_if(&rig, "trial: true", keys, "");
    assert_eq!(turned_on("trial: false"), "0 1 1; allowed, person redacted; trial_incomplete");
    assert_eq!(turned_on("zones: [pdf]"), "1 0 1; trial_incomplete");
    assert_eq!(turned_on("min_score: 0.1"), "0 0 2; new_recognizer");
    assert_eq!(turned_on("zones: [text, signed]"), "0 0 2; new_recognizer");
    assert_replays(&rig);
}

#[tokio::test]
async fn a_draft_is_in_doubt_about_a_reply_that_the_trial_did_not_read() {
    let analyzer = Analyzer::start().await;
    let rig = proxy_with(&analyzer.block(", trial: true, replies: false"), REDACT, "").await;
    forwarded_as(&rig, "Who is it?").await;
    rig.settlement().await;
    assert_eq!(what_if(&rig, "trial: true", "trial: false", ""), "1 0 0");
    assert_eq!(
        what_if(&rig, "trial: true, replies: false", "trial: false", ""),
        "0 0 1; new_recognizer"
    );

    rig.site.edit_config(", replies: false", "").unwrap();
    rig.reload().await;
    let from = format!("--from {}", rig.last_record().await["log"]["sequence"]);
    analyzer.will(Behaviour::Answers(StatusCode::INTERNAL_SERVER_ERROR, json!({})));
    forwarded_as(&rig, "Who is it?").await;
    rig.settlement().await;
    assert_eq!(what_if(&rig, "trial: true", "trial: false", &from), "0 0 1; trial_incomplete");
}

#[tokio::test]
async fn an_optional_rule_is_off_until_it_is_named_and_can_be_on_trial_first() {
    const TEXT: &str = "Her date of birth is 14 March 1985.";
    const REDACTED: &str = "Her date of birth is [DATE_OF_BIRTH].";
    let rig =
        proxy_with("", "{defaults: {pii_action: redact}, trial_entities: [date_of_birth]}", "")
            .await;
    assert_eq!(forwarded_as(&rig, TEXT).await, TEXT);
    rig.settlement().await;
    let turned_on = what_if(&rig, "trial_entities", "additional_entities", "");
    assert_eq!(turned_on, "0 1 0; allowed, date_of_birth redacted");

    let classification = |keys| format!("policies: {{data_classification: {{{keys}}}}}");
    let cases = [
        (REDACT, String::new(), TEXT),
        (REDACT, classification("additional_entities: [DATE_OF_BIRTH]"), REDACTED),
        (REDACT, classification("enabled_entities: [date_of_birth]"), REDACTED),
        (
            "{defaults: {pii_action: redact}, trial_entities: [date_of_birth]}",
            classification("enabled_entities: [date_of_birth]"),
            REDACTED,
        ),
        (
            "{defaults: {pii_action: redact}, additional_entities: [Date_Of_Birth]}",
            String::new(),
            REDACTED,
        ),
    ];
    for (baseline, agent, expected) in cases {
        rig.set_policy(baseline, &agent).await;
        assert_eq!(forwarded_as(&rig, TEXT).await, expected, "{baseline} {agent}");
    }
}

#[tokio::test]
async fn an_agent_writes_its_actions_as_the_baseline_does() {
    let agent = |keys| format!("policies: {{data_classification: {{{keys}}}}}");
    let rig = proxy_with("", "{}", &agent("pii_action: redact")).await;
    rig.provider.will(Turn::saying(&["Try bo@example.org"]));
    let (_, reply) = answer(chat(&rig, "ana@example.org", false)).await;
    assert!(!rig.forwarded().contains("ana@"));
    assert_eq!(reply["choices"][0]["message"]["content"], "Try [EMAIL]");

    rig.set_policy("{}", &agent("pii_action: block, response_pii_action: warn")).await;
    let (code, message) = denial_of(&rig, chat(&rig, "ana@example.org", false)).await;
    assert_eq!(code, "400 pii_policy_violation");
    assert_says(message, "policies.data_classification.pii_action in the agent's file");
    rig.provider.will(Turn::saying(&["Try bo@example.org"]));
    assert_says(answer(chat(&rig, "Who?", false)).await.1, "bo@example.org");

    rig.set_policy(REDACT, &agent("pii_action: allow")).await;
    assert_eq!(forwarded_as(&rig, "ana@example.org").await, "[EMAIL]");
    assert_says(rig.site.run("validate").unwrap(), "an agent can only tighten it");
}
