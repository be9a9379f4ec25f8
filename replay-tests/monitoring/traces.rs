//! Tests the spans of sandboxes' calls, and of calls that bring no trace. sdks.rs has the proxy's others.

use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use talon_standins::{Dialect, Received, Reply, Request};

use super::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

fn spans_at(collector: &Destination) -> Vec<Span> {
    let spans_in = |request: Received| {
        let mut request = ExportTraceServiceRequest::decode(request.body).unwrap();
        request.resource_spans.remove(0).scope_spans.remove(0).spans
    };
    collector.received().into_iter().flat_map(spans_in).collect()
}

#[tokio::test]
async fn each_call_is_in_its_callers_trace_or_in_one_that_its_evidence_names() {
    let collector = Destination::start().await.unwrap();
    let partial = ExportTracePartialSuccess { rejected_spans: 1, error_message: String::new() };
    let answer = ExportTraceServiceResponse { partial_success: Some(partial) }.encode_to_vec();
    collector.script().push_back(Act::Raw(200, Vec::new(), answer));
    let retry = "{defaults: {retry: {max_attempts: 1, initial_backoff: 1ms}}}";
    let rig = proxy_on(site(retry, ""), "").await;
    rig.calling("gpt-4o-mini").send().await.unwrap();
    assert_eq!(rig.last_record().await["trace_id"], Value::Null);
    let exporter = format!("{{name: traces, format: otlp_traces, url: '{}'}}", collector.url);
    configure(&rig.site, &format!("exporters: [{exporter}]"));
    rig.reload().await;

    let in_a_sandbox = |flags| {
        let body = Dialect::Chat.request("hi", false).2.to_string();
        let request = Request::post("a", "unknown.test", "/v1/chat/completions", body);
        request.header("traceparent", &format!("00-{TRACE}-{PARENT}-{flags}"))
    };
    rig.send(&in_a_sandbox("00")).await;
    let reason = rig.send(&in_a_sandbox("01")).await;
    rig.provider.will(Reply::json(503, &json!({})));
    let not_a_trace = format!("00-{}-{PARENT}-01", "0".repeat(32));
    rig.calling("gpt-4o-mini").header("traceparent", not_a_trace).send().await.unwrap();
    rig.has_caught_up("traces").await;

    let spans = spans_at(&collector);
    let [sandboxed, failed, retried] = &spans[..] else { panic!("{spans:?}") };
    assert_eq!([&sandboxed.trace_id, &sandboxed.parent_span_id].map(hex::encode), [TRACE, PARENT]);
    let errors = spans.iter().map(|span| span.status.as_ref().map(|status| &*status.message));
    assert_eq!(errors.collect::<Vec<_>>(), [Some(&*reason), Some("503"), None]);
    assert_eq!((failed.parent_span_id.len(), &retried.parent_span_id), (0, &failed.span_id));
    assert_eq!(retried.trace_id, failed.trace_id);
    assert_ne!(failed.trace_id, [0; 16]);
    for record in evidence(&rig.site, "").iter().rev().take(4) {
        assert_eq!(record["trace_id"], hex::encode(&failed.trace_id));
    }
    assert_says(rig.scrape().await, "talon_webhook_rejected_spans_total{name=\"traces\"} 1");
    rig.site.run("replay check").unwrap();
}

#[tokio::test]
async fn a_sandboxs_call_has_one_span_whether_or_not_talon_sees_its_response() {
    let collector = Destination::start().await.unwrap();
    let exporter = format!("{{name: traces, format: otlp_traces, url: '{}'}}", collector.url);
    for sees_responses in [false, true] {
        let site = site("{}", "");
        configure(&site, &format!("exporters: [{exporter}]"));
        if sees_responses {
            site.govern_responses("").unwrap();
        }
        let rig = Rig::on(site).await;
        let asked = rig
            .allowed(&ask("hello").header("traceparent", &format!("00-{TRACE}-{PARENT}-01")))
            .await;
        if sees_responses {
            let reply = Dialect::Chat.whole(&Default::default()).to_string();
            rig.respond(&asked, (200, &[("content-type", "application/json")]), &reply).await;
        }
        rig.has_caught_up("traces").await;
    }
    let spans = spans_at(&collector);
    assert_eq!(spans.len(), 2);
    for (span, basis) in spans.iter().zip(["estimated", "reported"]) {
        assert_eq!((&*span.name, hex::encode(&span.trace_id)), ("chat gpt-4o-mini", TRACE.into()));
        let stated = span.attributes.iter().find(|attribute| attribute.key == "talon.cost.basis");
        assert_says(format!("{stated:?}"), basis);
    }
}
