//! Tests the detectors that policy turns on: optional rules, a scanner, a model, PDFs and trials.

pub(crate) mod analyzer;
mod documents;
mod lanes;
mod model;
mod scanner;
mod trials;

use serde_json::Value;
use talon_standins::{Dialect, Site};

use crate::proxy::{KEY, proxy_on};
use crate::rig::*;

/// Makes a site whose configuration file begins with these lines.
fn site_with(top: &str, baseline: &str, agent: &str) -> Site {
    let site = site(baseline, agent);
    site.edit_config("agents_dir:", &format!("{top}\nagents_dir:")).unwrap();
    site
}

async fn proxy_with(top: &str, baseline: &str, agent: &str) -> Rig {
    proxy_on(site_with(top, baseline, agent), "").await
}

fn post(rig: &Rig, path: &str, body: &Value) -> reqwest::RequestBuilder {
    rig.rest(&format!("POST /v1/proxy/{path}"), KEY).json(body)
}

fn chat(rig: &Rig, text: &str, stream: bool) -> reqwest::RequestBuilder {
    let (provider, path, body) = Dialect::Chat.request(text, stream);
    post(rig, &format!("{provider}{path}"), &body)
}

/// Sends a chat request that must be allowed, and returns its last message as the provider got it.
async fn forwarded_as(rig: &Rig, text: &str) -> String {
    let (status, body) = answer(chat(rig, text, false)).await;
    assert_eq!(status, 200, "{body}");
    let forwarded: Value = serde_json::from_str(&rig.forwarded()).unwrap();
    forwarded["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().into()
}

/// Sends a request that must be denied. Returns its status and code, and its message.
async fn denial_of(rig: &Rig, request: reqwest::RequestBuilder) -> (String, String) {
    let before = rig.provider.count();
    let (status, body) = answer(request).await;
    assert_eq!(rig.provider.count(), before, "it reached the provider");
    let error = &body["error"];
    (format!("{status} {}", error["type"].as_str().unwrap()), error["message"].to_string())
}

/// Returns the classification in the latest decision on a request.
fn last_classification(rig: &Rig) -> Value {
    let records = evidence(&rig.site, "");
    let mut requests = records.into_iter().filter(|record| record["request"].is_object());
    requests.rfind(|record| record["response"].is_null()).unwrap()["classification"].take()
}

/// Fails unless every verdict in the log follows from its recorded facts.
fn assert_replays(rig: &Rig) {
    assert_says(rig.site.run("replay check").unwrap(), "0 different");
}
