//! The demo's refund, in which a person approves exactly one action and it happens once.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use talon_standins::{Destination, Output, Request, Server};

use super::stage::{Demo, SESSION, detail};

/// Returns the part of an agent's file that defines the refund action.
pub(super) fn catalog(destination: &Destination) -> String {
    format!(
        "actions:
  definitions:
    refund:
      input_schema:
        type: object
        additionalProperties: false
        required: [order, eur]
        properties: {{order: {{type: string}}, eur: {{type: number}}}}
      destination: {{url: '{}', success: {{status_codes: [201]}}}}",
        destination.url
    )
}

impl Demo {
    /// Calls Talon's operations API from the sandbox, which holds no key, and prints the answer.
    async fn ask_talon(
        &self,
        server: &Server,
        what: &str,
        path: &str,
        body: String,
    ) -> Result<Value> {
        let request =
            Request::post("coder", "talon.internal", &format!("/v1/action-operations{path}"), body);
        let request = request.header("x-claude-code-session-id", SESSION);
        let token = self.site.gateway.token("coder");
        let (_, response) = self.supervisor.send_to(&request, Some(&token), &server.rest).await?;
        let response = response.context("the middleware did not admit the call")?;
        let status = response.status().as_u16();
        let answer: Value = response.json().await?;
        let said =
            answer["error"]["code"].as_str().or(answer["operation"]["operation_status"].as_str());
        detail(format_args!(
            "{what:<32} {status} {:<31} refunds: {}",
            said.unwrap_or_default(),
            self.payments.count()
        ))?;
        Ok(answer)
    }

    /// Approves as the finance lead, and returns the values that were approved.
    pub(super) fn approve(&self, approval: &str) -> Result<Value> {
        let mut approve = self.site.command(&format!("approvals approve {approval} --json"));
        approve.env("TALON_APPROVER_KEY", self.approver.trim());
        let approved: Value = serde_json::from_str(&Output::of(&mut approve)?.stdout)?;
        let by = approved["approval"]["decided_by"].as_str().unwrap_or_default();
        let values = &approved["operation"]["review"];
        detail(format_args!("  {by} approves {values}"))?;
        Ok(values.clone())
    }

    pub(super) async fn refund(&mut self, server: &Server) -> Result<()> {
        self.step("A refund waits for a person, and then happens once")?;

        let refund = |eur| {
            json!({ "operation_id": "refund-1042", "action": "refund", "arguments": { "order": "A-1042", "eur": eur } }).to_string()
        };
        let attempt =
            async |what| self.ask_talon(server, what, "/refund-1042/attempts", String::new()).await;

        let established =
            self.ask_talon(server, "coder asks to refund 40 EUR", "", refund(40)).await?;
        attempt("it tries without the approval").await?;
        let approval = established["operation"]["approval"]["id"]
            .as_str()
            .context("no approval was asked for")?;
        let values = self.approve(approval)?;
        self.ask_talon(server, "it changes the amount to 400", "", refund(400)).await?;
        attempt("it makes the attempt").await?;
        attempt("it tries again").await?;
        let sent: Vec<_> = self
            .payments
            .received()
            .iter()
            .map(|request| String::from_utf8_lossy(&request.body).into_owned())
            .collect();
        ensure!(sent == [values.to_string()], "the demo expected one refund, as approved");
        Ok(())
    }
}
