//! Tests the WebSocket hook.

use serde_json::json;
use talon_standins::Request;

use crate::rig::*;

on_both_hooks!(each_text_message_is_decided_and_recorded,);

fn upgrade(path: &str) -> Request {
    let request = Request { method: "GET", ..Request::post("a", "api.openai.com", path, "") };
    request.header("sec-websocket-key", "a2V5").header("session-id", "s")
}

fn create(model: &str, input: &str) -> String {
    json!({ "type": "response.create", "model": model, "input": input }).to_string()
}

async fn each_text_message_is_decided_and_recorded() {
    let mut rig = Rig::start(REDACT, "policies: {models: {allowed: [o3]}}").await;
    rig.site
        .edit_config(
            "    request_timeout",
            "    websocket_governance: {enabled: true}\n    request_timeout",
        )
        .unwrap();
    rig.reload().await;
    // Until the manifest has the binding, the messages would flow unseen.
    assert_eq!(rig.send(&upgrade("/v1/responses")).await, "websocket_not_governed");
    rig.restart().await;
    assert_eq!(rig.send(&upgrade("/v1/realtime")).await, "websocket_not_governed");
    assert_eq!(rig.send(&upgrade("/v1/responses")).await, ALLOWED);

    let asked = upgrade("/v1/responses").evaluation();
    let token = rig.site.gateway.token("a");
    let refused = rig.supervisor.open_socket(asked.clone(), None).await.unwrap();
    assert_eq!(refused.err().unwrap(), "workload_identity_required");
    let mut socket = rig.supervisor.open_socket(asked, Some(&token)).await.unwrap().unwrap();
    let steer = |input: &str| json!({ "type": "response.steer", "input": input }).to_string();
    let cases = [
        (create("o3", "hello"), Ok(create("o3", "hello"))),
        (create("o3", "ana@example.org"), Ok(create("o3", "[EMAIL]"))),
        (steer("ana@example.org"), Ok(steer("[EMAIL]"))),
        (create("gpt-5", "hello"), Err("model_not_allowed".into())),
        ("hello".into(), Err("body_malformed_json".into())),
    ];
    for (message, expected) in cases {
        assert_eq!(socket.send(&message).await.unwrap(), expected);
    }
    rig.site.run("agents disable a").unwrap();
    assert_eq!(socket.send(&create("o3", "hello")).await.unwrap().unwrap_err(), "agent_disabled");
    let records = evidence(&rig.site, "--session s");
    assert_eq!((records.len(), &records[4]["execution"]["cost_basis"]), (9, &json!("estimated")));
    assert_says(
        &records[4]["gateway_annotations"],
        r#""websocket_binary_messages_not_seen","websocket_upstream_messages_not_seen""#,
    );
}
