//! Tests metrics, logs and shutdown.

use talon_standins::{Dialect, Provider, Turn};

use crate::actions::{Desk, FINANCE, KEY};
use crate::rig::{Rig, answer, ask, assert_says, eventually, hello_from, site};

#[tokio::test]
async fn metrics_count_what_happened_and_hold_no_callers_text() {
    let desk = Desk::open(FINANCE).await;
    for request in [
        ask("hello"),
        ask("hello").header("x-talon-session-id", "my-session"),
        hello_from("my-sandbox"),
    ] {
        desk.send(&request).await;
    }
    desk.send_with(&ask("hello"), None).await;
    desk.request("op-1").await;
    let text =
        desk.rest("GET /metrics", &desk.admin_key()).send().await.unwrap().text().await.unwrap();
    let records = desk.site.json("log verify").unwrap()["records"].clone();
    for line in [
        r#"talon_decisions_total{path="openshell",decision="allow",reason=""} 2"#,
        r#"talon_decisions_total{path="openshell",decision="deny",reason="workload_identity_unbound"} 1"#,
        r#"talon_decision_seconds_count{path="openshell"} 3"#,
        "talon_pending_approvals 1",
        "talon_ready 1",
        &format!("talon_log_records {records}"),
    ] {
        assert_says(&text, &format!("\n{line}\n"));
    }
    for name in [
        "undecided_total{",
        "log_sync_seconds_count ",
        "queue_depth ",
        "log_bytes ",
        r#"budget_used_ratio{tenant="default",agent="a",period="daily"} "#,
    ] {
        assert_says(&text, &format!("\ntalon_{name}"));
    }
    assert!(!text.contains("my-"));
    for key in ["", KEY, &desk.approver("lead", "finance")] {
        assert_eq!(answer(desk.rest("GET /metrics", key)).await.0, 401);
    }
}

#[tokio::test]
async fn shutdown_takes_no_new_call_and_finishes_the_open_ones() {
    let site = site("{}", "");
    let provider = Provider::start().await.unwrap();
    site.proxy_to("openai", provider.address, "").unwrap();
    site.run(&format!("secrets set a-talon-key {KEY}")).unwrap();
    site.edit_config("gateway:\n", "log_format: json\ngateway:\n").unwrap();
    let mut rig = Rig::on(site).await;
    let events = provider.will_stream();
    let (_, path, body) = Dialect::Chat.request("hello", true);
    let open =
        rig.rest(&format!("POST /v1/proxy/openai{path}"), KEY).json(&body).send().await.unwrap();
    let ready = rig.rest("GET /ready", "");
    let stopped = tokio::spawn(rig.take_server().stop());
    eventually(async || {
        !ready.try_clone().unwrap().send().await.is_ok_and(|response| response.status() == 200)
    })
    .await;
    for event in Dialect::Chat.events(&Turn::saying(&["All", " of it"]), true) {
        events.send(event).unwrap();
    }
    drop(events);
    assert_eq!(Dialect::Chat.heard(&open.text().await.unwrap()).0, "All of it");
    stopped.await.unwrap().unwrap();
    assert_eq!(rig.site.json("audit list").unwrap()[0]["execution"]["cost_basis"], "reported");
    let log = rig.site.read("serve.log").unwrap();
    let lines: Vec<serde_json::Value> =
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines.last().unwrap()["fields"]["message"], "shutting down");
}
