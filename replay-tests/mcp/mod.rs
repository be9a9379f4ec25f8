//! Tests Talon as an MCP server, at `/mcp`.

mod outcomes;
#[cfg(target_os = "linux")]
mod programs;
mod pseudonyms;
mod real_servers;
mod repeats;
mod sdks;
mod sessions;
mod sources;
mod wildcards;

use serde_json::{Value, json};
use talon_standins::{Destination, Site, ToolServer};

use crate::actions::{Desk, FINANCE, FORTY, KEY};
use crate::rig::*;

impl Rig {
    pub(crate) fn mcp(&self, body: impl ToString) -> reqwest::RequestBuilder {
        let request =
            self.rest("POST /mcp", KEY).header("accept", "application/json, text/event-stream");
        request.header("content-type", "application/json").body(body.to_string())
    }

    async fn rpc(&self, method: &str, params: &str) -> Value {
        let (status, mut body) =
            answer(self.mcp(format!(
                r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#
            )))
            .await;
        assert!(status == 200 && body["result"].is_object(), "{status} {body}");
        body["result"].take()
    }

    async fn tools(&self) -> Vec<String> {
        self.rpc("tools/list", "{}").await["tools"]
            .as_array()
            .unwrap()
            .iter()
            .map(|tool| tool["name"].as_str().unwrap().into())
            .collect()
    }

    /// Calls a tool under the operation `id`. An empty `id` names no operation.
    async fn call(&self, tool: &str, arguments: &str, id: &str) -> Value {
        let meta =
            if id.is_empty() { json!({}) } else { json!({ "io.dativo.talon/operationId": id }) };
        self.rpc(
            "tools/call",
            &format!(r#"{{"name":"{tool}","arguments":{arguments},"_meta":{meta}}}"#),
        )
        .await
    }

    async fn finish(&self, pending: &Value) -> Value {
        self.call(
            "talon_execute_operation",
            &json!({ "operation_id": pending["structuredContent"]["operationId"] }).to_string(),
            "",
        )
        .await
    }
}

impl Rig {
    /// Calls a tool in a session of the caller's. An empty `session` names none.
    async fn call_in(&self, session: &str, tool: &str, arguments: Value) -> Value {
        let params = json!({ "name": tool, "arguments": arguments });
        let message =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
        let (status, mut body) =
            answer(self.mcp(message).header("x-talon-session-id", session)).await;
        assert!(status == 200 && body["result"].is_object(), "{status} {body}");
        body["result"].take()
    }

    /// Waits for a source's first listing, since a start waits only so long for it.
    async fn until_listed(&self, tool: &str) {
        eventually(async || self.tools().await.iter().any(|name| name == tool)).await;
    }

