//! Tests the ids that the log may not hold as a client sends them.

use reqwest::header::HeaderValue;
use serde_json::{Value, json};
use talon_standins::{Dialect, Output, Site};

use crate::actions::{Desk, FORTY};
use crate::proxy::{KEY, proxy_on};
use crate::rig::*;

const SESSION: &str = "x-talon-session-id";
/// A ticket number that passes the card checksum.
const TICKET: &str = "4111111111111111";

fn chat(rig: &Rig) -> reqwest::RequestBuilder {
    let (provider, path, body) = Dialect::Chat.request("hello", false);
    rig.rest(&format!("POST /v1/proxy/{provider}{path}"), KEY).json(&body)
}

/// Makes a call that must succeed, and returns the id that Talon answers with.
async fn call_in(rig: &Rig, session: &str) -> String {
    let request = chat(rig).header(SESSION, HeaderValue::from_bytes(session.as_bytes()).unwrap());
    let response = request.send().await.unwrap();
    assert_eq!(response.status(), 200);
    response.headers()[SESSION].to_str().unwrap().into()
}

fn encoded(id: &str) -> String {
    id.bytes().map(|byte| format!("%{byte:02X}")).collect()
}

/// Runs a command whose last argument is an id, and returns what it prints.
fn run_with_id(site: &Site, words: &str, id: &str) -> String {
    let output = Output::of(site.command(words).arg(id)).unwrap();
    assert!(output.success, "{words} {id}: {}", output.stderr);
    output.stdout
}

#[tokio::test]
async fn any_id_names_one_session_that_is_found_by_it_and_is_not_in_the_log() {
    let mut rig = proxy_on(site("{}", ""), "").await;
    let long = "thread-".repeat(100);
    let ids = [
        "user:42:thread:7",
        "user:42:thread:8",
        TICKET,
        "ana@example.org/chat?n=1#top",
        "José's chat, 50% done",
        r#"{"team": "T1"}"#,
        &long,
    ];
    for id in ids {
        let stand_in = call_in(&rig, id).await;
        assert_eq!(call_in(&rig, id).await, stand_in);
        assert_eq!(call_in(&rig, &stand_in).await, stand_in, "a stand-in stands for itself");

        let path = format!("/v1/sessions/{}", encoded(id));
        let (_, session) = answer(rig.rest(&format!("GET {path}"), KEY)).await;
        assert_eq!(
            json!([session["external_session_id"], session["requests"]]),
            json!([stand_in, 3])
        );
        let records = rig.admin(&format!("GET /v1/evidence?session_id={}", encoded(id))).await;
        assert_eq!(records.as_array().unwrap().len(), 6, "{id}");
        assert_says(run_with_id(&rig.site, "session show", id), &stand_in);
        assert_says(run_with_id(&rig.site, "audit export --session", id), &stand_in);
        assert_says(run_with_id(&rig.site, "audit verify --session", id), "Lifecycle: VALID");

        assert_eq!(answer(rig.rest(&format!("POST {path}/complete"), KEY)).await.0, 200);
        let late = chat(&rig).header(SESSION, HeaderValue::from_bytes(id.as_bytes()).unwrap());
        assert_says(answer(late).await.1, "session_completed");
    }
    assert_eq!(rig.admin("GET /v1/sessions").await.as_array().unwrap().len(), ids.len());
    assert_eq!(call_in(&rig, "job-7").await, "job-7");
    rig.stop().await;
    rig.site.run("replay check").unwrap();
    rig.assert_holds_none_of(&["user:42", TICKET, "ana@example.org", "José", "thread-thread"]);
}

#[tokio::test]
async fn an_id_that_is_not_utf_8_is_refused_and_opens_no_session() {
    let rig = proxy_on(site("{}", ""), "").await;
    let in_latin_1 = HeaderValue::from_bytes(b"Jos\xe9").unwrap();
    let (status, refusal) = answer(chat(&rig).header(SESSION, in_latin_1)).await;
    assert_eq!(status, 400);
    assert_says(refusal, "is not UTF-8");
    assert_eq!(rig.admin("GET /v1/sessions").await, json!([]));
}

#[tokio::test]
async fn an_id_keeps_its_session_after_the_keys_are_rotated() {
    let mut rig = proxy_on(site("{}", ""), "").await;
    let stand_in = call_in(&rig, "José").await;
    rig.site.run("keys rotate").unwrap();
    rig.restart().await;
    assert_eq!(call_in(&rig, "José").await, stand_in);
}

#[tokio::test]
async fn the_other_headers_get_stand_ins_too() {
    let rig = proxy_on(site("{}", ""), "").await;
    let request = chat(&rig)
        .header("x-correlation-id", "Root=1-67891233;Parent=53995c3f")
        .header("x-talon-client", "Ana's app/1.2 (linux)")
        .header("x-talon-agent-id", "planner:ana@example.org")
        .header("x-claude-code-parent-agent-id", TICKET);
    assert_eq!(answer(request).await.0, 200);
    let records = evidence(&rig.site, "");
    let call = records.iter().find(|record| record["orchestration"].is_object()).unwrap();
    let labels =
        ["client", "agent_id", "parent_agent_id"].map(|field| &call["orchestration"][field]);
    for stored in labels.into_iter().chain([&call["correlation_id"]]) {
        assert!(stored.as_str().unwrap().starts_with("id~"), "{call}");
    }
    rig.assert_holds_none_of(&["Root=1", "Ana's", "ana@example.org", TICKET]);
}

#[tokio::test]
async fn a_sandboxs_calls_with_one_id_share_its_budget() {
    let rig = Rig::start("{defaults: {session_cost: 0.0005}}", "").await;
    let in_session = |id| ask("hello").header(SESSION, id);
    assert_eq!(rig.send(&in_session("user:42:thread:7")).await, ALLOWED);
    assert_eq!(rig.send(&in_session("user:42:thread:7")).await, "session_budget_exceeded");
    assert_eq!(rig.send(&in_session("user:42:thread:8")).await, ALLOWED);
}

#[tokio::test]
async fn operations_over_rest_and_mcp_join_the_session_of_their_id() {
    let desk = Desk::open("").await;
    let arguments: Value = serde_json::from_str(FORTY).unwrap();
    let operation = json!({ "operation_id": "op-1", "action": "refund", "arguments": arguments });
    let request = desk.rest("POST /v1/action-operations", crate::actions::KEY).json(&operation);
    assert_eq!(answer(request.header(SESSION, TICKET)).await.0, 201);
    let params = json!({ "name": "refund", "arguments": arguments });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    assert_eq!(answer(desk.mcp(call).header(SESSION, TICKET)).await.0, 200);
    let operations = desk.admin(&format!("GET /v1/operations?session_id={TICKET}")).await;
    assert_eq!(operations.as_array().unwrap().len(), 2);
    desk.assert_holds_none_of(&[TICKET]);
}
