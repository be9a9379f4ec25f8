//! Tests bodies that are not finished, and downloads that are not read.

use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;

use super::*;

#[tokio::test]
async fn stalled_uploads_fill_only_their_own_agents_share() {
    let rig = serve_two_agents("", "").await;
    let mut uploads = Vec::new();
    for _ in 0..17 {
        uploads.push(stall_upload(rig.address(), (CHAT, KEY), 32 * MIB, 1000).await.unwrap());
    }
    eventually(async || rig.pool_used("model_requests").await > 0.6).await;
    let mut late = stall_upload(rig.address(), (CHAT, KEY), 32 * MIB, 0).await.unwrap();
    assert_eq!(status_on(&mut late).await.unwrap(), 503);
    assert!(rig.pool_used("model_requests").await < 0.7);
    assert_says(
        rig.site.read("serve.log").unwrap(),
        "agent a has used up its share of model_requests",
    );
    rig.assert_quiet_is_served().await;
    // Its outcomes and cancellations draw on another pool.
    assert_eq!(answer(rig.rest("GET /v1/actions", KEY)).await.0, 200);

    drop(uploads);
    eventually(async || rig.pool_used("model_requests").await == 0.0).await;
}

/// The stalled uploads leave about 1.5 MiB of the share.
async fn nearly_fill_request_share(rig: &Rig) -> Vec<tokio::net::TcpStream> {
    let mut uploads = Vec::new();
    for _ in 0..8 {
        uploads.push(stall_upload(rig.address(), (CHAT, KEY), 31 * MIB, 1000).await.unwrap());
    }
    eventually(async || rig.pool_used("model_requests").await > 0.68).await;
    uploads
}

#[tokio::test]
async fn a_redacted_body_needs_room_beside_its_original() {
    let redacts = "policies: {data_classification: {input_scan: true, redact_pii: true}}";
    let rig = serve_two_agents(redacts, "").await;
    let uploads = nearly_fill_request_share(&rig).await;
    let clean = chat_of_size(1_000_000);
    let with_address = clean.replacen("Please check", "a@example.org", 1);
    let send = async |body: &str| answer(rig.rest(CHAT, KEY).body(body.to_owned())).await;
    assert_eq!(send(&with_address).await.1["error"]["code"], "overloaded");
    assert_eq!(send(&clean).await.0, 200);

    drop(uploads);
    eventually(async || rig.pool_used("model_requests").await == 0.0).await;
    assert_eq!(send(&with_address).await.0, 200);
    eventually(async || rig.pool_used("model_requests").await == 0.0).await;
}

#[tokio::test]
async fn stalled_rest_bodies_fill_only_their_own_agents_share() {
    let rig = serve_two_agents("", "").await;
    let mut uploads = Vec::new();
    for call in ["POST /v1/action-operations", "POST /mcp"].repeat(70) {
        uploads.push(stall_upload(rig.address(), (call, KEY), MIB / 2, 10).await.unwrap());
    }
    let large = || rig.rest("POST /v1/action-operations", KEY).body(" ".repeat(MIB / 2));
    eventually(async || rig.pool_used("api_requests").await > 0.68).await;
    assert_eq!(answer(large()).await.1["error"]["code"], "overloaded");
    assert!(rig.pool_used("api_requests").await < 0.7);
    rig.assert_quiet_is_served().await;
}

