//! Makes a history with every kind of event, from which the golden log is made.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use talon_standins::{
    Destination, Dialect, GatewayApi, HookVersion, Outcome, Principal, Provider, Reply, ToolServer,
    Turn,
};

use super::*;
use crate::actions::{FORTY, KEY};
use crate::detection::analyzer::{Analyzer, Behaviour};

pub(super) async fn tell() -> Desk {
    let (site, payments) = Desk::site(FINANCE).await;
    let provider = Provider::start().await.unwrap();
    let receiver = Destination::start().await.unwrap();
    site.proxy_to("openai", provider.address, "").unwrap();
    site.govern_responses("").unwrap();
    let names =
        "  models: {fast: {targets: [{provider: openai, model: gpt-4o-mini}]}}\n  providers:\n";
    site.edit_config("  providers:\n", names).unwrap();
    site.add_to_openshell("self_destination: {hosts: [talon.internal]}").unwrap();
    site.add_to_openshell("interceptor: {enabled: true, on_bypass: amend}").unwrap();
    site.add_to_openshell("mcp_servers: {desk: {url: 'https://mcp.example.com/mcp'}}").unwrap();
    site.edit_config(
        "gateway:\n",
        &format!("webhooks: [{{url: '{}', secret_name: openai-key, events: [log.checkpoint]}}]\ngateway:\n", receiver.url),
    )
    .unwrap();
    site.agent("b", "").unwrap();
    let mut desk = Desk { rig: Rig::on(site).await, payments };
    desk.provider = provider;
    eventually(async || receiver.count() == 1).await;
    let told: Value = serde_json::from_slice(&receiver.received()[0].body).unwrap();
    desk.site.write("kept", told["data"]["checkpoint"].as_str().unwrap()).unwrap();

    calls(&desk).await;
    call_of_many_parts(&desk).await;
    batch_and_names(&desk).await;
    detectors_and_files(&desk).await;
    operations(&desk).await;
    run(&desk).await;
    labelled_sandbox(&desk).await;
    wildcard_tools(&desk).await;
    flow_story::tell(&desk).await;
    people_story::tell(&desk).await;
    desk.site.write("ocsf.log", denial("b", 1).to_string()).unwrap();
    desk.site.write("agents/b/agent.talon.yaml", "agent: [").unwrap();
    desk.admin("POST /v1/config/reload").await;
    std::fs::remove_dir_all(desk.site.path("agents/b")).unwrap();
    desk.reload().await;
    refusals(&desk).await;
    let commands = "audit import-external --file ocsf.log, agents disable a, agents enable a, agents bind a job, agents unbind a job, \
                    secrets set spare value, secrets delete spare, session complete flow, keys rotate";
    for words in commands.split(", ") {
        desk.site.run(words).unwrap();
    }
    for _ in 0..101 {
        desk.send_with(&ask("hello"), None).await;
    }
    desk.stop().await;
    custody_story::tell(&mut desk).await;
    for words in [
        "backup --output backup",
        "restore backup --replace",
        "approver revoke lead",
        "log verify --since kept",
    ] {
        desk.site.run(words).unwrap();
    }
    desk
}

/// Brings about so many refusals that the last ones are only counted.
async fn refusals(desk: &Desk) {
    answer(desk.rest("GET /v1/sessions", "guess")).await;
    answer(desk.rest("POST /console/sign-in", "").body("key=guess")).await;
    desk.site.run("agents disable a").unwrap();
    for _ in 0..102 {
        let request = desk.rest("POST /v1/proxy/openai/v1/chat/completions", KEY);
        answer(request.header("x-talon-session-id", "flood").body("{}")).await;
    }
    desk.site.run("agents enable a").unwrap();
}

