//! Tests chat, exporters and metrics. This file has the set-up and the helpers that they share.

mod chat;
mod metrics;
mod sdks;
mod siem;
mod traces;

use serde_json::{Value, json};
use talon_standins::samples::chat;
use talon_standins::{Act, Destination, Site};

use crate::proxy::{KEY, proxy_on};
use crate::rig::*;

/// Adds top-level keys to the configuration.
fn configure(site: &Site, keys: &str) {
    site.edit_config("gateway:\n", &format!("{keys}\ngateway:\n")).unwrap();
}

fn status(code: u16) -> Act {
    Act::Reply(code, String::new())
}

impl Rig {
    async fn webhook(&self, name: &str) -> Value {
        let Value::Array(all) = self.admin("GET /v1/webhooks").await else { panic!("a list") };
        all.into_iter().find(|webhook| webhook["name"] == name).unwrap()
    }

    async fn has_caught_up(&self, name: &str) {
        eventually(async || self.webhook(name).await["backlog"] == 0).await;
    }

    async fn scrape(&self) -> String {
        self.rest("GET /metrics", &self.admin_key()).send().await.unwrap().text().await.unwrap()
    }

    /// Prepares a chat request through the proxy.
    fn calling(&self, model: &str) -> reqwest::RequestBuilder {
        self.rest("POST /v1/proxy/openai/v1/chat/completions", KEY).body(chat(model, "hello"))
    }
}
