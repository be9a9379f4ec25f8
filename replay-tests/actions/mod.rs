//! Tests exact actions. This file has the agent, the catalog and the helpers that they share.

mod approvals;
mod attempts;
mod frameworks;
mod notices;
mod operations;
mod sandboxes;

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};
use talon_standins::{Act, Destination, Output, Site};

use crate::rig::*;

pub(crate) const KEY: &str = "key-of-a";
pub(crate) const FORTY: &str = r#"{"order":"A-1","eur":40}"#;
pub(crate) const FINANCE: &str =
    "rules: {refunds: {actions: [refund], approver_groups: [finance]}}";

/// Returns the file of an agent with one action. `approvals` are the keys of `policies.approvals`.
pub(crate) fn catalog(destination: &str, approvals: &str) -> String {
    format!(
        "policies: {{approvals: {{{approvals}}}}}
actions:
  definitions:
    refund:
      input_schema:
        type: object
        additionalProperties: false
        required: [order, eur]
        properties: {{order: {{type: string}}, eur: {{type: number, minimum: 0}}, memo: {{}}}}
      review: {{fields: [order, eur], non_material: [memo]}}
      destination: {{{destination}}}"
    )
}

/// Returns the keys of a destination at this stand-in, for [`catalog`].
pub(crate) fn to(payments: &Destination) -> String {
    format!("url: '{}', success: {{status_codes: [201]}}", payments.url)
}

/// A [`Rig`] whose agent `a` has the action `refund`, with the stand-in that pays refunds.
pub(crate) struct Desk {
    pub(crate) rig: Rig,
    pub(crate) payments: Destination,
}

impl Deref for Desk {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl DerefMut for Desk {
    fn deref_mut(&mut self) -> &mut Rig {
        &mut self.rig
    }
}

/// Returns the HTTP status, followed by the error's code or else the operation's status.
pub(crate) fn said((status, body): &(u16, Value)) -> String {
    let word = body["error"]["code"].as_str().or(body["operation"]["operation_status"].as_str());
    format!("{status} {}", word.unwrap_or_default())
}

impl Desk {
    pub(crate) async fn site(approvals: &str) -> (Site, Destination) {
        let payments = Destination::start().await.unwrap();
        let site = site(REDACT, &catalog(&to(&payments), approvals));
        site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
        (site, payments)
    }

    pub(crate) async fn open(approvals: &str) -> Self {
        let (site, payments) = Self::site(approvals).await;
        Self { rig: Rig::on(site).await, payments }
    }

    pub(crate) async fn set_rules(&self, baseline: &str, approvals: &str) {
        self.set_policy(baseline, &catalog(&to(&self.payments), approvals)).await;
    }

    /// Adds an approver and returns their credential. `options` are the groups, and then any flags.
    pub(crate) fn approver(&self, name: &str, options: &str) -> String {
        self.site
            .run(&format!("approver add --name {name} --groups {options}"))
            .unwrap()
            .trim()
            .into()
    }

    /// Runs a command with this approver's credential.
    pub(crate) fn run_as(&self, approver: &str, words: &str) -> Output {
        Output::of(self.site.command(words).env("TALON_APPROVER_KEY", approver)).unwrap()
    }

    /// Prepares the request that establishes a refund in the session `flow`.
    pub(crate) fn establishing(&self, id: &str, arguments: &str) -> reqwest::RequestBuilder {
        let body =
            format!(r#"{{"operation_id":"{id}","action":"refund","arguments":{arguments}}}"#);
        self.rest("POST /v1/action-operations", KEY).header("x-talon-session-id", "flow").body(body)
    }

    pub(crate) async fn establish(&self, id: &str, arguments: &str) -> (u16, Value) {
        answer(self.establishing(id, arguments)).await
    }

    /// Establishes an operation that needs approval, and returns the approval's id.
    pub(crate) async fn request(&self, id: &str) -> String {
        self.establish(id, FORTY).await.1["operation"]["approval"]["id"].as_str().unwrap().into()
    }

    /// Calls as the agent. `call` is a method and what follows `/v1/action-operations/`.
    pub(crate) async fn agent(&self, call: &str) -> (u16, Value) {
        answer(self.rest(&call.replace(' ', " /v1/action-operations/"), KEY)).await
    }

    /// Asks for an attempt, and returns the answer as [`said`] puts it.
    pub(crate) async fn claim(&self, id: &str) -> String {
        said(&self.agent(&format!("POST {id}/attempts")).await)
    }

    /// Makes an attempt that the destination answers with a 500, and returns the attempt's id.
    pub(crate) async fn attempt_with_unknown_outcome(&self, id: &str) -> String {
        self.payments.script().push_back(Act::Reply(500, String::new()));
        let claimed = self.agent(&format!("POST {id}/attempts")).await;
        assert_eq!(said(&claimed), "200 unknown");
        claimed.1["attempt"]["id"].as_str().unwrap().to_owned()
    }

    pub(crate) async fn decide(&self, key: &str, approval: &str, decision: &str) -> String {
        let body = json!({"decision": decision, "reason": "checked the ledger"});
        said(
            &answer(
                self.rest(&format!("POST /v1/approvals/{approval}/decisions"), key).json(&body),
            )
            .await,
        )
    }

    pub(crate) async fn reconcile(&self, key: &str, id: &str, outcome: &str) -> String {
        let body = json!({"outcome": outcome, "reason": "checked the ledger"});
        said(
            &answer(
                self.rest(&format!("POST /v1/action-operations/{id}/reconciliation"), key)
                    .json(&body),
            )
            .await,
        )
    }

    /// Returns the names of an operation's events, and checks that they are numbered without a gap.
    pub(crate) fn steps(&self, id: &str) -> Vec<String> {
        let records = evidence(&self.site, &format!("--operation {id}"));
        assert!(
            records
                .iter()
                .zip(1..)
                .all(|(record, sequence)| record["action_lifecycle"]["sequence"] == sequence)
        );
        records
            .iter()
            .map(|record| record["action_lifecycle"]["event"].as_str().unwrap().into())
            .collect()
    }
}