async fn calls(desk: &Desk) {
    desk.set_rules("{defaults: {pii_action: redact, response_pii_action: redact, daily_cost: 0.0009, retry: {max_attempts: 1, initial_backoff: 1ms}}}", FINANCE).await;
    let proxied = async |text: &str| {
        let request = desk
            .rest("POST /v1/proxy/openai/v1/chat/completions", KEY)
            .header("x-talon-session-id", "flow");
        answer(request.body(talon_standins::samples::chat("gpt-4o-mini", text))).await.0
    };
    for status in [503, 503] {
        desk.provider.will(Reply::json(status, &json!({})));
    }
    assert_eq!(proxied("hello").await, 503);
    desk.provider.will(Turn { usage: Some((20, 1300)), ..Turn::saying(&["ask ben@example.org"]) });
    assert_eq!([proxied("write to ana@example.org").await, proxied("again").await], [200, 403]);

    let unknown = Request::messages("a", "{}").evaluation();
    let token = desk.site.gateway.token("a");
    let mut stage = desk
        .supervisor
        .begin_response((&unknown, Some(&token)), 200, [("content-type", "application/json")])
        .await
        .unwrap();
    stage.send(br#"{"choices":[{"text":"ben@example.org"}]}"#).await.unwrap();
    stage.finish().await.unwrap();
    desk.evaluate(&Request::post("a", "talon.internal", "/v1/action-operations", "{}")).await;
}

/// Calls whose records have a scanner, its failure, a rule on trial and attached files.
async fn detectors_and_files(desk: &Desk) {
    let analyzer = Analyzer::start().await;
    let scanner = format!("{}\n", analyzer.block(", engine_version: '2.2'"));
    desk.site.edit_config("agents_dir:", &format!("{scanner}agents_dir:")).unwrap();
    let baseline = "{defaults: {pii_action: redact}, constraints: {pii_in_pdf: deny}, trial_entities: [date_of_birth]}";
    desk.set_rules(baseline, FINANCE).await;
    let proxied = async |content: Value| {
        let body =
            json!({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": content}]});
        answer(desk.rest("POST /v1/proxy/openai/v1/chat/completions", KEY).json(&body)).await.0
    };
    let file = |bytes: &str| json!([{"type": "file", "file": {"file_data": BASE64_STANDARD.encode(bytes)}}]);
    desk.provider.will(Turn::saying(&["She is in Lisbon."]));
    assert_eq!(proxied(file("Zoë Müller, date of birth 14 March 1985")).await, 200);
    assert_eq!(proxied(file("%PDF-1.7 and no more")).await, 403);
    analyzer.will(Behaviour::Answers(axum::http::StatusCode::BAD_GATEWAY, json!({})));
    assert_eq!(proxied("Something new.".into()).await, 502);
    desk.site.edit_config(&scanner, "").unwrap();
    desk.set_rules(REDACT, FINANCE).await;
}

/// A call whose record has a service tier, another model than it asked for, side work, fees and a stand-in.
async fn call_of_many_parts(desk: &Desk) {
    desk.set_rules(REDACT, FINANCE).await;
    let reply = json!({
        "model": "gpt-5.4-mini-2026-03-17",
        "service_tier": "priority",
        "output": [{ "type": "web_search_call" }, { "type": "image_generation_call" }],
        "usage": { "input_tokens": 900, "output_tokens": 70 },
        "tool_usage": { "image_gen": { "input_tokens": 30, "output_tokens": 400 } },
    });
    desk.provider.will(Reply::json(200, &reply));
    let body = json!({
        "model": "gpt-5.4",
        "service_tier": "priority",
        "tools": [{ "type": "web_search_preview" }, { "type": "image_generation" }],
    });
    let request = desk.rest("POST /v1/proxy/openai/v1/responses", KEY);
    let request = request.header("x-talon-session-id", "flow");
    let request = request.header("x-talon-agent-id", "user:42");
    assert_eq!(answer(request.body(body.to_string())).await.0, 200);
}

/// A batch whose cost is deferred and then settled, a file that is no one's, and calls to the root address.
async fn batch_and_names(desk: &Desk) {
    desk.set_rules("{constraints: {enabled_routes: [batches, files]}}", FINANCE).await;
    let send = async |call: &str, body: String| {
        answer(desk.rest(call, KEY).header("x-talon-session-id", "flow").body(body)).await.0
    };
    let params = json!({ "model": "gpt-4o-mini", "max_tokens": 100 });
    let usage = json!({ "input_tokens": 900, "output_tokens": 70 });
    desk.provider.will(Reply::json(200, &json!({ "id": "b1" })));
    desk.provider.will(Reply::json(200, &json!({ "result": { "message": { "usage": usage } } })));
    let batch = json!({ "requests": [{ "params": params }] }).to_string();
    let chat = |model| talon_standins::samples::chat(model, "hello");
    let calls = [
        ("POST /v1/proxy/openai/v1/messages/batches", batch, 200),
        ("GET /v1/proxy/openai/v1/messages/batches/b1/results", String::new(), 200),
        ("GET /v1/proxy/openai/v1/files/f1", String::new(), 403),
        ("POST /v1/proxy/openai/v1/audio/speech", "{}".into(), 403),
        ("POST /v1/chat/completions", chat("fast"), 200),
        ("POST /v1/chat/completions", chat("slow"), 404),
        ("GET /v1/models", String::new(), 200),
    ];
    for (call, body, status) in calls {
        assert_eq!(send(call, body).await, status, "{call}");
    }
}

async fn operations(desk: &Desk) {
    let lead = desk.approver("lead", "finance");
    let approval = desk.request("op-1").await;
    desk.establish("op-1", r#"{"order":"A-1","eur":400}"#).await;
    desk.decide(&desk.approver("guest", "sales"), &approval, "approve").await;
    desk.decide(&lead, &approval, "approve").await;
    desk.attempt_with_unknown_outcome("op-1").await;
    desk.reconcile(&lead, "op-1", "succeeded").await;
    desk.request("op-2").await;
    desk.site.run("audit erase --operation op-2").unwrap();
    desk.set_rules(REDACT, "").await;
    desk.establish("op-3", FORTY).await;
    desk.site.run("agents disable a").unwrap();
    desk.claim("op-3").await;
    desk.site.run("agents enable a").unwrap();
    desk.agent("POST op-3/cancel").await;
}

async fn run(desk: &Desk) {
    desk.set_rules(REDACT, "plan_review: {approver_groups: [leads]}").await;
    for turn in [Turn::saying(&["Refund it"]), Turn::calling("refund", &[FORTY])] {
        desk.provider.will(turn);
    }
    let id = desk.start_run("gpt-4o-mini").await;
    let approval = desk.awaited(&id, "waiting_for_plan_approval").await;
    desk.decide(&desk.approver("planner", "leads"), &approval, "approve").await;
    desk.ended(&id).await;
    let erased = desk.start_run("gpt-4o-mini").await;
    desk.awaited(&erased, "waiting_for_plan_approval").await;
    desk.site.run(&format!("audit erase --session {erased}")).unwrap();
    answer(desk.mcp("{")).await;
}

/// A sandbox is created, gets a redacted stream, has an MCP call approved, and is deleted.
async fn labelled_sandbox(desk: &Desk) {
    let rules = "rules: {closing: {actions: [desk__close], approver_groups: [support]}}";
    let file = format!("    claimable_by: {{roles: [dev]}}\npolicies: {{approvals: {{{rules}}}}}");
    desk.site.agent("c", &file).unwrap();
    desk.reload().await;
    let gateway = GatewayApi::start(&desk.supervisor, &desk.site.gateway).await.unwrap();
    let developer = Principal::user("developer", "dev");
    let request =
        json!({ "name": "job", "labels": { "talon-agent": "c" }, "spec": { "policy": {} } });
    gateway.create(&Principal::user("stranger", ""), request.clone()).await.unwrap().unwrap_err();
    let by_address = json!({ "proposedRule": { "endpoints": [{ "host": "203.0.113.9" }] } });
    gateway.propose("EditDraftChunk", &developer, by_address).await.unwrap().unwrap_err();
    let sandbox = gateway.create(&developer, request).await.unwrap().unwrap();

    let mut supervisor = desk.supervisor.clone();
    supervisor.hooks = HookVersion::V2;
    let token = desk.site.gateway.token(&sandbox);
    let exchange = async |request: &Request| {
        supervisor.exchange(request, Some(&token), &desk.provider).await.unwrap().0
    };
    desk.provider.will(Turn::saying(&["ana@exa", "mple.org"]));
    let streamed = Dialect::Chat.request("hi", true).2.to_string();
    let streamed = Request::post(&sandbox, "127.0.0.1", "/v1/chat/completions", streamed);
    assert_eq!(exchange(&streamed).await, Outcome::Forwarded);

    let params = json!({ "name": "close", "arguments": { "by": "ana@example.org" } });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let call = Request::post(&sandbox, "mcp.example.com", "/mcp", call.to_string());
    assert_eq!(exchange(&call).await, Outcome::Denied("approval_pending".into()));
    let waiting = desk.admin("GET /v1/approvals?agent_id=c").await;
    desk.decide(
        &desk.approver("support-lead", "support"),
        waiting[0]["id"].as_str().unwrap(),
        "approve",
    )
    .await;
    desk.provider.will(Reply::json(200, &json!({ "jsonrpc": "2.0", "id": 1, "result": {} })));
    assert_eq!(exchange(&call).await, Outcome::Forwarded);
    gateway.delete(&developer, &sandbox).await.unwrap();
}

/// Tools from `tools`: a pseudonym that comes back, a repeated call, an image, and a tool that asks for
/// input. The two other sources never answer, and are there for the generation.
async fn wildcard_tools(desk: &Desk) {
    let tool = |name| json!({ "name": name, "inputSchema": { "type": "object", "properties": { "to": {} } } });
    let server = ToolServer::start(vec![tool("read"), tool("send")]).await.unwrap();
    let url = &server.url;
    let file = format!(
        "policies:
  data_classification: {{pseudonyms: true}}
  approvals: {{rules: {{sending: {{actions: [send], approver_groups: [finance]}}}}}}
actions:
  sources:
    desk: {{url: '{url}', tools: ['*'], read_only: [read], errors_mean_no_effect: true}}
    local: {{command: ['false', private], tools: [none]}}
    remote: {{url: '{url}', tools: [none], oauth: {{token_url: '{url}', client_id: d, secret_name: unset}}}}"
    );
    desk.site.edit_config("gateway:\n", "mcp: {allowed_commands: ['false']}\ngateway:\n").unwrap();
    desk.site.agent("d", &file).unwrap();
    desk.site.run("secrets set d-talon-key key-of-d").unwrap();
    desk.reload().await;
    eventually(async || desk.admin("GET /v1/actions?agent_id=d").await[1].is_object()).await;
    let call = async |name: &str, arguments: Value| {
        let params = json!({ "name": name, "arguments": arguments });
        let message =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let request = desk
            .rest("POST /mcp", "key-of-d")
            .header("accept", "application/json, text/event-stream");
        answer(request.json(&message)).await.1["result"].take()
    };

    let image = json!({ "type": "image", "mimeType": "image/png", "data": "////".repeat(200) });
    let content = json!([{ "type": "text", "text": "ana@example.org" }, image]);
    server.served().script.push_back(json!({ "result": { "content": content } }));
    let arguments = json!({ "to": call("read", json!({})).await["content"][0]["text"] });
    call("send", arguments.clone()).await;
    let pending = call("send", arguments.clone()).await;
    let approval = pending["structuredContent"]["approvalId"].as_str().unwrap();
    desk.decide(&desk.approver("sender", "finance"), approval, "approve").await;
    server.served().script.push_back(json!({ "error": { "code": -32021, "message": "no" } }));
    assert_eq!(call("send", arguments).await["structuredContent"]["code"], "mcp_input_required");
    assert_eq!(server.served().calls[1].0["arguments"]["to"], "ana@example.org");
}