#[tokio::test]
async fn a_disabled_agents_large_body_is_refused_unread() {
    let rig = serve_two_agents("", "").await;
    rig.site.run("agents disable a").unwrap();
    let mut upload = stall_upload(rig.address(), (CHAT, KEY), 32 * MIB, 0).await.unwrap();
    assert_eq!(status_on(&mut upload).await.unwrap(), 403);
    let record = rig.last_record().await;
    assert_eq!(record["policy_decision"]["reason_code"], "agent_disabled");
    assert_eq!(record["classification"]["inspected"], false);
    assert_eq!(rig.pool_used("model_requests").await, 0.0);
    // A client that sends all of its body before it reads gets the refusal too.
    let mut whole = stall_upload(rig.address(), (CHAT, KEY), 16 * MIB, 16 * MIB).await.unwrap();
    assert_eq!(status_on(&mut whole).await.unwrap(), 403);
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_call_with_no_token_gets_its_coded_denial_before_its_message_is_whole() {
    let rig = serve_two_agents("", "").await;
    let mut calls = JoinSet::new();
    for _ in 0..256 {
        let supervisor = rig.supervisor.clone();
        calls.spawn(async move { supervisor.stall_evaluation(None, 8 << 20, 20_000).await });
    }
    for code in calls.join_all().await {
        assert_eq!(code.unwrap(), "workload_identity_required");
    }
    rig.assert_quiet_is_served().await;
}

#[tokio::test]
async fn a_sandboxs_unfinished_messages_fill_only_its_agents_share() {
    let rig = serve_two_agents("", "").await;
    let mut calls = JoinSet::new();
    for _ in 0..60 {
        let supervisor = rig.supervisor.clone();
        let token = rig.site.gateway.token("a");
        calls.spawn(async move { supervisor.stall_evaluation(Some(&token), 8 << 20, 1000).await });
    }
    // No more than 31 of them fit into a share.
    for _ in 0..29 {
        assert_eq!(calls.join_next().await.unwrap().unwrap().unwrap(), "overloaded");
    }
    assert!((0.6..0.7).contains(&rig.pool_used("model_requests").await));
    rig.assert_quiet_is_served().await;
}

#[tokio::test]
async fn a_websockets_message_that_finds_no_room_gets_a_coded_denial() {
    let mut rig = serve_two_agents("", "").await;
    let governed = "    websocket_governance: {enabled: true}\n    request_timeout";
    rig.site.edit_config("    request_timeout", governed).unwrap();
    rig.restart().await;
    let upgrade = talon_standins::Request::post("a", "127.0.0.1", "/v1/responses", "");
    let upgrade = talon_standins::Request { method: "GET", ..upgrade };
    let upgrade = upgrade.header("sec-websocket-key", "a2V5").evaluation();
    let token = rig.site.gateway.token("a");
    let mut socket = rig.supervisor.open_socket(upgrade, Some(&token)).await.unwrap().unwrap();
    let _uploads = nearly_fill_request_share(&rig).await;

    let message = |input: &str| json!({"type": "response.create", "model": "o3", "input": input});
    // The denial then has to repeat a number of more than one byte.
    for _ in 0..130 {
        socket.send(&message("hi").to_string()).await.unwrap().unwrap();
    }
    let large = message(&"x".repeat(2 * MIB)).to_string();
    assert_eq!(socket.send(&large).await.unwrap().unwrap_err(), "overloaded");
}

#[tokio::test]
async fn the_calls_that_need_no_token_take_only_small_messages() {
    let mut rig = serve_two_agents("", "").await;
    let mut validate = async |bytes| {
        let request = talon_proto::ValidateConfigRequest {
            middleware_name: "x".repeat(bytes),
            ..Default::default()
        };
        let answer = rig.supervisor.client.validate_config(request).await;
        answer.map(|answer| answer.into_inner().valid).map_err(|status| status.code())
    };
    assert_eq!(validate(60_000).await, Ok(true));
    assert_eq!(validate(70_000).await, Err(tonic::Code::OutOfRange));
}

/// Gives the agent an export that is larger than a connection's buffers.
async fn with_long_history(rig: &Rig) {
    let tool = |number| json!({"name": format!("{number:a>60}"), "input_schema": {}});
    let tools: Vec<_> = (0..400).map(tool).collect();
    let body = json!({"model": "claude-haiku-4-5", "max_tokens": 10, "tools": tools});
    let request = talon_standins::Request::messages("a", body.to_string());
    for _ in 0..150 {
        assert_eq!(rig.evaluate(&request).await.reason_code, "");
    }
}

const EXPORT: &str = "GET /v1/evidence/export?format=ndjson";

#[tokio::test]
async fn unread_exports_leave_room_for_a_backup_and_for_others() {
    let rig = serve_two_agents("", "").await;
    with_long_history(&rig).await;
    let mut exports = Vec::new();
    let mut statuses = Vec::new();
    for _ in 0..16 {
        let mut export = leave_unread(rig.address(), EXPORT, KEY, "").await.unwrap();
        statuses.push(status_on(&mut export).await.unwrap());
        exports.push(export);
    }
    assert_eq!(statuses, [&[200; 9][..], &[503; 7]].concat());
    rig.site.run("backup --output backup").unwrap();
    assert_eq!(rig.rest(EXPORT, QUIET_KEY).send().await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_stalled_download_list_or_feed_ends_and_does_not_look_whole() {
    let rig = serve_two_agents("", "--write-timeout-seconds 3").await;
    with_long_history(&rig).await;
    let list = "GET /v1/evidence?limit=1000";
    let feed = "GET /v1/events?after=0";
    for (call, pool) in [(EXPORT, "downloads"), (list, "replies"), (feed, "replies")] {
        let mut download = leave_unread(rig.address(), call, KEY, "").await.unwrap();
        assert_eq!(status_on(&mut download).await.unwrap(), 200);
        eventually(async || rig.pool_used(pool).await > 0.0).await;
        eventually(async || rig.pool_used(pool).await == 0.0).await;
        assert!(download.read_to_end(&mut Vec::new()).await.is_err());
    }
}
