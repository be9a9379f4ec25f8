//! Tests who may approve, and each way in which an approval ends.

use super::*;

#[tokio::test]
async fn only_an_approver_in_the_group_decides_and_deciding_dispatches_nothing() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let lawyer = desk.approver("lawyer", "legal");
    let approval = desk.request("op-1").await;
    for key in [KEY, &desk.admin_key(), &lawyer, &lead.replace('.', ".0")] {
        assert_eq!(desk.decide(key, &approval, "approve").await, "401 approval_not_authorized");
    }
    let link = format!("/v1/approvals/{approval}/decisions?decision=approve");
    for method in ["GET", "HEAD"] {
        assert_eq!(answer(desk.rest(&format!("{method} {link}"), &lead)).await.0, 405);
    }
    assert_eq!(desk.claim("op-1").await, "409 approval_pending");
    assert_says(desk.run_as(&lead, "approvals list").stdout, r#"{"eur":40,"order":"A-1"}"#);
    assert_says(desk.run_as(&lawyer, "approvals list").stdout, "No approval matches");

    let (waited, decided) =
        tokio::join!(desk.agent("GET op-1?wait=50s"), desk.decide(&lead, &approval, "approve"));
    assert_eq!([said(&waited), decided], ["200 authorized"; 2]);
    assert_eq!(
        [&waited.1["approval"]["decided_by"], &waited.1["approval"]["reason"]],
        ["lead", "checked the ledger"]
    );
    assert_eq!(desk.decide(&lead, &approval, "reject").await, "409 approval_already_decided");
    assert_eq!(desk.payments.count(), 0);
    assert_eq!(desk.steps("op-1")[2..], ["authorization_refused", "approval_decided"]);
    desk.assert_holds_none_of(&["checked the ledger", lead.split('.').nth(1).unwrap()]);
}

#[tokio::test]
async fn a_quorum_takes_distinct_people_whose_credentials_still_hold() {
    let desk = Desk::open(&FINANCE.replace("[finance]", "[finance], required_approvals: 2")).await;
    let [one, two, three] = ["one", "two", "three"].map(|name| desk.approver(name, "finance"));
    assert_says(
        failure(&desk.site, "approver add --name ONE --groups finance"),
        "has an active credential",
    );
    let approval = desk.request("op-1").await;
    assert_eq!(desk.decide(&one, &approval, "approve").await, "200 awaiting_approval");
    assert_eq!(desk.decide(&one, &approval, "approve").await, "409 approval_already_decided");
    desk.site.run("approver revoke one").unwrap();
    assert_eq!(desk.decide(&one, &approval, "approve").await, "401 approval_not_authorized");
    assert_eq!(desk.decide(&two, &approval, "approve").await, "200 awaiting_approval");
    assert_eq!(desk.decide(&three, &approval, "approve").await, "200 authorized");
}

#[tokio::test]
async fn rejection_withdrawal_and_a_changed_rule_each_have_their_own_status() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let rejected = desk.request("rejected").await;
    let withdrawn = desk.request("withdrawn").await;
    let stale = desk.request("stale").await;
    let approved = desk.request("approved").await;
    let no_reason = desk
        .rest(&format!("POST /v1/approvals/{rejected}/decisions"), &lead)
        .json(&json!({"decision": "reject"}));
    assert_eq!(said(&answer(no_reason).await), "422 invalid_request");
    assert_eq!(desk.decide(&lead, &rejected, "reject").await, "200 cancelled");
    assert_eq!(desk.decide(&lead, &approved, "approve").await, "200 authorized");
    assert_eq!(said(&desk.agent("POST withdrawn/cancel").await), "200 cancelled");
    desk.set_rules("{defaults: {daily_cost: 3}}", &format!("expires_after: 2h, {FINANCE}")).await;
    assert_eq!(said(&desk.agent("GET stale").await), "200 awaiting_approval", "an unrelated edit");

    desk.set_rules("{}", &FINANCE.replace("[finance]", "[finance, legal]")).await;
    let cases = [
        ("rejected", &rejected, "rejected", "403 approval_rejected"),
        ("withdrawn", &withdrawn, "cancelled", "409 operation_cancelled"),
        ("stale", &stale, "invalidated", "409 approval_binding_stale"),
        ("approved", &approved, "approved", "409 approval_binding_stale"),
    ];
    for (id, approval, status, claim) in cases {
        assert_eq!(desk.agent(&format!("GET {id}")).await.1["approval"]["status"], status);
        assert_says(desk.decide(&lead, approval, "approve").await, "409");
        assert_eq!(desk.claim(id).await, claim);
    }
    desk.set_rules("{constraints: {forbidden_tools: ['REF*']}}", FINANCE).await;
    assert_eq!(desk.claim("approved").await, "403 policy_denied");
    assert_eq!(
        desk.establish("new", FORTY).await.1["operation"]["matched_rule_id"],
        "company:forbidden_tools"
    );
    assert_eq!(desk.payments.count(), 0);
}

