//! Tests streams through the first version of the response hook, which can pass or cut them.

use serde_json::json;
use talon_proto::{HttpResponseBodyMode as Mode, MiddlewareSessionEndReason as End};

use super::*;
use crate::proxy::charged;

#[tokio::test]
async fn a_long_stream_passes_unchanged_and_its_usage_is_read_at_its_end() {
    let rig = hooked(REDACT, "").await;
    let asked = rig.allowed(&streamed()).await;
    let long = "word ".repeat(2000);
    let mut stage = rig.begin(&asked, 200, &[EVENTS]).await;
    assert_eq!(stage.mode, Some(Mode::StreamBytes));
    // A stream that is being read outlasts the sweep, which settles the call that came after it.
    rig.site.edit_config("governance: {", "governance: {settlement_timeout: 1ms, ").unwrap();
    rig.reload().await;
    rig.allowed(&ask("hi")).await;
    eventually(async || rig.last_record().await["response"]["ending"] == "no_response").await;
    let events = Dialect::Chat.events(&Turn::saying(&[long.as_str(); 450]), true).concat();
    stage.send(events.as_bytes()).await.unwrap();
    assert!(stage.finish().await.unwrap() == Delivery { body: events.into(), blocked: None });
    assert_eq!(charged(&rig.last_record().await), ("reported", COST));
}

#[tokio::test]
async fn a_stream_is_cut_when_a_match_completes() {
    let rig =
        hooked("{defaults: {pii_action: redact}, constraints: {forbidden_tools: [rm]}}", "").await;
    let cases = [
        (
            Turn::saying(&["to ana@exa", "mple.org", " now"]),
            "pii_policy_violation",
            ("to ana@exa", ""),
        ),
        (Turn::calling("rm", &["{", "}"]), "tool_policy_violation", ("On it.", "")),
    ];
    for (turn, code, heard) in cases {
        let mut stage = rig.begin(&rig.allowed(&streamed()).await, 200, &[EVENTS]).await;
        for event in Dialect::Chat.events(&turn, true) {
            stage.send(event.as_bytes()).await.unwrap();
        }
        let Delivery { body, blocked } = stage.finish().await.unwrap();
        let (text, arguments) = Dialect::Chat.heard(str::from_utf8(&body).unwrap());
        assert_eq!((blocked.unwrap().as_str(), (&*text, &*arguments)), (code, heard));
        let record = rig.last_record().await;
        assert_eq!(
            (&record["response"]["earlier_bytes_delivered"], charged(&record).0),
            (&json!(true), "estimated")
        );
    }
    let mut stage = rig.begin(&rig.allowed(&streamed()).await, 200, &[EVENTS]).await;
    stage.end(End::DownstreamDisconnect);
    drop(stage);
    assert_eq!(rig.settlement().await["response"]["ending"], "client_disconnected");
}

#[tokio::test]
async fn bytes_after_a_streams_last_event_are_recorded_and_cut_under_a_guard() {
    let rig = hooked("{}", "").await;
    let events = Dialect::Chat.events(&Turn::default(), true).concat();
    for (baseline, blocked) in [("{}", None), (REDACT, Some("response_not_inspectable"))] {
        rig.set_policy(baseline, "").await;
        let in_one_unit = vec![format!("{events}ana@example.org")];
        let in_later_units = vec![events.clone(), "\n".into(), "ana@".into(), "example.org".into()];
        for units in [in_one_unit, in_later_units] {
            let mut stage = rig.begin(&rig.allowed(&streamed()).await, 200, &[EVENTS]).await;
            for unit in &units {
                stage.send(unit.as_bytes()).await.unwrap();
            }
            let delivery = stage.finish().await.unwrap();
            assert_eq!(delivery.blocked.as_deref(), blocked);
            assert_eq!(delivery.body.contains(&b'@'), blocked.is_none());
            let scan = rig.last_record().await["classification"]["response_scan"].take();
            assert_eq!(scan["incomplete_reason"], "after_last_event");
        }
    }
    let mut stage = rig.begin(&rig.allowed(&streamed()).await, 200, &[EVENTS]).await;
    for unit in [&events, "\r\ndata: [DO", "NE]\n\n"] {
        stage.send(unit.as_bytes()).await.unwrap();
    }
    assert_eq!(stage.finish().await.unwrap().blocked, None);
    assert_eq!(rig.last_record().await["classification"]["response_scan"]["status"], "complete");
}

#[tokio::test]
async fn a_stream_that_its_provider_ends_early_is_cut_and_not_closed() {
    let rig = hooked("{}", "").await;
    for dialect in [Dialect::Chat, Dialect::Responses, Dialect::Anthropic] {
        let (provider, path, body) = dialect.request("hi", true);
        let request = Request::post("a", &format!("api.{provider}.com"), path, body.to_string());
        let mut endings = vec![""];
        if matches!(dialect, Dialect::Responses) {
            // The SDK does not raise for this event.
            endings.push("event: error\ndata: {\"type\":\"error\",\"code\":\"server_error\"}\n\n");
        }
        for ending in endings {
            let events = dialect.events(&Turn::default(), true)[..2].concat() + ending;
            let mut stage = rig.begin(&rig.allowed(&request).await, 200, &[EVENTS]).await;
            stage.send(events.as_bytes()).await.unwrap();
            assert_eq!(stage.finish().await.unwrap().blocked.unwrap(), "upstream_stream_broken");
        }
    }
}

#[tokio::test]
async fn nothing_passes_uninspected_once_talon_is_shutting_down() {
    let mut rig = hooked(REDACT, "").await;
    let mut stage = rig.begin(&rig.allowed(&streamed()).await, 200, &[EVENTS]).await;
    let stopped = tokio::spawn(rig.take_server().stop());
    eventually(async || rig.site.read("serve.log").unwrap().contains("the drain is over")).await;
    // The stage either blocks or fails, and OpenShell cuts the connection for both.
    let event = &Dialect::Chat.events(&Turn::saying(&["ana@example.org now"]), true)[1];
    let is_cut = stage.send(event.as_bytes()).await.is_err() || stage.delivery.blocked.is_some();
    assert!(is_cut && stage.delivery.body.is_empty());
    drop(stage);
    stopped.await.unwrap().unwrap();
    assert_eq!(rig.site.json("audit list").unwrap()[0]["response"]["ending"], "interrupted");
}

#[tokio::test]
async fn the_operator_can_refuse_streams_instead() {
    let rig = hooked(REDACT, ", streams: refuse").await;
    assert_eq!(rig.send(&streamed()).await, "streaming_not_allowed");
    assert_eq!(
        rig.respond(&rig.allowed(&ask("hi")).await, (200, &[EVENTS]), "").await,
        "streaming_not_allowed"
    );
    rig.set_policy("{}", "").await;
    assert_eq!(rig.send(&streamed()).await, ALLOWED);
}
