//! Tests that a refusal leaves nothing behind but a bounded record.

use tokio::task::JoinSet;

use super::*;
use crate::actions::{Desk, FINANCE, FORTY, catalog, said, to};

fn large_arguments() -> String {
    json!({"order": "A-1", "eur": 40, "memo": "m".repeat(250_000)}).to_string()
}

fn sealed_contents(rig: &Rig) -> usize {
    sealed(&rig.site, "operations").len()
}

/// Counts the refusals with this code that the records stand for, one each or as a count.
fn refusals(records: &[Value], code: &str) -> u64 {
    let of_record = |record: &Value| match &record["change"]["counts"] {
        Value::Null => u64::from(record["policy_decision"]["reason_code"] == code),
        counts => counts[code].as_u64().unwrap_or(0),
    };
    records.iter().map(of_record).sum()
}

#[tokio::test]
async fn a_disabled_agent_seals_nothing_and_can_still_replay_report_and_cancel() {
    let mut desk = Desk::open("").await;
    desk.set_policy(REDACT, &catalog("type: external", "")).await;
    desk.establish("claimed", FORTY).await;
    desk.establish("open", FORTY).await;
    let attempt = desk.agent("POST claimed/attempts").await.1["attempt"]["id"].take();
    desk.site.run("agents disable a").unwrap();

    for number in 0..5 {
        let refused = desk.establish(&format!("op-{number}"), &large_arguments()).await;
        assert_eq!(said(&refused), "403 agent_disabled");
    }
    let run = desk.rest("POST /v1/runs", KEY).json(&json!({"prompt": "go", "model": "gpt-4o"}));
    assert_eq!(said(&answer(run).await), "403 agent_disabled");
    assert_eq!(sealed_contents(&desk), 2);

    assert_eq!(said(&desk.establish("open", FORTY).await), "200 authorized");
    assert_eq!(said(&desk.agent("POST open/cancel").await), "200 cancelled");
    let outcome = format!(
        "POST /v1/action-operations/claimed/attempts/{}/outcome",
        attempt.as_str().unwrap()
    );
    let report = desk.rest(&outcome, KEY).json(&json!({"outcome": "succeeded"}));
    assert_eq!(said(&answer(report).await), "200 succeeded");
    desk.stop().await;
    assert_eq!(refusals(&evidence(&desk.site, "--violations-only"), "action_agent_disabled"), 6);
}

/// Sent at once, they all find the rate limit untouched before the writer has decided any.
#[tokio::test]
async fn operations_that_the_writer_refuses_after_all_leave_no_file() {
    let desk = Desk::open("").await;
    let limited = catalog(&to(&desk.payments), "")
        .replace("policies: {", "policies: {rate_limits: {requests_per_minute: 1}, ");
    desk.set_policy(REDACT, &limited).await;
    // Each id comes twice, since one of two alike must not take back the other's file.
    let requests =
        (0..40).map(|number| answer(desk.establishing(&format!("op-{}", number / 2), FORTY)));
    let answers = requests.collect::<JoinSet<_>>().join_all().await;
    let created: Vec<_> = answers.iter().filter(|(status, _)| *status == 201).collect();
    assert!(answers.iter().filter(|answer| said(answer) == "429 rate_limited").count() >= 36);
    assert_eq!(sealed_contents(&desk), created.len());
    let id = created[0].1["operation"]["operation_id"].as_str().unwrap();
    assert_eq!(desk.claim(id).await, "200 succeeded");
}