#[tokio::test]
async fn an_approval_expires_unasked_and_a_restart_strands_none() {
    let mut desk = Desk::open(FINANCE).await;
    desk.request("patient").await;
    desk.set_rules(REDACT, &format!("expires_after: 300ms, {FINANCE}")).await;
    let approval = desk.request("unasked").await;
    let expired = answer(desk.rest(&format!("GET /v1/approvals/{approval}?wait=50s"), KEY)).await.1;
    assert_eq!(
        [&expired["approval"]["status"], &expired["approval"]["decided_by"]],
        [&json!("expired"), &Value::Null]
    );
    desk.request("overdue").await;
    drop(desk.take_server());
    desk.resume();
    assert_eq!(said(&desk.agent("GET overdue?wait=50s").await), "200 cancelled");
    assert_eq!(desk.claim("overdue").await, "409 approval_expired");
    assert_eq!(desk.steps("overdue")[2..], ["approval_expired"]);
    assert_eq!(said(&desk.agent("GET patient?wait=10ms").await), "200 awaiting_approval");
}

#[tokio::test]
async fn a_reviewer_sees_what_is_hidden_in_a_value() {
    let desk = Desk::open(FINANCE).await;
    let approval = desk
        .establish("op-1", r#"{"order":"Zoë\u202e\u200b\u001b[2K","eur":40}"#)
        .await
        .1["operation"]["approval"]["id"]
        .take();
    let shown = desk.run_as(
        &desk.approver("lead", "finance"),
        &format!("approvals show {}", approval.as_str().unwrap()),
    );
    assert_says(shown.stdout, r#"order = "Zoë\u{202e}\u{200b}\u001b[2K""#);
}

#[tokio::test]
async fn a_view_says_why_an_operation_cannot_go_on() {
    let two = FINANCE.replace("[finance]", "[finance], required_approvals: 2");
    let desk = Desk::open(&two).await;
    let keys = ["one", "two", "three"].map(|name| desk.approver(name, "finance"));
    let approval = desk.request("op-1").await;
    desk.decide(&keys[0], &approval, "approve").await;
    let id = keys[0].trim_start_matches("talon_appr_").split('.').next().unwrap();
    desk.site.run(&format!("approver revoke {id}")).unwrap();
    assert_eq!(desk.decide(&keys[1], &approval, "approve").await, "200 awaiting_approval");
    assert_says(desk.site.run("operations show op-1").unwrap(), "revoked");

    assert_eq!(desk.decide(&keys[2], &approval, "approve").await, "200 authorized");
    let with_body = desk.rest("POST /v1/action-operations/op-1/attempts", KEY).body(FORTY);
    assert_eq!(said(&answer(with_body).await), "400 invalid_request");
    desk.set_rules(REDACT, FINANCE).await;
    let operation = &desk.agent("GET op-1").await.1["operation"];
    assert_eq!(operation["stale"], true);
    let record = desk
        .admin(&format!("GET /v1/evidence/{}", operation["evidence"]["id"].as_str().unwrap()))
        .await;
    assert_eq!(record["action_lifecycle"]["event"], "approval_decided");
    assert_eq!(said(&desk.establish("op-2", "null").await), "422 action_schema_invalid");
}

#[test]
fn the_argument_that_needs_approval_cannot_be_hidden() {
    let rule = "argument_rules: {large: {actions: [refund], argument: eur, type: decimal, \
                operator: gt, value: '5', effect: require_approval, approver_groups: [finance]}}";
    let shown = catalog("type: external", rule);
    let site = site(
        "{}",
        &shown.replace("[order, eur], non_material: [", "[order], non_material: [eur, "),
    );
    assert_says(failure(&site, "validate"), "`eur`, which reviewers must be shown");
}
