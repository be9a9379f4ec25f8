//! Tests sources that others wrote: servers built with the official SDKs, the reference file server, and
//! an OAuth issuer.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;

use super::*;

const TESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../replay-tests");

fn in_node_folder(name: &str) -> String {
    let folder =
        std::env::var("LANE_NODE").expect("LANE_NODE names where replay-tests/node is installed");
    format!("{folder}/{name}")
}

/// A server built with one of the SDKs, and the calls to make of it.
struct Sdk {
    command: [String; 2],
    calls: &'static str,
}

fn typescript() -> Sdk {
    Sdk {
        command: ["node".into(), in_node_folder("desk.mjs")],
        calls: include_str!("calls/typescript.json"),
    }
}

fn python() -> Sdk {
    let python = std::env::var("LANE_PYTHON").expect("LANE_PYTHON names the lane's interpreter");
    Sdk {
        command: [python, format!("{TESTS}/python/serve_desk.py")],
        calls: include_str!("calls/python.json"),
    }
}

/// A program that serves on loopback, and has printed its URL. Dropping it kills it.
struct Listening {
    child: Child,
    url: String,
}

impl Listening {
    fn start(command: &[String], more: &[&str]) -> Self {
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .args(more)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let url = lines.find(|line| line.starts_with("http://")).expect("the server starts");
        Self { child, url }
    }
}

