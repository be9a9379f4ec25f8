//! `talon demo --serve`: the demo's agents go on working, for someone to watch in the console.
//! That person may disable them or reject what they ask for, so no answer is expected.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use talon_standins::samples::{chat, coding_agent, tool_turn};
use talon_standins::{Act, Reply, Request, Server, Turn, http};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::sleep;

use super::sandbox::report;
use super::stage::Demo;
use super::{proxy, run};
use crate::output::say;

const CALLS_AT_FIRST: u64 = 24;
const BETWEEN_CALLS: Duration = Duration::from_millis(600);
const BETWEEN_REFUNDS: Duration = Duration::from_secs(10);

impl Demo {
    pub(super) async fn keep_serving(self, port: u16) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let reader = self.site.run("read-key add --name auditor")?;
        let server =
            self.site.serve_with(&mut self.site.command(&format!("serve --port {port}")))?;
        for number in 0..CALLS_AT_FIRST {
            self.work(&server, number).await?;
        }
        self.lose_a_refund(&server).await?;
        ask_for_refund(&server, 1).await?;
        say(format_args!(
            "\nThe fleet goes on working, and a refund waits for approval. Ctrl-C ends the demo and removes its files.\n\n\
             Console: {}/console\nApprover: {}\nAdmin: {}\nRead-only: {}",
            server.rest,
            self.approver.trim(),
            self.site.read("data/keys/admin.key")?.trim(),
            reader.trim(),
        ))?;
        let calls = async {
            for number in CALLS_AT_FIRST.. {
                // The watcher may have disabled the agent, and the next call goes ahead anyway.
                self.work(&server, number).await.ok();
                sleep(BETWEEN_CALLS * (1 + scattered(number / 8, 4) as u32) / 2).await;
            }
        };
        let refunds = async {
            for number in 1.. {
                // A refund that fails shows in the console, and the next one goes ahead anyway.
                refund_once_decided(&server, number).await.ok();
                sleep(BETWEEN_REFUNDS).await;
            }
        };
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
            _ = async { tokio::join!(calls, refunds) } => {}
        }
        server.stop().await
    }

    /// Makes one call. Its number picks the agent, and whether the call is denied, redacted or retried.
    async fn work(&self, server: &Server, number: u64) -> Result<()> {
        self.provider.forget();
        let kind = scattered(number, 16);
        let session = 100 + number / 12;
        if kind == 15 {
            self.provider.will(Reply::json(503, &json!({ "error": { "message": "busy" } })));
        }
        let usage = Some((2000 + scattered(number, 9000), 100 + scattered(number, 700)));
        self.provider.will(Turn { usage, ..Turn::default() });
        let request = match kind {
            0 => report(),
            1 => Request::chat("coder", chat("gpt-5.5-pro", "Review this change.")),
            2..=8 => {
                let output = if kind < 4 { "Author: ana@example.org" } else { "12 passed" };
                Request::messages(
                    "coder",
                    coding_agent("Review this change.", [tool_turn(1, "make check", output)]),
                )
            }
            _ => return ask_through_proxy(server, session).await,
        };
        let request = if kind == 0 {
            request
        } else {
            request.header("x-claude-code-session-id", &format!("review-{session}"))
        };
        let token = self.site.gateway.token(&request.sandbox);
        self.supervisor.exchange(&request, Some(&token), &self.provider).await.map(drop)
    }

    /// Makes a refund whose destination answers 500, so that no one knows whether it paid.
    async fn lose_a_refund(&self, server: &Server) -> Result<()> {
        let approval = ask_for_refund(server, 0).await?["approval"]["id"].take();
        let url = format!(
            "{}/v1/approvals/{}/decisions",
            server.rest,
            approval.as_str().unwrap_or_default()
        );
        let decision = json!({ "decision": "approve", "reason": "The parcel came back." });
        http()
            .post(url)
            .bearer_auth(self.approver.trim())
            .json(&decision)
            .send()
            .await?
            .error_for_status()?;
        self.payments.script().push_back(Act::Reply(500, String::new()));
        refund_once_decided(server, 0).await
    }
}

/// Sends the helpdesk's question through the proxy, and ignores the answer.
async fn ask_through_proxy(server: &Server, session: u64) -> Result<()> {
    http()
        .post(format!("{}/v1/proxy/cloud/v1/chat/completions", server.rest))
        .bearer_auth(proxy::KEY)
        .header("x-talon-session-id", format!("ticket-{session}"))
        .header("x-talon-client", "helpdesk-app")
        .body(chat("gpt-5.4-mini", "Where is my order?"))
        .send()
        .await?;
    Ok(())
}

/// Maps a number to one below `bound`, with no pattern that shows in a chart.
fn scattered(number: u64, bound: u64) -> u64 {
    (number.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 20) % bound
}

fn operation_id(refund: u64) -> String {
    format!("refund-{}", 1100 + refund)
}

/// Establishes the refund of this number, or repeats the request, and returns its operation.
async fn ask_for_refund(server: &Server, number: u64) -> Result<Value> {
    let arguments =
        json!({ "order": format!("A-{}", 1100 + number), "eur": 20 + scattered(number, 180) });
    let body =
        json!({ "operation_id": operation_id(number), "action": "refund", "arguments": arguments });
    let request =
        http().post(format!("{}/v1/action-operations", server.rest)).bearer_auth(run::KEY);
    let request = request
        .header("x-talon-session-id", format!("returns-{}", 1 + number / 4))
        .header("x-talon-client", "n8n");
    Ok(request.json(&body).send().await?.json::<Value>().await?["operation"].take())
}

/// Waits for a person's decision on the refund, and attempts it if they approved.
async fn refund_once_decided(server: &Server, number: u64) -> Result<()> {
    let url = format!("{}/v1/action-operations/{}", server.rest, operation_id(number));
    let mut operation = ask_for_refund(server, number).await?;
    while operation["operation_status"] == "awaiting_approval" {
        let waited = http().get(format!("{url}?wait=30s")).bearer_auth(run::KEY).send().await?;
        operation = waited.json::<Value>().await?["operation"].take();
    }
    if operation["operation_status"] == "authorized" {
        http().post(format!("{url}/attempts")).bearer_auth(run::KEY).send().await?;
    }
    Ok(())
}
