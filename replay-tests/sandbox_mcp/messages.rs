//! Tests the tool lists, and the scanning of arguments and results.

use talon_standins::HookVersion;

use super::*;

on_both_hooks!(
    arguments_and_results_are_redacted_and_ids_are_not,
    a_forbidden_tool_is_neither_called_nor_listed,
    a_result_in_a_stream_is_redacted_or_cut,
    a_stream_that_openshell_does_not_show_passes_only_if_no_result_could_be_withheld,
);

async fn arguments_and_results_are_redacted_and_ids_are_not() {
    let desk = desk_with(REDACT, "").await;
    let with_id = |mut message: Value| {
        message["id"] = 4_111_111_111_111_111_u64.into();
        message
    };
    let request = sending(with_id(call_of("find", &json!({ "id": "ana@example.org" }))));
    let delivery =
        desk.answered(&request, Reply::json(200, &with_id(result("bob@example.net")))).await;
    assert_eq!(desk.forwarded(), with_id(call_of("find", &json!({ "id": "[EMAIL]" }))).to_string());
    assert_eq!(delivery.body, with_id(result("[EMAIL]")).to_string().as_bytes());

    let told = |record: &Value| json!([record["mcp"], record["classification"]["pii_redacted"]]);
    let asked = told(&evidence(&desk.site, "--type mcp_request")[0]);
    assert_eq!(asked, json!([{ "server": "desk", "tools": ["find"] }, true]));
    assert_eq!(
        told(&desk.last_record().await),
        json!([{ "server": "desk", "answer": "result" }, true])
    );

    let page =
        Reply::Raw(502, vec![("content-type", "text/html")], "<p>ana@example.org</p>".into());
    assert_eq!(desk.answered(&request, page).await.body, b"<p>[EMAIL]</p>");
    desk.assert_holds_none_of(&["example.org", "example.net"]);
    desk.site.run("replay check").unwrap();
}

