//! Tests the review of a run's plan.

use super::*;

const WAITING: &str = "waiting_for_plan_approval";

#[tokio::test]
async fn each_version_of_a_plan_needs_its_own_approval_and_authorizes_no_action() {
    let desk = desk(&format!("{PLAN_REVIEW}, {FINANCE}")).await;
    let lead = desk.approver("lead", "leads");
    let payer = desk.approver("payer", "finance");
    let revision = Turn::calling("talon_plan", &[r#"{"plan":"Refund 41"}"#]);
    let id = desk
        .run_with([
            refund(),
            Turn::saying(&["Refund 400"]),
            Turn::saying(&["Refund 40"]),
            revision,
            refund(),
        ])
        .await;
    let review = async |version: u64, text: &str| {
        let run = desk
            .run_when(&id, |run| run["status"] == WAITING && run["plan"]["version"] == version)
            .await;
        let approval = run["waiting_on"]["approval_id"].as_str().unwrap().to_owned();
        let shown =
            answer(desk.rest(&format!("GET /v1/reviews/{approval}"), &lead)).await.1["operation"]
                .take();
        assert_eq!(
            (&shown["review"]["plan"], &shown["approval"]["plan_version"]),
            (&json!(text), &json!(version))
        );
        approval
    };

    let first = review(1, "Refund 400").await;
    assert_says(desk.told(), "plan_not_approved");
    assert_eq!(
        (desk.asked()["tool_choice"].take(), desk.admin("GET /v1/operations").await),
        (json!("none"), json!([]))
    );
    assert_says(desk.decide(&payer, &first, "approve").await, "approval_not_authorized");
    desk.decide(&lead, &first, "reject").await;
    let second = review(2, "Refund 40").await;
    assert_says(desk.told(), "checked the ledger");
    desk.decide(&lead, &second, "approve").await;
    desk.decide(&lead, &review(3, "Refund 41").await, "approve").await;

    let action = desk.awaited(&id, "waiting_for_action_approval").await;
    assert_eq!(desk.payments.count(), 0);
    desk.decide(&payer, &action, "approve").await;
    assert_eq!((ending(&desk.ended(&id).await), desk.payments.count()), ("completed".into(), 1));
    let approvals = desk.admin("GET /v1/approvals?order=oldest").await;
    let statuses: Vec<_> =
        approvals.as_array().unwrap().iter().map(|approval| &approval["status"]).collect();
    assert_eq!(statuses, ["rejected", "approved", "approved", "approved"]);
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_plan_can_be_neither_forged_nor_attempted_nor_left_open() {
    let desk = desk(PLAN_REVIEW).await;
    let forged = json!({ "operation_id": "p", "action": "talon_plan", "arguments": { "plan": "x", "task": "y" } });
    assert_eq!(answer(desk.rest("POST /v1/action-operations", KEY).json(&forged)).await.0, 404);
    let id = desk.run_with([Turn::default(), refund()]).await;
    let approval = desk.awaited(&id, WAITING).await;
    desk.decide(&desk.approver("lead", "leads"), &approval, "approve").await;
    desk.ended(&id).await;
    assert_eq!(
        (desk.claim(&format!("{id}.1.0")).await, desk.payments.count()),
        ("409 run_ended".into(), 1)
    );

    desk.set_rules(REDACT, &format!("{PLAN_REVIEW}, expires_after: 50ms")).await;
    assert_eq!(
        ending(&desk.ended(&desk.run_with([]).await).await),
        "timed_out plan_approval_expired"
    );
}
