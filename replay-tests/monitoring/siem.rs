//! Tests the delivery of evidence in batches.

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsPartialSuccess, ExportLogsServiceResponse,
};
use prost::Message;
use talon_standins::{Received, Request};

use super::*;

fn records_in(request: &Received) -> Vec<Value> {
    let lines = str::from_utf8(&request.body).unwrap().lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn all_records_in(requests: &[Received]) -> Vec<Value> {
    requests.iter().flat_map(records_in).collect()
}

fn exporter(name: &str, receiver: &Destination, more: &str) -> String {
    format!("{{name: {name}, url: '{}', {more}}}", receiver.url)
}

#[tokio::test]
async fn all_evidence_arrives_in_order_through_a_hang_and_a_crash_and_then_the_log_rests() {
    let siem = Destination::start().await.unwrap();
    let late = Destination::start().await.unwrap();
    let mut rig = Rig::start("{constraints: {blocked_models: [o3]}}", "").await;
    rig.site.run("secrets set siem-token the-siems-token").unwrap();
    assert_eq!(rig.send(&ask("before")).await, ALLOWED);
    siem.script().extend([status(200), Act::Hang]);
    let keys = "format: ndjson, batch_records: 2, secret_headers: {X-Key: siem-token}";
    let from_the_start = exporter("siem", &siem, keys);
    let from_now = exporter("late", &late, "format: ndjson, start: now, tenant_id: default");
    configure(&rig.site, &format!("exporters: [{from_the_start}, {from_now}]"));
    rig.reload().await;

    siem.has_received(2).await;
    let blocked = Request::chat("a", chat("o3", "hello"));
    assert_eq!(rig.send(&blocked).await, "model_not_allowed");
    assert_eq!(rig.send(&ask("after")).await, ALLOWED);
    assert_ne!(rig.webhook("siem").await["backlog"], 0);
    drop(rig.take_server());
    rig.resume();
    rig.has_caught_up("siem").await;
    rig.has_caught_up("late").await;

    let all = evidence(&rig.site, "");
    let mut received = siem.received();
    let unanswered = received.remove(1);
    assert_eq!(records_in(&unanswered)[0], records_in(&received[1])[0]);
    assert_eq!(all_records_in(&received), all);
    assert_eq!(received.iter().map(|batch| records_in(batch).len()).max(), Some(2));
    assert_eq!(received[0].header("x-key"), "the-siems-token");
    assert_eq!(received[0].header("content-type"), "application/x-ndjson");
    let since_added: Vec<_> = all.iter().filter(|record| record["agent_id"] == "a").collect();
    let latest = all_records_in(&late.received());
    assert_eq!(json!(latest[latest.len() - 2..]), json!(since_added[since_added.len() - 2..]));
    assert!(!latest.contains(since_added[since_added.len() - 3]));

    // Neither exporter answers the other's cursor, however often it looks.
    let last_record = async || rig.admin("GET /v1/log/records?limit=1").await[0]["seq"].clone();
    let at_rest = last_record().await;
    tokio::time::sleep(std::time::Duration::from_millis(2200)).await;
    assert_eq!(last_record().await, at_rest);
    rig.assert_holds_none_of(&["the-siems-token"]);
}

#[tokio::test]
async fn a_refused_batch_is_halved_and_only_the_operator_gives_a_record_up() {
    let siem = Destination::start().await.unwrap();
    let rig = Rig::start("{}", "").await;
    for _ in 0..5 {
        rig.send(&ask("hello")).await;
    }
    siem.script().push_back(status(413));
    siem.script().extend(vec![status(400); 100]);
    configure(&rig.site, &format!("exporters: [{}]", exporter("siem", &siem, "format: ndjson")));
    rig.reload().await;
    eventually(async || rig.webhook("siem").await["last_error"].is_string()).await;

    let all = evidence(&rig.site, "");
    let sizes: Vec<_> = siem.received().iter().map(|batch| records_in(batch).len()).collect();
    assert_eq!((&sizes[..2], sizes.last()), (&[all.len(), all.len() / 2][..], Some(&1)));
    let skip = format!("webhooks skip siem --through {}", all[0]["log"]["sequence"]);
    assert_says(rig.site.run("webhooks list").unwrap(), &skip);
    assert_says(failure(&rig.site, "webhooks skip siem --through 9999"), "the log ends at record");
    rig.site.run(&skip).unwrap();
    let unused_refusals = siem.script().drain(..).count();
    let refused = 101 - unused_refusals;
    rig.has_caught_up("siem").await;
    let with_the_skip = evidence(&rig.site, "");
    assert_eq!(with_the_skip.len(), all.len() + 1);
    assert_eq!(all_records_in(&siem.received()[refused..]), with_the_skip[1..]);
}

#[tokio::test]
async fn an_exporter_of_evidence_that_is_taken_out_and_put_back_misses_nothing() {
    let siem = Destination::start().await.unwrap();
    let rig = Rig::start("{}", "").await;
    let config_file = rig.site.path("talon.config.yaml");
    let without_exporter = std::fs::read(&config_file).unwrap();
    let from_now = exporter("siem", &siem, "format: ndjson, start: now");
    configure(&rig.site, &format!("exporters: [{from_now}]"));
    let with_exporter = std::fs::read(&config_file).unwrap();
    rig.reload().await;

    std::fs::write(&config_file, without_exporter).unwrap();
    rig.reload().await;
    assert_eq!(rig.send(&ask("meanwhile")).await, ALLOWED);
    let made_meanwhile = evidence(&rig.site, "--agent a").pop().unwrap();
    std::fs::write(&config_file, with_exporter).unwrap();
    rig.reload().await;
    eventually(async || all_records_in(&siem.received()).contains(&made_meanwhile)).await;
}

#[tokio::test]
async fn evidence_that_an_otlp_receiver_rejects_in_part_waits_for_the_operator() {
    let collector = Destination::start().await.unwrap();
    let partial =
        ExportLogsPartialSuccess { rejected_log_records: 1, error_message: "too old".into() };
    let answer = ExportLogsServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    collector.script().push_back(Act::Raw(200, Vec::new(), answer));
    let site = site("{}", "");
    configure(
        &site,
        &format!("exporters: [{}]", exporter("logs", &collector, "format: otlp_logs")),
    );
    let rig = Rig::on(site).await;
    eventually(async || rig.webhook("logs").await["paused"] == true).await;
    assert_says(&rig.webhook("logs").await["last_error"], "it rejected 1 of a batch");
    assert_eq!(collector.count(), 1);

    rig.admin("POST /v1/webhooks/logs/resume").await;
    rig.has_caught_up("logs").await;
    let first = evidence(&rig.site, "").remove(0).to_string();
    assert_says(String::from_utf8_lossy(&collector.received()[1].body), &first);
}