impl Drop for Listening {
    fn drop(&mut self) {
        // A failure means that the process is gone already.
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

fn allow(site: &Site, command: &[String]) {
    let entry = json!(command.iter().map(|word| format!("'{word}'")).collect::<Vec<_>>().join(" "));
    site.edit_config("gateway:", &format!("mcp: {{allowed_commands: [{entry}]}}\ngateway:"))
        .unwrap();
}

/// Serves the SDK's server as the source `desk`, which these keys lead to, and tries each of its tools.
async fn try_tools(sdk: &Sdk, source: &str) -> Desk {
    let source = format!("{source}, tools: ['*'], timeout: 1m");
    let site =
        site("{}", &agent_with(&source, "fail: {source: desk, errors_mean_no_effect: true}", ""));
    allow(&site, &sdk.command);
    let desk = serve(site).await;
    desk.until_listed("count").await;
    assert_eq!(desk.admin("GET /v1/sources").await, json!({ "changes": [], "problems": [] }));

    for call in serde_json::from_str::<Vec<Value>>(sdk.calls).unwrap() {
        let result =
            desk.call_in("", call["tool"].as_str().unwrap(), call["arguments"].clone()).await;
        let expected =
            if call["fits"] == true { "succeeded" } else { "action_schema_invalid error" };
        assert_eq!(told(&result), expected, "{call}: {result}");
    }
    let picture = desk.call_in("", "picture", json!({})).await;
    assert_eq!(picture["content"][0]["data"].as_str().unwrap().len(), 900_000);
    assert_eq!(told(&desk.call_in("", "fail", json!({})).await), "failed attempt_failed error");
    let asked = desk.call_in("", "ask", json!({})).await;
    assert_eq!(told(&asked), "failed mcp_input_required error", "{asked}");

    desk.call_in("", "add_tool", json!({})).await;
    // The refusals and failures above need attention too.
    let tool_changes = json!("tool_changes");
    eventually(async || desk.attention().await.as_array().unwrap().contains(&tool_changes)).await;
    desk.site.run("actions accept later").unwrap();
    assert_eq!(text_in(&desk.call_in("", "later", json!({})).await), "later");
    desk
}

async fn counts(desk: &Desk, sessions: &[&str]) -> Vec<String> {
    let mut counts = Vec::new();
    for session in sessions {
        counts.push(text_in(&desk.call_in(session, "count", json!({})).await).into());
    }
    counts
}

async fn try_as_a_program(sdk: Sdk) {
    let mut desk = try_tools(&sdk, &format!("command: {}", json!(sdk.command))).await;
    assert_eq!(counts(&desk, &["", "flow", "flow", ""]).await, ["1", "1", "2", "2"]);
    desk.stop().await;
}

#[tokio::test]
#[ignore = "needs Node.js with the official SDK; .ci/run runs it"]
async fn sdk_lane_a_typescript_server_runs_as_a_program() {
    try_as_a_program(typescript()).await;
}

#[tokio::test]
#[ignore = "needs Python with the official SDK; .ci/run runs it"]
async fn sdk_lane_a_python_server_runs_as_a_program() {
    try_as_a_program(python()).await;
}

#[tokio::test]
#[ignore = "needs Node.js with the official SDK; .ci/run runs it"]
async fn sdk_lane_a_remote_typescript_server_keeps_its_sessions_until_it_restarts() {
    let sdk = typescript();
    let server = Listening::start(&sdk.command, &["--port", "0"]);
    let desk = try_tools(&sdk, &format!("url: '{}'", server.url)).await;
    assert_eq!(counts(&desk, &["", "flow", "flow", ""]).await, ["1", "1", "2", "2"]);
    let port = reqwest::Url::parse(&server.url).unwrap().port().unwrap().to_string();
    drop(server);
    let _restarted = Listening::start(&sdk.command, &["--port", &port]);
    assert_eq!(counts(&desk, &["flow", "flow"]).await, ["1", "2"]);
}

#[tokio::test]
#[ignore = "needs Python with the official SDK; .ci/run runs it"]
async fn sdk_lane_a_remote_python_server_is_a_source() {
    let sdk = python();
    let server = Listening::start(&sdk.command, &["--port", "0"]);
    let desk = try_tools(&sdk, &format!("url: '{}'", server.url)).await;
    assert_eq!(counts(&desk, &["", ""]).await, ["1", "2"]);
}

#[tokio::test]
#[ignore = "needs Node.js with the reference servers; .ci/run runs it"]
async fn sdk_lane_the_reference_file_server_writes_back_the_file_that_it_read() {
    const TICKET: &str =
        "From: Ana <ana@example.org>\nRefund to DE89 3704 0044 0532 0130 00, please.\n";
    let program = in_node_folder("node_modules/.bin/mcp-server-filesystem");
    let source = format!("command: ['{program}', ./tickets], tools: ['*'], timeout: 1m");
    let definitions = "move_file: {source: desk, errors_mean_no_effect: true}";
    let baseline = "{defaults: {pii_action: redact, pseudonyms: true}}";
    let site = site(
        baseline,
        &agent_with(&source, definitions, &finance_approves("write_file, edit_file")),
    );
    allow(&site, &[program]);
    site.write("agents/a/tickets/7.txt", TICKET).unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    let photo: Vec<u8> = std::iter::repeat_with(|| random.u8(..)).take(900_000).collect();
    site.write("agents/a/tickets/7.png", &photo).unwrap();
    let mut desk = serve(site).await;
    desk.until_listed("read_text_file").await;
    let path = |name: &str| desk.site.path(&format!("agents/a/tickets/{name}"));

    let read = desk.call_in("flow", "read_text_file", json!({ "path": path("7.txt") })).await;
    assert!(!read.to_string().contains("ana@example.org"), "{read}");
    let write = json!({ "path": path("7.txt"), "content": format!("{}Closed.", text_in(&read)) });
    let pending = desk.call_in("flow", "write_file", write).await;
    desk.decide(&desk.approver("lead", "finance"), approval(&pending), "approve").await;
    assert_eq!(told(&desk.finish(&pending).await), "succeeded");
    assert_eq!(desk.site.read("agents/a/tickets/7.txt").unwrap(), format!("{TICKET}Closed."));

    let shown = desk.call_in("flow", "read_media_file", json!({ "path": path("7.png") })).await;
    assert!(shown["content"][0]["data"] == base64::prelude::BASE64_STANDARD.encode(&photo));
    let moved = json!({ "source": path("8.txt"), "destination": path("9.txt") });
    assert_eq!(
        told(&desk.call_in("flow", "move_file", moved).await),
        "failed attempt_failed error"
    );
    desk.stop().await;
}

#[tokio::test]
#[ignore = "needs Node.js with oidc-provider; .ci/run runs it"]
async fn sdk_lane_a_real_issuer_gives_tokens_for_the_source_and_they_are_renewed() {
    let issuer = Listening::start(&["node".into(), in_node_folder("issuer.mjs")], &[]);
    for method in ["client_secret_basic", "client_secret_post"] {
        let server = ToolServer::start(vec![text_tool("note", "")]).await.unwrap();
        let oauth = format!(
            "token_url: '{}/token', client_id: 'talon:{method}', secret_name: client, scopes: [tickets], auth_method: {method}",
            issuer.url
        );
        let site = site(
            "{}",
            &agent_with(&format!("{}, oauth: {{{oauth}}}", all_tools_of(&server)), "", ""),
        );
        site.run("secrets set client a+b/c=d%e:f").unwrap();
        let desk = serve(site).await;
        desk.until_listed("note").await;
        let next_token = async || {
            assert_eq!(told(&desk.call_in("", "note", json!({})).await), "succeeded");
            server.served().calls.pop().unwrap().1
        };

        let first = next_token().await;
        let claims = BASE64_URL_SAFE_NO_PAD.decode(first.split('.').nth(1).unwrap()).unwrap();
        let claims: Value = serde_json::from_slice(&claims).unwrap();
        assert_eq!([&claims["aud"], &claims["scope"]], [&*server.url, "tickets"]);
        eventually(async || next_token().await != first).await;
        assert_eq!(server.served().opened, 1);
    }
}
