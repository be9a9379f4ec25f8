//! A small company, for the tests of what its agents share.

use serde_json::{Value, json};
use talon_standins::{Provider, Request, Site};

use crate::rig::*;

/// Input is free and an output token costs a thousandth. A reply has 40 of those, and 50 of input.
const PRICES: &str = "providers:
  openai: {models: {m: &rates {input_per_1m: 0, output_per_1m: 1000}, big: *rates}}
  relay: {inherit: openai}";

/// Each agent, with its tenant and its team as they are written.
const AGENTS: [(&str, &str, &str); 4] =
    [("a", "acme", "dev"), ("b", "acme", "Dev "), ("c", "acme", "ops"), ("z", "zenith", "sales")];

pub(crate) fn place(site: &Site, agent: &str, tenant: &str, team: &str) {
    site.agent(agent, &format!("  tenant_id: {tenant}\nmetadata: {{team: '{team}'}}")).unwrap();
}

/// Writes the agents and the prices. Sandboxes call `openai`, and keys call `relay`, which is `provider`.
pub(crate) fn found_company(site: &Site, provider: &Provider) {
    site.write("pricing/models.yaml", PRICES).unwrap();
    for (agent, tenant, team) in AGENTS {
        place(site, agent, tenant, team);
    }
    site.proxy_to("relay", provider.address, "").unwrap();
}

pub(super) async fn company(baseline: &str) -> Rig {
    company_on(site(baseline, "")).await
}

pub(super) async fn company_on(site: Site) -> Rig {
    let provider = Provider::start().await.unwrap();
    found_company(&site, &provider);
    let mut rig = Rig::on(site).await;
    rig.provider = provider;
    rig
}

fn body(output_cap: u32) -> Value {
    json!({ "model": "m", "max_tokens": output_cap, "messages": [] })
}

/// A request from an agent's sandbox. Talon sees no reply to it, so it costs its whole output cap.
pub(crate) fn from_sandbox(agent: &str, output_cap: u32) -> Request {
    Request::chat(agent, body(output_cap).to_string())
}

pub(crate) fn set_baseline(site: &Site, baseline: &str) {
    let config = site.read("talon.config.yaml").unwrap();
    let line = config.lines().find(|line| line.contains("organization_policy")).unwrap();
    site.edit_config(line, &format!("  organization_policy: {baseline}")).unwrap();
}

/// Sends a proxied call. Returns its status, and the code and message if it is refused.
pub(crate) async fn told(request: reqwest::RequestBuilder) -> String {
    let (status, body) = answer(request).await;
    let [code, message] = ["type", "message"].map(|key| body["error"][key].as_str().unwrap_or(""));
    format!("{status} {code} {message}").trim().into()
}

impl Rig {
    pub(crate) async fn key_for(&self, agent: &str, holder: &str) -> String {
        let issue = self.rest(&format!("POST /v1/agents/{agent}/keys"), &self.admin_key());
        let (_, issued) = answer(issue.json(&json!({ "holder": holder }))).await;
        issued["key"].as_str().unwrap_or_else(|| panic!("{issued}")).into()
    }

    /// Starts a proxied call. It reserves its output cap, and is settled at 0.04.
    pub(crate) fn relayed(&self, key: &str, output_cap: u32) -> reqwest::RequestBuilder {
        self.rest("POST /v1/proxy/relay/v1/chat/completions", key).json(&body(output_cap))
    }

    pub(super) async fn set_baseline(&self, baseline: &str) {
        set_baseline(&self.site, baseline);
        self.reload().await;
    }

    pub(super) fn reader_of(&self, tenant: &str) -> String {
        let words = format!("read-key add --name {tenant} --tenant {tenant}");
        self.site.run(&words).unwrap().trim().into()
    }
}