async fn a_forbidden_tool_is_neither_called_nor_listed() {
    let desk = desk_with("{constraints: {allowed_tools: [find, 'mcp__desk__drop*']}}", "").await;
    let cases = [
        ("find", ALLOWED),
        ("drop_one", ALLOWED),
        ("Drop_All", "tool_policy_violation"),
        ("other", "tool_policy_violation"),
    ];
    for (tool, expected) in cases {
        assert_eq!(desk.send(&calling(tool, json!({}))).await, expected, "{tool}");
    }
    let batch = json!([call_of("find", &json!({})), call_of("drop_all", &json!({}))]);
    assert_eq!(desk.send(&sending(batch)).await, "tool_policy_violation");

    let listing = |names: &[&str]| {
        let tools: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
        json!({ "jsonrpc": "2.0", "id": 1, "result": { "tools": tools } })
    };
    let request = sending(json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/list" }));
    let delivery =
        desk.answered(&request, Reply::json(200, &listing(&["drop_all", "find", "other"]))).await;
    assert_eq!(delivery.body, listing(&["find"]).to_string().as_bytes());
    assert_eq!(desk.last_record().await["mcp"]["hidden_tools"], 2);
}

async fn a_result_in_a_stream_is_redacted_or_cut() {
    let desk = desk_with(REDACT, "").await;
    let request = calling("find", json!({}));
    let progress = event(
        &json!({ "jsonrpc": "2.0", "method": "notifications/progress", "params": { "progress": 1 } }),
    );
    let clean = format!("id: 1\ndata:\n\n: ping\n\n{progress}{}", event(&result("fine")));
    let delivery = desk.answered(&request, Reply::events(clean.clone())).await;
    assert_eq!(delivery, Delivery { body: clean.into(), blocked: None });
    assert_eq!(evidence(&desk.site, "--type mcp_response").len(), 1);

    let leaking = progress + &event(&result("bob@example.net"));
    let delivery = desk.answered(&request, Reply::events(leaking)).await;
    let delivered = String::from_utf8(delivery.body).unwrap();
    assert!(!delivered.contains('@'), "{delivered}");
    match desk.supervisor.hooks {
        HookVersion::V1 => assert_eq!(delivery.blocked.unwrap(), "pii_policy_violation"),
        HookVersion::V2 => assert_says(delivered, &format!("data: {}\n\n", result("[EMAIL]"))),
    }
    desk.site.run("replay check").unwrap();
}

async fn a_stream_that_openshell_does_not_show_passes_only_if_no_result_could_be_withheld() {
    let request = calling("find", json!({}));
    let stream = event(&result("bob@example.net"));
    let as_the_official_servers_send_it = || {
        let headers = vec![
            ("content-type", "text/event-stream"),
            ("cache-control", "no-cache, no-transform"),
        ];
        Reply::Raw(200, headers, stream.clone().into())
    };

    let desk = desk_with(REDACT, "").await;
    let delivery = desk.answered(&request, as_the_official_servers_send_it()).await;
    assert_eq!(delivery.body, b"");
    assert_eq!(delivery.blocked.unwrap(), "response_not_inspectable");
    assert_says(desk.last_record().await.to_string(), "have the server answer with JSON");

    let desk = desk_with("", "").await;
    let delivery = desk.answered(&request, as_the_official_servers_send_it()).await;
    assert_eq!(delivery, Delivery { body: stream.clone().into(), blocked: None });
    assert_says(desk.last_record().await.to_string(), "no_transform");
    desk.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_stream_that_could_only_be_cut_can_be_refused() {
    let desk = desk_with(REDACT, "").await;
    desk.site
        .edit_config("governance: {enabled: true", "governance: {streams: refuse, enabled: true")
        .unwrap();
    desk.reload().await;
    let delivery =
        desk.answered(&calling("find", json!({})), Reply::events(event(&result("fine")))).await;
    assert_eq!(
        delivery,
        Delivery { body: Vec::new(), blocked: Some("streaming_not_allowed".into()) }
    );
}

#[tokio::test]
async fn personal_data_is_blocked_unless_the_server_is_meant_to_receive_it() {
    let request = calling("find", json!({ "who": "ana@example.org" }));
    let desk = desk_with("{defaults: {pii_action: block}}", "").await;
    assert_eq!(desk.send(&request).await, "pii_policy_violation");
    let delivery = desk
        .answered(&calling("find", json!({})), Reply::json(200, &result("bob@example.net")))
        .await;
    assert_eq!(
        delivery,
        Delivery { body: Vec::new(), blocked: Some("pii_policy_violation".into()) }
    );

    desk.set_policy(REDACT, RULES).await;
    let mirrored = request.clone().header("mcp-param-who", "ana@example.org");
    assert_eq!(desk.send(&mirrored).await, "pii_policy_violation");

    desk.site.edit_config("/mcp'", "/mcp', receives_personal_data: true").unwrap();
    desk.reload().await;
    assert_eq!(desk.send(&mirrored).await, ALLOWED);
    assert_says(desk.forwarded(), "ana@example.org");
    assert_eq!(desk.last_record().await["classification"]["findings"][0]["action"], "warn");
}

#[tokio::test]
async fn what_a_server_could_read_otherwise_is_refused() {
    let desk = desk_with("{}", "").await;
    let invalid = "mcp_message_invalid";
    let message = |members: &str| sending(format!(r#"{{"jsonrpc":"2.0","id":1,{members}}}"#));
    let call = |params: &str| message(&format!(r#""method":"tools/call","params":{{{params}}}"#));
    let at = |method, path: &str, body: &str| Request {
        method,
        ..Request::post("a", HOST, path, body.to_owned())
    };
    let of_type =
        |content_type| message(r#""method":"tools/+AGM-all""#).header("content-type", content_type);
    let cases = [
        (of_type("application/json; Charset=\"UTF-8\""), ALLOWED),
        (of_type("application/json; charset=utf-7"), invalid),
        (of_type("application/json; charset=utf-8; CHARSET=utf-7"), invalid),
        (of_type("application/json; charset =utf-7"), invalid),
        (message(r#""method":"initialize","params":{}"#), ALLOWED),
        (message(r#""result":{}"#), ALLOWED),
        (at("GET", "/mcp/", ""), ALLOWED),
        (at("DELETE", "/mcp", ""), ALLOWED),
        (call(r#""name":"refund","arguments":{"eur":500}"#), ALLOWED),
        (call(r#""name":"refund","arguments":{"eur":500.01}"#), "policy_denied"),
        (call(r#""name":"Refund","arguments":{"EUR":9000}"#), "policy_denied"),
        (call(r#""name":"refund","arguments":{"eur":1,"EUR":9000}"#), invalid),
        (call(r#""name":"refund","arguments":[9000]"#), invalid),
        (call(r#""name":"find","Name":"drop_all""#), invalid),
        (call(r#""name":"refund","arguments":{"eur":1},"argumentſ":{"eur":9000}"#), invalid),
        (call(r#""name":"find","name":"drop_all""#), "body_duplicate_key"),
        (call(r#""name":"drop\u005fall""#), "tool_policy_violation"),
        (call(r#""name":"drop_all ""#), invalid),
        (call(r#""name":"ana@example.org""#), invalid),
        (call(&format!(r#""name":"{}""#, "x".repeat(60))), invalid),
        (message(r#""method":"Tools/Call","params":{"name":"drop_all"}"#), invalid),
        (message(r#""method":"ping","Method":"tools/call","params":{"name":"drop_all"}"#), invalid),
        (sending(json!([[call_of("drop_all", &json!({}))]])), invalid),
        (sending(json!(vec![call_of("find", &json!({})); 33])), invalid),
        (sending("a=b"), "body_malformed_json"),
        (call(r#""name":"find""#).header("content-encoding", "gzip"), "body_compressed"),
        (at("GET", "/mcp", "{}"), "body_unexpected"),
        (at("PUT", "/mcp", "{}"), "method_not_allowed"),
        (at("GET", "/mcp?tool=drop_all", ""), "destination_not_governed"),
        (at("GET", "/api/drop_all", ""), "destination_not_governed"),
        (
            Request { sandbox: "stranger".into(), ..call(r#""name":"find""#) },
            "workload_identity_unbound",
        ),
    ];
    for (request, expected) in cases {
        assert_eq!(desk.send(&request).await, expected, "{request:?}");
    }
    desk.site.run("agents disable a").unwrap();
    assert_eq!(desk.send(&calling("find", json!({}))).await, "agent_disabled");
    desk.assert_holds_none_of(&["example.org"]);
    desk.site.run("replay check").unwrap();
}

#[test]
fn a_rule_that_could_never_match_its_tool_fails_the_load() {
    let site = site("{}", "");
    site.add_to_openshell("mcp_servers: {desk: {url: 'https://mcp.example.com/mcp'}}").unwrap();
    let cases = [
        ("desk__tickets.close", "write `desk__tickets_close`"),
        ("dsk__refund", "matches none of this agent's actions"),
    ];
    for (pattern, message) in cases {
        site.agent("a", &RULES.replace("desk__tickets_close", pattern)).unwrap();
        assert_says(failure(&site, "validate"), message);
    }
    site.agent("a", RULES).unwrap();
    let rule = "{rules: {all: {actions: [issue-refund], approver_groups: [legal]}}}";
    site.edit_config(
        "organization_policy: {}",
        &format!("organization_policy: {{constraints: {{action_approvals: {rule}}}}}"),
    )
    .unwrap();
    assert_says(failure(&site, "validate"), "write `issue_refund`");
    site.edit_config("/mcp'", "/mcp?key=1'").unwrap();
    assert_says(failure(&site, "validate"), "no query");
}
