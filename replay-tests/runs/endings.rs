//! Tests what goes back to the model, and what ends a run.

use super::*;
use crate::rig;

#[tokio::test]
async fn a_refusal_goes_back_to_the_model_and_is_recorded() {
    let desk = desk("").await;
    let rule = "argument_rules: {big: {actions: [refund], argument: eur, type: decimal, operator: gt, value: '100', effect: deny}}";
    desk.set_rules(
        "{defaults: {pii_action: redact}, constraints: {forbidden_tools: [run_shell]}}",
        rule,
    )
    .await;
    let cases = [
        ("wire_money", "{}", "action_not_found"),
        ("refund", r#"{"order":"A-1"}"#, "action_schema_invalid"),
        ("refund", r#"{"order":"A-1","eur":"#, "action_schema_invalid"),
        ("refund", r#"{"order":"A-1","eur":1,"eur":400}"#, "action_schema_invalid"),
        ("refund", r#"{"order":"A-1","eur":400}"#, "policy_denied"),
        ("run_shell", "{}", "tool_policy_violation"),
        ("refund", r#"{"order":"ana@example.org","eur":1}"#, "argument_redacted"),
    ];
    for (tool, arguments, code) in cases {
        let id = desk.run_with([Turn::calling(tool, &[arguments])]).await;
        assert_eq!(ending(&desk.ended(&id).await), "completed", "{arguments}");
        assert_says(desk.told(), code);
        assert!(
            evidence(&desk.site, &format!("--session {id}"))
                .iter()
                .any(|record| record["run_lifecycle"]["code"] == code),
            "{code}"
        );
    }
    let id = desk.run_with([Turn::calling("no such<|x|>", &["{}"])]).await;
    assert_eq!(ending(&desk.ended(&id).await), "completed");
    assert_says(desk.told(), "a name that none has");
    assert_eq!(desk.establish(&format!("{id}.9.1"), crate::actions::FORTY).await.0, 422);
    assert_eq!(desk.payments.count(), 0);
}

#[tokio::test]
async fn a_model_whose_replies_are_all_discarded_is_charged_for_each_and_runs_out_of_steps() {
    let desk = desk("").await;
    desk.limit_runs("max_steps: 3", "").await;
    let malformed = || Turn { usage: Some((1000, 0)), ..Turn::calling("no such<|x|>", &["{}"]) };
    let run = desk.ended(&desk.run_with([(); 5].map(|()| malformed())).await).await;
    assert_eq!(ending(&run), "failed step_limit_reached");
    assert_eq!(desk.provider.received().len(), 3);
    assert_eq!(run["cost"], json!(0.00045));
}

#[tokio::test]
async fn whatever_a_model_does_the_run_ends_with_a_reason_and_its_session_stays_open() {
    let desk = desk("").await;
    let choice = |choice| Reply::json(200, &json!({ "choices": [choice] }));
    let cases = [
        (Reply::Raw(200, Vec::new(), "<html>".into()), "model_reply_malformed", "format"),
        (
            choice(json!({ "message": { "tool_calls": [{ "id": 7 }] } })),
            "model_reply_malformed",
            "format",
        ),
        (choice(json!({ "message": { "content": "" } })), "model_reply_malformed", "neither"),
        (
            choice(json!({ "message": { "content": "It" }, "finish_reason": "length" })),
            "model_reply_truncated",
            "max_output_tokens",
        ),
        (
            choice(json!({ "message": { "content": "It" }, "finish_reason": "content_filter" })),
            "model_reply_filtered",
            "content",
        ),
        (
            Reply::json(500, &json!({ "error": { "message": "busy" } })),
            "provider_error",
            "500: busy",
        ),
    ];
    for (reply, code, reason) in cases {
        desk.provider.will(reply);
        let id = desk.run_with([]).await;
        let run = desk.ended(&id).await;
        assert_eq!(ending(&run), format!("failed {code}"));
        assert_eq!(desk.admin(&format!("GET /v1/sessions/{id}")).await["attention_required"], true);
        assert_says(&run["reason"], reason);
        assert_eq!(desk.admin(&format!("GET /v1/sessions/{id}")).await["status"], "open");
    }

    desk.limit_runs("max_steps: 3", "").await;
    let endless = desk.run_with([refund(), refund(), refund()]).await;
    assert_eq!(
        (ending(&desk.ended(&endless).await), desk.payments.count()),
        ("failed step_limit_reached".into(), 3)
    );

    desk.limit_runs("max_cost: 0.01", "").await;
    let run =
        desk.ended(&desk.run_with([Turn { usage: Some((50_000, 4000)), ..refund() }]).await).await;
    assert_eq!((ending(&run), &run["cost"]), ("failed run_budget_exceeded".into(), &json!(0.0099)));
    assert_says(&run["reason"], "policies.runs.max_cost");
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn an_ended_run_leaves_nothing_to_approve_and_no_call_in_flight() {
    let desk = desk(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    for (words, expected) in [
        ("runs cancel", "cancelled cancelled"),
        ("audit erase --session", "cancelled content_erased"),
    ] {
        let id = desk.run_with([refund()]).await;
        let approval = desk.awaited(&id, "waiting_for_action_approval").await;
        desk.site.run(&format!("{words} {id}")).unwrap();
        assert_eq!(ending(&desk.ended(&id).await), expected);
        assert_eq!(desk.decide(&lead, &approval, "approve").await, "409 operation_cancelled");
    }
    let id = desk.run_with([refund()]).await;
    let approval = desk.awaited(&id, "waiting_for_action_approval").await;
    desk.site.run("agents disable a").unwrap();
    desk.decide(&lead, &approval, "approve").await;
    assert_eq!(ending(&desk.ended(&id).await), "failed agent_disabled");
    assert_eq!(desk.admin("GET /v1/operations?status=authorized").await, json!([]));
    desk.site.run("agents enable a").unwrap();
    desk.site.run("audit erase --containing a-1").unwrap();
    assert_eq!(rig::sealed(&desk.site, "operations").len(), 0);

    desk.limit_runs("max_duration: 1s", FINANCE).await;
    desk.provider.will(Reply::Hang);
    assert_eq!(ending(&desk.ended(&desk.run_with([]).await).await), "timed_out time_limit_reached");
    assert_eq!(desk.settlement().await["response"]["ending"], "client_disconnected");
    assert_eq!(
        (desk.payments.count(), desk.admin("GET /v1/approvals?status=pending").await),
        (0, json!([]))
    );
    desk.site.run("replay check").unwrap();
}
