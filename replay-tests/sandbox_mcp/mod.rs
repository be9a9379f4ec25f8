//! Tests a sandbox's traffic to an MCP server.

mod approvals;
mod messages;
mod sdks;

use serde_json::{Value, json};
use talon_standins::{Delivery, Destination, Outcome, Reply, Request};

use crate::actions::{Desk, KEY};
use crate::rig::*;

const HOST: &str = "mcp.example.com";
/// The rest of the file of the agent `a`.
const RULES: &str = "capabilities: {forbidden_tools: [drop_all]}
policies:
  approvals:
    rules: {closing: {actions: [desk__tickets_close], approver_groups: [support]}}
    argument_rules:
      large: {actions: [desk__refund], argument: eur, type: decimal, operator: gt, value: '500', effect: deny}";

/// Serves with the server `desk`. `more` is further keys of its block, each after a comma.
async fn desk_with(baseline: &str, more: &str) -> Desk {
    let site = site(baseline, RULES);
    site.govern_responses("").unwrap();
    site.add_to_openshell(&format!("mcp_servers: {{desk: {{url: 'https://{HOST}/mcp'{more}}}}}"))
        .unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    Desk { rig: Rig::on(site).await, payments: Destination::start().await.unwrap() }
}

fn sending(message: impl ToString) -> Request {
    Request::post("a", HOST, "/mcp", message.to_string())
}

fn call_of(tool: &str, arguments: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": tool, "arguments": arguments } })
}

fn calling(tool: &str, arguments: Value) -> Request {
    sending(call_of(tool, &arguments))
}

fn result(text: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": 1, "result": { "content": [{ "type": "text", "text": text }] } })
}

fn event(message: &Value) -> String {
    format!("event: message\r\ndata: {message}\r\n\r\n")
}

impl Desk {
    /// Takes a request that must be allowed to the server, and this reply back.
    async fn answered(&self, request: &Request, reply: Reply) -> Delivery {
        self.provider.will(reply);
        let token = self.site.gateway.token(&request.sandbox);
        let (outcome, delivery) =
            self.supervisor.exchange(request, Some(&token), &self.provider).await.unwrap();
        assert_eq!(outcome, Outcome::Forwarded);
        delivery
    }
}
