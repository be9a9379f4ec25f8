//! Tests that a call which needs approval passes exactly once, and what is recorded of its outcome.

use super::*;

const PENDING: &str = "approval_pending";

on_both_hooks!(exactly_the_approved_call_passes_once);

fn closing(ticket: u32) -> Request {
    calling("tickets.close", json!({ "ticket": ticket, "note": "done" }))
}

impl Desk {
    /// Makes a call that must be held, and returns the id of its operation.
    async fn held(&self, request: &Request) -> String {
        assert_eq!(self.send(request).await, PENDING);
        self.last_record().await["mcp"]["operation_id"].as_str().unwrap().into()
    }

    async fn operation(&self, id: &str) -> Value {
        self.agent(&format!("GET {id}")).await.1["operation"].take()
    }

    async fn review(&self, approver: &str, id: &str, decision: &str) {
        let approval = self.operation(id).await["approval"]["id"].take();
        assert_says(self.decide(approver, approval.as_str().unwrap(), decision).await, "200");
    }

    /// Has a call held and approved, and returns the id of its operation.
    async fn approved(&self, approver: &str, request: &Request) -> String {
        let id = self.held(request).await;
        self.review(approver, &id, "approve").await;
        id
    }
}

async fn exactly_the_approved_call_passes_once() {
    let mut desk = desk_with(REDACT, "").await;
    desk.site.run("agents bind a other-sandbox").unwrap();
    let lead = desk.approver("lead", "support");
    let id = desk.held(&closing(7)).await;
    assert_eq!(desk.held(&closing(7)).await, id);
    assert_says(desk.run_as(&lead, &format!("operations show {id}")).stdout, "desk__tickets_close");
    desk.review(&lead, &id, "approve").await;
    desk.restart().await;

    assert_ne!(desk.held(&closing(8)).await, id);
    assert_ne!(
        desk.held(&calling("tickets-close", json!({ "ticket": 7, "note": "done" }))).await,
        id
    );
    assert_ne!(desk.held(&Request { sandbox: "other-sandbox".into(), ..closing(7) }).await, id);
    let mut as_a_task = call_of("tickets.close", &json!({ "ticket": 7, "note": "done" }));
    let in_a_batch = json!([as_a_task]);
    as_a_task["params"]["task"] = json!({});
    for message in [as_a_task, in_a_batch] {
        assert_eq!(desk.send(&sending(message)).await, "mcp_message_invalid");
    }

    // A retry has another id and progress token, and may order its keys otherwise.
    let retry = r#"{"jsonrpc":"2.0","id":9,"method":"tools/call",
        "params":{"_meta":{"progressToken":9},"arguments":{"note":"done","ticket":7},"name":"tickets.close"}}"#;
    desk.answered(&sending(retry), Reply::events(event(&result("closed")))).await;
    let operation = desk.operation(&id).await;
    assert_eq!(
        (&operation["operation_status"], &operation["execution_profile"]),
        (&json!("succeeded"), &json!("runtime_delegated"))
    );
    assert_ne!(desk.held(&closing(7)).await, id);
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn of_many_copies_at_once_one_passes() {
    let desk = desk_with("{}", "").await;
    desk.approved(&desk.approver("lead", "support"), &closing(7)).await;
    let mut copies = tokio::task::JoinSet::new();
    for _ in 0..16 {
        let supervisor = desk.supervisor.clone();
        let token = desk.site.gateway.token("a");
        copies.spawn(async move {
            supervisor.evaluate(closing(7).evaluation(), Some(&token)).await.unwrap().reason_code
        });
    }
    let mut codes = copies.join_all().await;
    codes.sort();
    assert_eq!(
        (codes[0].as_str(), &codes[1..]),
        ("", &vec!["attempt_already_in_progress".to_owned(); 15][..])
    );
}

#[tokio::test]
async fn an_outcome_that_talon_did_not_see_is_unknown_and_blocks_the_call_until_it_is_reconciled() {
    let desk = desk_with("{}", ", timeout: 2s").await;
    let lead = desk.approver("lead", "support");
    let answering = |member: &str, value: Value| {
        Some(Reply::json(200, &json!({ "jsonrpc": "2.0", "id": 1, member: value })))
    };
    let cases = [
        (answering("result", json!({ "isError": true })), "tool_error"),
        (answering("error", json!({ "code": -32603 })), "protocol_error"),
        (answering("result", json!({ "resultType": "input_required" })), "unfinished"),
        (Some(Reply::json(500, &result("closed"))), "http_error"),
        (Some(Reply::events(": nothing\n\n")), "no_answer_seen"),
        (None, "no_response"),
    ];
    let mut id = String::new();
    for (ticket, (reply, code)) in (0..).zip(cases) {
        id = desk.approved(&lead, &closing(ticket)).await;
        match reply {
            Some(reply) => drop(desk.answered(&closing(ticket), reply).await),
            None => assert_eq!(desk.send(&closing(ticket)).await, ALLOWED),
        }
        eventually(async || desk.operation(&id).await["operation_status"] == "unknown").await;
        assert_says(desk.operation(&id).await, code);
        assert_eq!(desk.send(&closing(ticket)).await, "operation_outcome_unknown");
    }
    assert_says(desk.reconcile(&lead, &id, "failed").await, "200");
    desk.answered(&closing(5), Reply::json(200, &result("closed"))).await;
    assert_eq!(desk.operation(&id).await["operation_status"], "succeeded");
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_rejection_stands_and_a_changed_rule_asks_again() {
    let desk = desk_with("{}", "").await;
    let lead = desk.approver("lead", "support");
    let rejected = desk.held(&closing(1)).await;
    desk.review(&lead, &rejected, "reject").await;
    assert_eq!(desk.send(&closing(1)).await, "approval_rejected");

    let approved = desk.approved(&lead, &closing(2)).await;
    desk.set_policy("{}", &RULES.replace("[support]", "[legal]")).await;
    assert_ne!(desk.held(&closing(2)).await, approved);

    let baseline = "{constraints: {action_approvals: {rules: {all: {actions: [find], approver_groups: [legal]}}}}}";
    desk.set_policy(baseline, RULES).await;
    desk.held(&calling("find", json!({}))).await;
}

#[tokio::test]
async fn the_agent_cannot_make_claim_or_settle_such_an_operation_itself() {
    let desk = desk_with("{}", "").await;
    let new = json!({ "operation_id": "own", "action": "desk__tickets_close", "arguments": {} });
    let established = answer(desk.rest("POST /v1/action-operations", KEY).json(&new)).await;
    assert_eq!(established.1["error"]["code"], "action_not_found");

    let id = desk.approved(&desk.approver("lead", "support"), &closing(7)).await;
    assert_says(desk.claim(&id).await, "409");
    assert_eq!(desk.send(&closing(7)).await, ALLOWED);
    let attempt = desk.operation(&id).await["latest_attempt"]["id"].take();
    let path =
        format!("POST /v1/action-operations/{id}/attempts/{}/outcome", attempt.as_str().unwrap());
    let reported = answer(desk.rest(&path, KEY).json(&json!({ "outcome": "failed" }))).await;
    assert_eq!(reported.1["error"]["code"], "attempt_not_external");
    assert_eq!(desk.send(&closing(7)).await, "attempt_already_in_progress");
}
