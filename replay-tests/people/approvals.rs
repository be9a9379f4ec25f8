//! A quorum counts people, and no one approves what their own key asked for.

use super::*;
use crate::actions::{KEY, catalog, to};

const TWO: &str =
    "rules: {refunds: {actions: [refund], approver_groups: [finance], required_approvals: 2}}";
const WAITING: &str = "200 awaiting_approval";
const REPEAT: &str = "409 approval_already_decided";

#[tokio::test(flavor = "multi_thread")]
async fn one_person_counts_once_however_they_sign_in() {
    let company = Company::open(TWO, "").await;
    let credential = company.approver("Ana@example.com", "finance");
    let credential_first = request_with(&company, KEY, "op-1").await;
    assert_eq!(company.decide(&credential, &credential_first, "approve").await, WAITING);
    let token = company.token_of("ana", &["finance"]).await;
    assert_eq!(company.decide(&token, &credential_first, "approve").await, REPEAT);

    let approval = request_with(&company, KEY, "op-2").await;
    assert_eq!(company.decide(&token, &approval, "approve").await, WAITING);
    assert_eq!(company.decide(&credential, &approval, "approve").await, REPEAT);
    company
        .directory
        .set_account("ana", json!({ "email": "renamed@example.com", "groups": ["finance"] }));
    let renamed = Browser::of("ana", &company).token().await;
    assert_eq!(company.decide(&renamed, &approval, "approve").await, REPEAT);

    let bo = company.token_of("bo", &["finance"]).await;
    assert_eq!(company.decide(&bo, &approval, "approve").await, "200 authorized");
    let shown = company.site.run("operations show op-2").unwrap();
    assert_says(&shown, "approve by renamed@example.com");
    assert_says(&shown, "approve by bo@example.com");
    company.assert_holds_none_of(&["renamed@example.com", "bo@example.com"]);
    company.site.run("replay check").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn a_yes_stops_counting_for_good_once_its_person_has_lost_the_right() {
    let company = Company::open(TWO, ", rights_lifetime: 6s").await;
    for way in ["left", "offboarded", "removed"] {
        let approval = request_with(&company, KEY, way).await;
        let ana = company.token_of("ana", &["finance"]).await;
        assert_eq!(company.decide(&ana, &approval, "approve").await, WAITING);
        match way {
            "left" => hire(&company.directory, "ana", &["unmapped"]),
            "offboarded" => drop(company.site.run("people offboard ana@example.com").unwrap()),
            _ => company.directory.remove_account("ana"),
        }
        eventually(async || company.last_record().await["invocation_type"] == "person_change")
            .await;
        let back = company.token_of("ana", &["finance"]).await;
        assert_eq!(status_of(&company, "GET /v1/me", &ana).await, 401, "{way}");
        let bo = company.token_of("bo", &["finance"]).await;
        assert_eq!(company.decide(&bo, &approval, "approve").await, WAITING, "{way}");
        assert_eq!(company.decide(&back, &approval, "approve").await, "200 authorized", "{way}");
    }
    company.site.run("replay check").unwrap();
    company.site.run("audit verify --operation left").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn neither_leaving_nor_joining_nor_erasure_gets_a_person_around_the_rules() {
    let company = Company::open(TWO, "").await;
    let credential = company.approver("ana@example.com", "finance");
    let approval = request_with(&company, KEY, "op-1").await;
    let token = company.token_of("ana", &["finance"]).await;
    assert_eq!(company.decide(&token, &approval, "approve").await, WAITING);
    company.token_of("ana", &["audit"]).await;
    assert_eq!(company.decide(&credential, &approval, "approve").await, WAITING);
    company.token_of("ana", &["finance"]).await;
    assert_eq!(company.decide(&token, &approval, "approve").await, REPEAT);

    let joining = catalog(&to(&company.payments), TWO)
        .replace("      review:", "      repeats: join\n      review:");
    company.set_policy(REDACT, &joining).await;
    let (_, key) = issue_key(&company, json!({ "holder": "ana@example.com" })).await;
    let mut approvals = Vec::new();
    for (id, key) in [("first", KEY), ("second", &key)] {
        let body = format!(r#"{{"operation_id":"{id}","action":"refund","arguments":{FORTY}}}"#);
        let (_, answered) =
            answer(company.rest("POST /v1/action-operations", key).body(body)).await;
        approvals.push(answered["operation"]["approval"]["id"].as_str().unwrap().to_owned());
    }
    assert_eq!(approvals[0], approvals[1]);
    assert_eq!(company.decide(&token, &approvals[0], "approve").await, "403 self_approval_refused");

    let id = company.site.json("people").unwrap()[0]["id"].take();
    let erased =
        company.site.run(&format!("audit erase --person {}", id.as_str().unwrap())).unwrap();
    assert_says(erased, "The log keeps that for good");
    let reborn = company.token_of("ana", &["finance"]).await;
    assert_eq!(company.decide(&reborn, &approvals[0], "approve").await, "403 requester_erased");
    company.site.run("replay check").unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn no_one_approves_their_own_request_unless_the_rule_says_so() {
    let one = "rules: {refunds: {actions: [refund], approver_groups: [finance]}}";
    let company = Company::open(one, "").await;
    let (_, key) = issue_key(&company, json!({ "holder": "ANA@example.com" })).await;
    let token = company.token_of("ana", &["finance"]).await;
    let credential = company.approver("ana@example.com", "finance");
    let approval = request_with(&company, &key, "op-1").await;
    for own in [&token, &credential] {
        assert_eq!(company.decide(own, &approval, "approve").await, "403 self_approval_refused");
    }
    let mut console = company.console_of("ana", &["finance"]).await;
    let page = console.open(&format!("/console/reviews/{approval}")).await.text;
    assert_says(&page, "Your own key asked for this");
    assert!(!page.contains("value=\"approve\""));
    let bo = company.token_of("bo", &["finance"]).await;
    assert_eq!(company.decide(&bo, &approval, "approve").await, "200 authorized");

    // A run acts for the key that started it.
    company.provider.will(talon_standins::Turn::calling("refund", &[FORTY]));
    let new_run = json!({ "prompt": "Refund it", "model": "gpt-4o-mini" });
    let (_, run) = answer(company.rest("POST /v1/runs", &key).json(&new_run)).await;
    let of_run = company.awaited(run["id"].as_str().unwrap(), "waiting_for_action_approval").await;
    assert_eq!(company.decide(&token, &of_run, "approve").await, "403 self_approval_refused");
    assert_eq!(company.decide(&token, &of_run, "reject").await, "200 cancelled");

    let lenient = one.replace("[finance]", "[finance], allow_self_approval: true");
    company.set_rules(REDACT, &lenient).await;
    let approval = request_with(&company, &key, "op-2").await;
    assert_eq!(company.decide(&token, &approval, "approve").await, "200 authorized");
    // An agent's own rule cannot lift the organization's.
    company.set_rules(&format!("{{constraints: {{action_approvals: {{{one}}}}}}}"), &lenient).await;
    let approval = request_with(&company, &key, "op-3").await;
    assert_eq!(company.decide(&token, &approval, "approve").await, "403 self_approval_refused");
    company.site.run("replay check").unwrap();
}
