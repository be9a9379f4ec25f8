//! Tests replay, export, import and the upkeep of a log.

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod clock;
mod custody_story;
mod erasure;
mod exports;
mod flow_story;
mod golden;
mod imports;
mod keeping;
mod people_story;
mod repair;
mod replay;
mod story;
pub(crate) mod witnesses;

use serde_json::{Value, json};
use talon_standins::{Output, Request, Site};

use crate::actions::{Desk, FINANCE};
use crate::rig::*;

fn in_session(id: &str, text: &str) -> Request {
    ask(text).header("x-talon-session-id", id)
}

/// Makes the session `flow`, with a redacted call and an approved refund, among another session's
/// calls.
/// It also returns the approver's credential.
async fn lived_in() -> (Desk, String) {
    let desk = Desk::open(FINANCE).await;
    let lead = desk.approver("lead", "finance");
    desk.send(&in_session("flow", "write to ana@example.org")).await;
    desk.send(&in_session("other", "hello")).await;
    let approval = desk.request("op-1").await;
    desk.decide(&lead, &approval, "approve").await;
    desk.send(&in_session("other", "hello")).await;
    assert_eq!(desk.claim("op-1").await, "200 succeeded");
    (desk, lead)
}

fn save(site: &Site, name: &str, words: &str) -> String {
    let text = site.run(words).unwrap();
    site.write(name, &text).unwrap();
    text
}

fn hand_over(name: &str, from: &Site, to: &Site) {
    to.write(name, std::fs::read(from.path(name)).unwrap()).unwrap();
}

/// Returns an OCSF event in which OpenShell denies a connection.
pub(crate) fn denial(sandbox: &str, id: u64) -> Value {
    json!({
        "class_uid": 4001, "action_id": 2, "time": 1_791_800_000_000 + id, "metadata": {"uid": format!("event-{id}")},
        "container": {"uid": sandbox}, "dst_endpoint": {"domain": "files.example.net", "port": 443},
        "actor": {"process": {"name": "/usr/bin/curl"}}, "firewall_rule": {"name": "-", "type": "opa"},
    })
}

/// Sets the `log` block of the configuration, in YAML's flow style and without its braces.
pub(crate) fn configure_log(site: &Site, keys: &str) {
    let config = site.read("talon.config.yaml").unwrap();
    let rest: Vec<_> = config.lines().filter(|line| !line.starts_with("log:")).collect();
    site.write("talon.config.yaml", format!("log: {{{keys}}}\n{}\n", rest.join("\n"))).unwrap();
}

/// Returns the names of the events about damage, witnesses and the clock, the oldest first.
pub(crate) fn integrity_events(site: &Site) -> Vec<String> {
    let records = evidence(site, "--type log_integrity");
    records
        .iter()
        .map(|record| record["policy_decision"]["action"].as_str().unwrap().into())
        .collect()
}

async fn metrics_of(rig: &Rig) -> String {
    rig.rest("GET /metrics", &rig.admin_key()).send().await.unwrap().text().await.unwrap()
}

/// Compares whole lines, since a metric's help may begin with the same words.
async fn gauge_is_raised(rig: &Rig, name: &str) -> bool {
    metrics_of(rig).await.lines().any(|line| line == format!("{name} 1"))
}

/// Puts the clock of the site's servers so many days ahead, once `moving_clock.rs` is preloaded.
pub(crate) fn move_clock(site: &Site, days: i64) {
    std::os::unix::fs::symlink((days * 86_400).to_string(), site.path("next-clock")).unwrap();
    std::fs::rename(site.path("next-clock"), site.path("clock")).unwrap();
}
