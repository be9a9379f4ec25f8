//! The envelopes and attributes of OTLP, in its binary encoding.

use opentelemetry_proto::tonic::collector::logs::v1::{
    ExportLogsServiceRequest, ExportLogsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};
use prost::Message;
use talon_config::ExportFormat;
use talon_domain::time::Timestamp;

const NAME: &str = "talon";
const VERSION: &str = env!("CARGO_PKG_VERSION");
/// A receiver's reason is repeated up to this length.
const REASON_CHARS_MAX: usize = 200;

#[derive(Default)]
pub(super) struct Attributes(pub(super) Vec<KeyValue>);

impl Attributes {
    pub(super) fn add(&mut self, key: &str, value: Value) {
        let value = Some(AnyValue { value: Some(value) });
        self.0.push(KeyValue { key: key.into(), value, ..KeyValue::default() });
    }

    /// An empty text is left out.
    pub(super) fn text(&mut self, key: &str, value: impl ToString) {
        let value = value.to_string();
        if !value.is_empty() {
            self.add(key, Value::StringValue(value));
        }
    }

    pub(super) fn text_if_any(&mut self, key: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.text(key, value);
        }
    }

    pub(super) fn count(&mut self, key: &str, value: impl Into<u64>) {
        self.add(key, Value::IntValue(value.into().try_into().unwrap_or(i64::MAX)));
    }
}

pub(super) fn unix_nanos(time: Timestamp) -> u64 {
    time.micros().unsigned_abs().saturating_mul(1000)
}

pub(super) fn logs_request(log_records: Vec<LogRecord>) -> Vec<u8> {
    let scope_logs = vec![ScopeLogs { scope: Some(scope()), log_records, ..ScopeLogs::default() }];
    let logs = ResourceLogs { resource: Some(resource()), scope_logs, ..ResourceLogs::default() };
    ExportLogsServiceRequest { resource_logs: vec![logs] }.encode_to_vec()
}

pub(super) fn traces_request(spans: Vec<Span>) -> Vec<u8> {
    let scope_spans = vec![ScopeSpans { scope: Some(scope()), spans, ..ScopeSpans::default() }];
    let spans =
        ResourceSpans { resource: Some(resource()), scope_spans, ..ResourceSpans::default() };
    ExportTraceServiceRequest { resource_spans: vec![spans] }.encode_to_vec()
}

fn resource() -> Resource {
    let mut attributes = Attributes::default();
    attributes.text("service.name", NAME);
    attributes.text("service.version", VERSION);
    Resource { attributes: attributes.0, ..Resource::default() }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope { name: NAME.into(), version: VERSION.into(), ..Default::default() }
}

/// The part of a batch that a receiver says it has not kept.
pub(crate) struct Rejected {
    pub(crate) count: u64,
    pub(crate) reason: String,
}

/// Reads the body of a successful answer. Some receivers send one that is not OTLP, which rejects nothing.
pub(crate) fn rejected_in(format: ExportFormat, answer: &[u8]) -> Option<Rejected> {
    let (count, reason) = match format {
        ExportFormat::Ndjson => return None,
        ExportFormat::OtlpLogs => {
            let partial = ExportLogsServiceResponse::decode(answer).ok()?.partial_success?;
            (partial.rejected_log_records, partial.error_message)
        }
        ExportFormat::OtlpTraces => {
            let partial = ExportTraceServiceResponse::decode(answer).ok()?.partial_success?;
            (partial.rejected_spans, partial.error_message)
        }
    };
    let reason = reason.chars().take(REASON_CHARS_MAX).collect();
    (count > 0).then_some(Rejected { count: count.unsigned_abs(), reason })
}
