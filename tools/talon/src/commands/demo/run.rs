//! The demo's steps with a native run and with MCP.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talon_standins::{Destination, Server, Site, Turn, http};

use super::refund;
use super::stage::{Demo, detail, purpose};

pub(super) const KEY: &str = "demo-key-of-billing";

pub(super) fn prepare(site: &Site, payments: &Destination) -> Result<()> {
    let policies = "policies:
  runs: {provider: cloud, model: gpt-5.4-mini}
  approvals:
    plan_review: {approver_groups: [finance]}
    rules: {refunds: {actions: [refund], approver_groups: [finance]}}";
    let about = purpose("Put wrong charges right", "finance");
    site.agent("billing", &format!("{about}{policies}\n{}", refund::catalog(payments)))?;
    site.run(&format!("secrets set billing-talon-key {KEY}")).map(drop)
}

/// Returns the run once it waits for something new or has ended.
async fn paused(server: &Server, mut run: Value) -> Result<Value> {
    let before = run["waiting_on"].clone();
    while (run["waiting_on"].is_null() || run["waiting_on"] == before) && run["ended_at"].is_null()
    {
        let url = format!(
            "{}/v1/runs/{}?wait=30s&after_version={}",
            server.rest,
            text(&run["id"]),
            run["version"]
        );
        let later: Value = http().get(url).bearer_auth(KEY).send().await?.json().await?;
        ensure!(later != run, "the demo expected the run to go on");
        run = later;
    }
    Ok(run)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Demo {
    /// Kills and restarts the server each time that the run waits. Returns the server that is left.
    pub(super) async fn native_run(&mut self, mut server: Server) -> Result<Server> {
        self.step(
            "A native run waits for its plan and for its action, and is killed while it waits",
        )?;
        self.provider.will(Turn::saying(&["Refund the second charge on A-1077: 18.50 EUR."]));
        self.provider.will(Turn::calling("refund", &[r#"{"order":"A-1077","eur":18.50}"#]));
        self.provider.will(Turn::saying(&["The second charge is refunded."]));
        let task = json!({ "prompt": "Order A-1077 was charged twice. Put it right." });
        let before = self.payments.count();
        let mut run = http()
            .post(format!("{}/v1/runs", server.rest))
            .bearer_auth(KEY)
            .json(&task)
            .send()
            .await?
            .json()
            .await?;
        loop {
            run = paused(&server, run).await?;
            detail(format_args!(
                "{:<68} refunds: {}",
                text(&run["status"]),
                self.payments.count()
            ))?;
            let Some(approval) = run["waiting_on"]["approval_id"].as_str() else { break };
            drop(server);
            server = self.site.serve()?;
            detail("  Talon is killed, and starts again")?;
            self.approve(approval)?;
        }
        ensure!(
            run["status"] == "completed" && self.payments.count() == before + 1,
            "the demo expected one more refund"
        );
        Ok(server)
    }

    pub(super) async fn mcp(&mut self, server: &Server) -> Result<()> {
        self.step("An MCP client meets the same rule")?;
        let call = async |name: &str, arguments: Value| {
            let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
            let request =
                http().post(format!("{}/mcp", server.rest)).bearer_auth(KEY).json(&message);
            let mut answer: Value = request
                .header("accept", "application/json, text/event-stream")
                .send()
                .await?
                .json()
                .await?;
            let facts = answer
                .pointer_mut("/result/structuredContent")
                .context("the demo expected a result")?
                .take();
            detail(format_args!(
                "{name:<32} {:<35} refunds: {}",
                text(&facts["status"]),
                self.payments.count()
            ))?;
            anyhow::Ok(facts)
        };
        let before = self.payments.count();
        let pending = call("refund", json!({ "order": "A-1090", "eur": 12 })).await?;
        self.approve(text(&pending["approvalId"]))?;
        for _ in 0..2 {
            call("talon_execute_operation", json!({ "operation_id": pending["operationId"] }))
                .await?;
        }
        ensure!(self.payments.count() == before + 1, "the demo expected one more refund");
        Ok(())
    }
}