#[tokio::test]
async fn a_caller_that_leaves_leaves_no_file_without_an_operation() {
    let mut desk = Desk::open("").await;
    for number in 0..60 {
        let body =
            format!(r#"{{"operation_id":"op-{number}","action":"refund","arguments":{FORTY}}}"#);
        let call = leave_unread(desk.address(), "POST /v1/action-operations", KEY, &body).await;
        tokio::time::sleep(std::time::Duration::from_millis(number / 4)).await;
        drop(call);
    }
    desk.stop().await;
    let operations = desk.site.json("operations list").unwrap();
    assert_eq!(sealed_contents(&desk), operations.as_array().unwrap().len());
}

#[tokio::test]
async fn a_reviewers_refused_reason_leaves_no_file() {
    let desk = Desk::open(FINANCE).await;
    let approval = desk.request("op-1").await;
    let guest = desk.approver("guest", "sales");
    assert_eq!(desk.decide(&guest, &approval, "reject").await, "401 approval_not_authorized");
    let lead = desk.approver("lead", "finance");
    assert_eq!(desk.reconcile(&lead, "op-1", "failed").await, "409 operation_not_unknown");
    assert_eq!(sealed_contents(&desk), 1);
    assert_eq!(desk.decide(&lead, &approval, "reject").await, "200 cancelled");
    assert_eq!(desk.decide(&guest, &approval, "reject").await, "401 approval_not_authorized");
    assert_eq!(sealed_contents(&desk), 2);
}

#[tokio::test]
async fn a_disabled_agents_calls_are_counted_and_every_view_adds_up() {
    let mut rig = serve_two_agents("", "").await;
    rig.site.run("agents disable a").unwrap();
    let proxied = |session: &str| {
        answer(rig.rest(CHAT, KEY).header("x-talon-session-id", session).body(chat("gpt-4o", "hi")))
    };
    for _ in 0..15 {
        let calls: JoinSet<_> = (0..10).map(|_| proxied("s")).collect();
        for (status, body) in calls.join_all().await {
            assert_eq!((status, &body["error"]["code"]), (403, &json!("agent_disabled")));
        }
    }
    for number in 0..100 {
        proxied(&format!("new-{number}")).await;
        assert_eq!(rig.send(&message_from("a")).await, "agent_disabled");
    }
    // Every other denial keeps its record.
    let elsewhere = talon_standins::Request::post("a", "example.org", "/", "{}");
    for _ in 0..3 {
        assert_eq!(rig.send(&elsewhere).await, "destination_not_governed");
    }
    rig.site.run("agents enable a").unwrap();
    assert_eq!(proxied("s").await.0, 200);
    rig.stop().await;

    let records = evidence(&rig.site, "--violations-only");
    assert_eq!(refusals(&records, "agent_disabled"), 350);
    assert_eq!(refusals(&records, "destination_not_governed"), 3);
    assert!((104..120).contains(&records.len()), "{}", records.len());
    let activity = rig.site.json("agents show a").unwrap()["activity"].take();
    assert_eq!([&activity["requests"], &activity["denials"]], [354, 353]);
    let session = rig.site.json("session show s").unwrap();
    assert_eq!([&session["requests"], &session["denials"]], [151, 150]);
    rig.site.run("audit export --format signed-json --session s -o s.json").unwrap();
    rig.site.run("audit verify --session s --file s.json").unwrap();
    rig.site.run("replay check").unwrap();
    let what_if = rig.site.json("replay what-if --config talon.config.yaml").unwrap();
    let judged =
        ["unchanged", "changed", "undeterminable"].map(|result| what_if[result].as_u64().unwrap());
    assert_eq!(judged.iter().sum::<u64>(), 354);
}

#[tokio::test]
async fn a_rate_limited_agents_calls_are_counted_and_still_say_when_to_retry() {
    let mut rig = serve_two_agents("policies: {rate_limits: {requests_per_minute: 1}}", "").await;
    let mut limited = 0;
    for _ in 0..200 {
        let response = rig.rest(CHAT, KEY).body(chat("gpt-4o", "hi")).send().await.unwrap();
        if response.status() == 429 {
            assert!(response.headers().contains_key("retry-after"));
            limited += 1;
        }
    }
    rig.stop().await;
    let records = evidence(&rig.site, "--violations-only");
    assert!(limited > 190 && records.len() < 115, "{limited}, {}", records.len());
    assert_eq!(refusals(&records, "rate_limited"), limited);
}

#[tokio::test]
async fn a_disabled_agents_tool_calls_are_counted() {
    let mut desk = Desk::open("").await;
    desk.site.run("agents disable a").unwrap();
    let call = format!(
        r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"refund","arguments":{FORTY}}}}}"#
    );
    for _ in 0..150 {
        assert_says(answer(desk.mcp(&call)).await.1, "agent_disabled");
    }
    desk.stop().await;
    let records = evidence(&desk.site, "--violations-only");
    assert!(records.len() < 115, "{}", records.len());
    assert_eq!(
        refusals(&records, "agent_disabled") + refusals(&records, "action_agent_disabled"),
        150
    );
    assert_eq!(sealed_contents(&desk), 0);
}

#[tokio::test]
async fn wrong_keys_at_rest_mcp_and_the_console_are_recorded_and_then_counted() {
    let mut rig = serve_two_agents("", "").await;
    for number in 0..80 {
        let key = format!("guess-{number}");
        assert_eq!(answer(rig.rest("GET /v1/sessions", &key)).await.0, 401);
        assert_eq!(answer(rig.rest("POST /mcp", &key)).await.0, 401);
        let sign_in = rig.rest("POST /console/sign-in", "").body(format!("key={key}"));
        assert_eq!(answer(sign_in).await.0, 401);
        assert_eq!(answer(rig.rest("GET /health", &key)).await.0, 200);
    }
    rig.assert_quiet_is_served().await;
    rig.stop().await;
    let records = evidence(&rig.site, "--violations-only");
    assert!(records.len() < 115, "{}", records.len());
    let at_rest = ["invalid_agent_key", "workload_identity_api_key_invalid"];
    let at_console = ["sign_in_failed", "workload_identity_sign_in_failed"];
    let total = |codes: [&str; 2]| refusals(&records, codes[0]) + refusals(&records, codes[1]);
    assert_eq!((total(at_rest), total(at_console)), (160, 80));
    rig.assert_holds_none_of(&["guess-"]);
}
