//! Tests the proxy. This file has the set-up and the helpers that its tests share.

mod charges;
mod cost;
mod currencies;
pub(crate) mod cut_streams;
mod failover;
mod price_files;
mod provider_errors;
mod provider_key;
mod provider_shapes;
pub(crate) mod replies;
mod requests;
mod sdks;
#[cfg(target_os = "linux")]
mod tls;

use serde_json::Value;
use talon_standins::{Dialect, Provider, Site};

use crate::rig::*;

pub(crate) const KEY: &str = "key-of-a";

/// These prices are so high and round that a cost can be read off its token counts.
const PRICES: &str = "providers:
  openai: {models: {gpt-4o-mini: &rates {input_per_1m: 1000, output_per_1m: 10000, cache_read_per_1m: 100, cache_write_per_1m: 1250}}}
  anthropic: {models: {claude-haiku-4-5: *rates}}
  gemini: {models: {gemini-2.5-flash: *rates}}";

/// Serves with one stand-in behind every provider. `more` is further keys of `openai`.
async fn proxy_with(baseline: &str, agent: &str, more: &str) -> Rig {
    proxy_on(site(baseline, agent), more).await
}

pub(crate) async fn proxy_on(site: Site, more: &str) -> Rig {
    let provider = Provider::start().await.unwrap();
    site.write("pricing/models.yaml", PRICES).unwrap();
    for (name, more) in [("backup", ""), ("anthropic", ""), ("gemini", ""), ("openai", more)] {
        site.proxy_to(name, provider.address, more).unwrap();
    }
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    let mut rig = Rig::on(site).await;
    rig.provider = provider;
    rig
}

async fn proxy(baseline: &str, agent: &str) -> Rig {
    proxy_with(baseline, agent, "").await
}

impl Rig {
    fn post(&self, path: &str, body: &Value) -> reqwest::RequestBuilder {
        self.rest(&format!("POST /v1/proxy/{path}"), KEY)
            .header("x-talon-session-id", "s")
            .json(body)
    }

    fn asking(&self, dialect: Dialect, text: &str, stream: bool) -> reqwest::RequestBuilder {
        let (provider, path, body) = dialect.request(text, stream);
        self.post(&format!("{provider}{path}"), &body)
    }

    fn chat(&self, text: &str) -> reqwest::RequestBuilder {
        self.asking(Dialect::Chat, text, false)
    }

    async fn session(&self) -> Value {
        self.admin("GET /v1/sessions/s").await
    }

    /// Waits until no reservation is open, and returns the latest settlement.
    pub(crate) async fn settlement(&self) -> Value {
        eventually(async || self.admin("GET /v1/agents/a").await["budgets"][0]["reserved"] == 0.0)
            .await;
        let Value::Array(records) = self.admin("GET /v1/evidence").await else { panic!("a list") };
        records.into_iter().find(|record| record["response"].is_object()).unwrap()
    }
}

async fn text_of(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

/// Sends the request. Returns its status, and the code if it is a refusal in any provider's shape.
async fn code_of(request: reqwest::RequestBuilder) -> String {
    let (status, body) = answer(request).await;
    let code = body["error"]["type"].as_str().or(body["error"]["details"][0]["reason"].as_str());
    format!("{status} {}", code.unwrap_or_default()).trim().into()
}

/// Reads a stream until it holds `wanted`, and returns all that was read.
async fn read_until(response: &mut reqwest::Response, wanted: &str) -> String {
    let mut text = String::new();
    while !text.contains(wanted) {
        text += str::from_utf8(&response.chunk().await.unwrap().expect(&text)).unwrap();
    }
    text
}

/// Returns a record's cost basis and its cost.
pub(crate) fn charged(record: &Value) -> (&str, f64) {
    let execution = &record["execution"];
    (execution["cost_basis"].as_str().unwrap_or_default(), execution["cost"].as_f64().unwrap())
}