    async fn attention(&self) -> Value {
        self.admin("GET /v1/agents/a").await["attention"].take()
    }
}

/// Returns a tool that takes one optional `text`.
fn text_tool(name: &str, description: &str) -> Value {
    let schema = json!({ "type": "object", "properties": { "text": { "type": "string" } } });
    json!({ "name": name, "description": description, "inputSchema": schema })
}

/// Returns the file of an agent with the source `desk`. `source` and `approvals` are keys in flow style.
fn agent_with(source: &str, definitions: &str, approvals: &str) -> String {
    format!(
        "policies: {{approvals: {{{approvals}}}}}\nactions: {{sources: {{desk: {{{source}}}}}, definitions: {{{definitions}}}}}"
    )
}

/// Returns the keys of a source with all the tools of this server.
fn all_tools_of(server: &ToolServer) -> String {
    format!("url: '{}', tools: ['*']", server.url)
}

/// Returns the keys of `policies.approvals` by which finance approves these actions.
fn finance_approves(actions: &str) -> String {
    format!("rules: {{held: {{actions: [{actions}], approver_groups: [finance]}}}}")
}

/// Serves a site whose agent `a` has the key [`KEY`].
async fn serve(site: Site) -> Desk {
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    Desk { rig: Rig::on(site).await, payments: Destination::start().await.unwrap() }
}

/// Returns the body of a server's answer with one text.
fn result_with(text: &str) -> Value {
    json!({ "result": { "content": [{ "type": "text", "text": text }] } })
}

fn text_in(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}

/// Returns the operation's status, the code, and the word `error` if the result is one.
fn told(result: &Value) -> String {
    let facts = &result["_meta"]["io.dativo.talon/governance"];
    let words = [
        facts["status"].as_str(),
        facts["code"].as_str(),
        (result["isError"] == true).then_some("error"),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

fn approval(pending: &Value) -> &str {
    pending["structuredContent"]["approvalId"].as_str().unwrap()
}

#[tokio::test]
async fn an_allowed_call_runs_at_once_and_one_id_acts_once() {
    let desk = Desk::open("").await;
    for version in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let hello = json!({ "protocolVersion": version, "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        assert_eq!(desk.rpc("initialize", &hello.to_string()).await["protocolVersion"], version);
    }
    assert_eq!(desk.tools().await, ["refund", "talon_execute_operation"]);
    let exact = r#"{"eur":1E2,"order":"A-1"}"#;
    let (first, second) =
        tokio::join!(desk.call("refund", exact, "op-1"), desk.call("refund", exact, "op-1"));
    assert!(
        [&first, &second]
            .iter()
            .any(|result| result["structuredContent"]["result"]["id"] == "rf-1"),
        "{first} {second}"
    );
    assert_eq!(told(&desk.call("refund", exact, "op-1").await), "succeeded");
    assert_eq!(told(&desk.call("refund", FORTY, "op-1").await), "operation_conflict error");
    assert_eq!(
        desk.payments.received().iter().map(|request| request.body.clone()).collect::<Vec<_>>(),
        [exact]
    );

    desk.set_rules("{constraints: {forbidden_tools: [refund]}}", "").await;
    assert_eq!(desk.tools().await, ["talon_execute_operation"]);
    assert_eq!(told(&desk.call("refund", FORTY, "").await), "denied policy_denied error");
}

#[tokio::test]
async fn a_call_that_needs_approval_returns_at_once_and_is_finished_later() {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    let pending = desk.call("refund", FORTY, "").await;
    let refused = desk.call("refund", FORTY, "").await;
    assert_eq!(
        [told(&pending), told(&desk.finish(&pending).await)],
        ["awaiting_approval approval_pending"; 2]
    );
    for part in ["finance", "talon_execute_operation"] {
        assert_says(&pending["content"][0]["text"], part);
    }
    desk.decide(&lead, approval(&pending), "approve").await;
    desk.decide(&lead, approval(&refused), "reject").await;
    assert_eq!(desk.payments.count(), 0);
    assert_eq!(
        [told(&desk.finish(&pending).await), told(&desk.finish(&pending).await)],
        ["succeeded"; 2]
    );
    assert_eq!(
        (told(&desk.finish(&refused).await), desk.payments.count()),
        ("cancelled approval_rejected error".into(), 1)
    );
}

#[tokio::test]
async fn a_broken_message_or_an_invented_tool_is_explained_and_recorded() {
    let desk = Desk::open("").await;
    let last_code = async || desk.last_record().await["policy_decision"]["reason_code"].take();
    for (tool, arguments, code) in [
        ("ana@example.org", "{}", "action_not_found"),
        ("refund", r#"{"order":"A-1"}"#, "action_schema_invalid"),
        ("refund", r#"{"order":"A-1","eur":1,"eur":400}"#, "action_schema_invalid"),
        ("talon_execute_operation", "{}", "operation_id_required"),
        ("talon_execute_operation", r#"{"operation_id":"none"}"#, "not_found"),
    ] {
        assert_eq!(
            (told(&desk.call(tool, arguments, "").await), last_code().await),
            (format!("{code} error"), json!(code))
        );
    }
    let nameless = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"arguments":7}}"#;
    for broken in
        ["", "{", "[]", "7", r#"{"id":1}"#, nameless, &"[".repeat(100_000), &" ".repeat(600_000)]
    {
        let before = desk.last_record().await["id"].take();
        let (status, body) = answer(desk.mcp(broken)).await;
        assert!(
            status < 500 && body["error"]["message"].is_string(),
            "{broken:.80}: {status} {body}"
        );
        assert!(
            last_code().await == "mcp_message_invalid" && desk.last_record().await["id"] != before,
            "{broken:.80}"
        );
    }
    assert_eq!(answer(desk.rest("GET /mcp", KEY)).await.0, 405);
    assert_eq!(answer(desk.rest("POST /mcp", &desk.admin_key())).await.0, 401);
    assert_eq!(desk.payments.count(), 0);
    desk.assert_holds_none_of(&["ana@example.org"]);
}

#[tokio::test]
async fn a_call_of_an_unknown_method_is_recorded_without_its_name() {
    let desk = Desk::open("").await;
    let refusals = || {
        evidence(&desk.site, "")
            .into_iter()
            .filter(|record| record["policy_decision"]["reason_code"] == "mcp_method_unknown")
            .count()
    };
    for known in ["ping", "tools/list"] {
        desk.rpc(known, "{}").await;
    }
    let notice = json!({ "jsonrpc": "2.0", "method": "notifications/initialized" });
    assert_eq!((answer(desk.mcp(notice)).await.0, refusals()), (202, 0));
    for (method, params) in [
        ("ana@example.org", json!({})),
        ("subscriptions/listen", json!({ "notifications": {} })),
        ("resources/read", json!({ "uri": "file:///etc/passwd" })),
        ("Tools/Call", json!({ "name": "refund" })),
    ] {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        assert_eq!(answer(desk.mcp(message)).await.1["error"]["code"], -32601, "{method}");
    }
    answer(desk.mcp(json!({ "jsonrpc": "2.0", "method": "drop/all", "params": [1] }))).await;
    assert_eq!(refusals(), 5);
    desk.assert_holds_none_of(&["ana@example.org", "drop/all"]);
}
