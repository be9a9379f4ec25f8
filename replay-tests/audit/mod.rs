//! Tests replay, export, import and the upkeep of a log.

mod exports;
mod flow_story;
mod golden;
mod imports;
mod keeping;
mod people_story;
mod replay;
mod story;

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
