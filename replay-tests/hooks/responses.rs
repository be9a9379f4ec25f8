//! Tests the response hook, including the mistakes that the Go Talon's hook made.

use serde_json::json;
use talon_proto::{
    HttpRequestEvaluation, HttpResponseBodyMode as Mode, MiddlewareSessionEndReason as End,
};
use talon_standins::{Delivery, Dialect, Request, ResponseStage, Turn};

use crate::proxy::charged;
use crate::rig::*;

const JSON: (&str, &str) = ("content-type", "application/json");
const EVENTS: (&str, &str) = ("content-type", "text/event-stream");
/// The cost of 50 input and 40 output tokens.
const COST: f64 = 0.0000315;

async fn hooked(baseline: &str, more: &str) -> Rig {
    let site = site(baseline, "");
    site.govern_responses(more).unwrap();
    Rig::on(site).await
}

fn streamed() -> Request {
    Request::chat("a", Dialect::Chat.request("hi", true).2.to_string())
}

fn saying(text: &str) -> String {
    Dialect::Chat.whole(&Turn::saying(&[text])).to_string()
}

impl Rig {
    async fn allowed(&self, request: &Request) -> HttpRequestEvaluation {
        let asked = request.evaluation();
        let token = self.site.gateway.token("a");
        assert_eq!(
            self.supervisor.evaluate(asked.clone(), Some(&token)).await.unwrap().reason_code,
            ""
        );
        asked
    }

    async fn begin(
        &self,
        asked: &HttpRequestEvaluation,
        status: u16,
        headers: &[(&str, &str)],
    ) -> ResponseStage {
        let token = self.site.gateway.token(&asked.context.as_ref().unwrap().sandbox_id);
        self.supervisor
            .begin_response((asked, Some(&token)), status, headers.iter().copied())
            .await
            .unwrap()
    }

    /// Takes a response through the hook. Returns the body that the sandbox gets, or the reason
    /// code.
    async fn respond(
        &self,
        asked: &HttpRequestEvaluation,
        head: (u16, &[(&str, &str)]),
        body: &str,
    ) -> String {
        let mut stage = self.begin(asked, head.0, head.1).await;
        stage.send(body.as_bytes()).await.unwrap();
        let Delivery { body, blocked } = stage.finish().await.unwrap();
        blocked.unwrap_or_else(|| String::from_utf8(body).unwrap())
    }

    async fn spent(&self) -> f64 {
        self.admin("GET /v1/agents/a").await["budgets"][0]["spent"].as_f64().unwrap()
    }
}

#[tokio::test]
async fn the_hook_is_advertised_only_when_it_is_on() {
    let mut rig = Rig::start("{}", "").await;
    for bindings in [1, 2] {
        let gateway = Some(talon_proto::peer("openshell/gateway", "0.1.3"));
        let request = talon_proto::MiddlewareDescribeRequest { gateway };
        let manifest = rig.supervisor.client.describe(request).await.unwrap().into_inner();
        assert_eq!(manifest.bindings.len(), bindings);
        // No capture size of the Go Talon's makes a binding smaller than the registration.
        rig.supervisor.describe("").await.unwrap();
        // This fails in the second round, when the hook is on already.
        rig.site.govern_responses(", max_capture_bytes: 1024").ok();
        rig.restart().await;
    }
}

#[tokio::test]
async fn a_response_settles_its_request_across_a_restart_and_is_redacted() {
    let mut rig = hooked(REDACT, "").await;
    let mutations = format!("{:?}", rig.evaluate(&ask("hi")).await.header_mutations);
    assert_says(mutations, r#"name: "accept-encoding", value: "identity""#);
    let before = rig.spent().await;
    let asked = rig.allowed(&ask("hi").header("x-talon-session-id", "s")).await;
    drop(rig.take_server());
    rig.resume();
    assert_eq!(
        rig.respond(&asked, (200, &[JSON]), &saying("ana@example.org")).await,
        saying("[EMAIL]")
    );
    let record = rig.last_record().await;
    assert_eq!(
        (&record["invocation_type"], charged(&record)),
        (&json!("gateway_response"), ("reported", COST))
    );
    let runtime = &record["enforcement"]["runtime"];
    assert_eq!(runtime["request_id"], asked.context.unwrap().request_id);
    assert!((rig.spent().await - before - COST).abs() < 1e-12);
    assert_eq!(rig.admin("GET /v1/sessions/s").await["total_tokens"], 90);
}

#[tokio::test]
async fn a_late_or_unknown_response_meets_policy_and_is_not_charged_again() {
    let rig = hooked(REDACT, ", settlement_timeout: 1ms").await;
    let late = rig.allowed(&ask("hi")).await;
    let record = rig.settlement().await;
    assert_eq!(
        (&record["response"]["ending"], charged(&record).0),
        (&json!("no_response"), "estimated")
    );
    for asked in [late, ask("hi").evaluation()] {
        assert_eq!(
            rig.respond(&asked, (200, &[JSON]), &saying("ana@example.org")).await,
            saying("[EMAIL]")
        );
        assert_says(&rig.last_record().await["gateway_annotations"], "no_open_request");
    }
    assert_eq!(rig.spent().await, charged(&record).1);
    let stranger = hello_from("stranger").evaluation();
    assert_eq!(rig.respond(&stranger, (200, &[JSON]), "{}").await, "workload_identity_unbound");
    let stage = rig.supervisor.begin_response((&stranger, None), 200, []).await.unwrap();
    assert_eq!(stage.delivery.blocked.unwrap(), "workload_identity_required");
}

#[tokio::test]
async fn what_is_not_a_plain_json_reply_is_scanned_skipped_or_blocked() {
    let site = site(REDACT, "");
    site.govern_responses("").unwrap();
    site.edit_config(
        "    request_timeout",
        "    self_destination: {hosts: ['api.openai.com:8080']}\n    request_timeout",
    )
    .unwrap();
    let rig = Rig::on(site).await;
    let gzip = [JSON, ("content-encoding", "gzip")];
    let huge = [JSON, ("content-length", "5000000")];
    let text = "for ana@example.org";
    let unread = "response_not_inspectable";
    let cases: [(_, &[_], _, _); 5] = [
        (500, &[("content-type", "text/html")], text, "for [EMAIL]"),
        (200, &[("content-type", "application/x-new")], text, "for [EMAIL]"),
        (204, &[], "", ""),
        (200, &gzip, text, unread),
        (200, &huge, text, unread),
    ];
    for (status, headers, body, expected) in cases {
        let asked = rig.allowed(&ask("hi").header("x-talon-session-id", "s")).await;
        assert_eq!(rig.respond(&asked, (status, headers), body).await, expected, "{headers:?}");
    }
    let mut own = ask("hi").evaluation();
    own.target.as_mut().unwrap().port = 8080;
    assert_eq!(rig.respond(&own, (200, &[JSON]), text).await, text);
    // The sandbox may have tried again, so Talon does not call the 500 final.
    let session = rig.admin("GET /v1/sessions/s").await;
    assert_eq!(
        (&session["unrecovered_failures"], &session["attention_required"]),
        (&json!(0), &json!(false))
    );

    rig.set_policy("{}", "").await;
    assert_eq!(rig.respond(&rig.allowed(&ask("hi")).await, (200, &gzip), text).await, text);
    assert_eq!(
        rig.last_record().await["classification"]["response_scan"]["incomplete_reason"],
        "compressed"
    );
}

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
