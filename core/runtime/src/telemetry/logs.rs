//! An evidence record as an OTLP log record.

use opentelemetry_proto::tonic::common::v1::{AnyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, SeverityNumber};
use serde_json::Value;
use talon_domain::event::Entry;

use super::otlp::{Attributes, unix_nanos};
use super::spans::span_of;
use crate::support::now;

/// The body is the record's JSON as text, which no collector on the way reshapes. The attributes repeat
/// what a pipeline is likely to route by.
pub(super) fn log_record(entry: &Entry, evidence: &Value) -> LogRecord {
    let about = entry.event.about();
    let (tenant, agent) = about.owner.unzip();
    let mut attributes = Attributes::default();
    attributes.text_if_any("log.record.uid", evidence["id"].as_str());
    attributes.text_if_any("talon.invocation_type", evidence["invocation_type"].as_str());
    attributes.text_if_any("talon.tenant", tenant);
    attributes.text_if_any("talon.agent", agent);
    attributes
        .text_if_any("talon.reason_code", evidence["policy_decision"]["reason_code"].as_str());
    let (severity, severity_text) =
        if about.denial { (SeverityNumber::Warn, "WARN") } else { (SeverityNumber::Info, "INFO") };
    let trace_id = evidence["trace_id"].as_str().and_then(|id| hex::decode(id).ok());
    let span_id = trace_id.as_ref().and_then(|_| span_of(entry));
    LogRecord {
        time_unix_nano: unix_nanos(entry.time),
        observed_time_unix_nano: unix_nanos(now()),
        severity_number: severity.into(),
        severity_text: severity_text.into(),
        event_name: "talon.evidence".into(),
        body: Some(AnyValue { value: Some(any_value::Value::StringValue(evidence.to_string())) }),
        attributes: attributes.0,
        trace_id: trace_id.unwrap_or_default(),
        span_id: span_id.map(|id| id.0.to_vec()).unwrap_or_default(),
        ..LogRecord::default()
    }
}
