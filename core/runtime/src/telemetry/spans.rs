//! A try at a model call as a span, named as OpenTelemetry's conventions for generative AI ask.
//!
//! A span's id follows from its record, so a batch that is sent again repeats the same spans.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{Span, Status};
use talon_domain::call::{AtRoot, CallDecided, CallSettled, CostBasis, Ending, TraceParent};
use talon_domain::event::{Entry, Event};
use talon_domain::family::Family;
use talon_domain::ids::{LogId, Seq, SpanId};
use talon_domain::money::Money;
use talon_domain::policy::Generation;
use talon_domain::route::Route;
use talon_engine::{EngineError, Reader};

use super::batch::DescribeEvidence;
use super::otlp::{Attributes, unix_nanos};

/// The flag of a sampled trace, in W3C's Trace Context.
const SAMPLED: u32 = 1;

/// The id of the span that an entry belongs to, if it is about a model call.
pub(super) fn span_of(entry: &Entry) -> Option<SpanId> {
    let seq = match &entry.event {
        Event::CallDecided(_) => entry.seq,
        Event::CallSettled(settled) if is_of_deferred_work(settled) => entry.seq,
        Event::CallSettled(settled) => settled.reservation.call,
        Event::CallFailed(failed) => failed.reservation.call,
        _ => return None,
    };
    Some(span_id(entry.log, seq))
}

fn span_id(log: LogId, seq: Seq) -> SpanId {
    SpanId::truncated(blake3::hash(&[&log.0[..], &seq.to_be_bytes()].concat()))
}

/// A batch or a background response is settled a second time, when its results are fetched.
fn is_of_deferred_work(settled: &CallSettled) -> bool {
    !settled.reply.finished.is_empty()
}

/// A span of which the last record has been found.
pub(super) struct CallSpan<'a> {
    last: &'a Entry,
    settled: Option<&'a CallSettled>,
    trace: TraceParent,
}

impl<'a> CallSpan<'a> {
    /// A settlement ends a span. So does a decision that no settlement will follow, such as a denial.
    pub(super) fn ended_by(last: &'a Entry) -> Option<Self> {
        let (trace, settled) = match &last.event {
            Event::CallSettled(settled) => (settled.reservation.trace?, Some(&**settled)),
            Event::CallDecided(decided) if decided.verdict.reserved_price().is_none() => {
                (decided.call.claims.trace?, None)
            }
            _ => return None,
        };
        trace.sampled.then_some(Self { last, settled, trace })
    }

    /// Looks up the decision that began the span, and puts the two together.
    pub(super) fn read(
        &self,
        reader: &Reader,
        generation: &Generation,
        describe: DescribeEvidence,
    ) -> Result<Option<Span>, EngineError> {
        let earlier =
            self.settled.map(|settled| reader.entry(settled.reservation.call)).transpose()?;
        let first = earlier.as_ref().unwrap_or(self.last);
        let (Event::CallDecided(decided), Some(id)) = (&first.event, span_of(self.last)) else {
            return Ok(None);
        };
        let operation = operation_name(decided.call.route);
        let mut attributes = Attributes::default();
        attributes.text("gen_ai.operation.name", &operation);
        if let Some(evidence) = describe(self.last) {
            attributes.text_if_any("talon.evidence.id", evidence["id"].as_str());
        }
        describe_caller(decided, &mut attributes);
        describe_request(decided, generation, &mut attributes);
        let error = match self.settled {
            Some(settled) => describe_settlement(settled, &mut attributes),
            None => describe_lone_decision(decided, &mut attributes),
        };
        attributes.text_if_any("error.type", error.as_ref());
        Ok(Some(Span {
            trace_id: self.trace.trace.0.to_vec(),
            span_id: id.0.to_vec(),
            parent_span_id: self.parent(first, decided).map(|id| id.0.to_vec()).unwrap_or_default(),
            flags: SAMPLED,
            name: match decided.model() {
                Some(model) => format!("{operation} {model}"),
                None => operation,
            },
            kind: SpanKind::Client.into(),
            start_time_unix_nano: unix_nanos(first.time),
            end_time_unix_nano: unix_nanos(self.last.time.max(first.time)),
            attributes: attributes.0,
            status: error.map(|message| Status { message, code: StatusCode::Error.into() }),
            ..Span::default()
        }))
    }

    /// Each try is a child of the caller's span. In a trace that Talon began, the first try is the root.
    fn parent(&self, first: &Entry, decided: &CallDecided) -> Option<SpanId> {
        if self.settled.is_some_and(is_of_deferred_work) {
            return span_of(first);
        }
        let first_try = || Some(span_id(first.log, decided.call.later()?.first));
        self.trace.callers_span().or_else(first_try)
    }
}

/// A route that the conventions have no word for goes by Talon's own.
fn operation_name(route: Option<Route>) -> String {
    use Route::*;
    let name = match route {
        Some(ChatCompletions | Responses | Messages | Converse | ConverseStream) => "chat",
        Some(InvokeModelStream) => "chat",
        Some(Completions) => "text_completion",
        Some(GenerateContent | StreamGenerateContent | Interactions) => "generate_content",
        Some(Embeddings | EmbedContent | Predict) => "embeddings",
        other => return serde_json::json!(other).as_str().unwrap_or("unknown").into(),
    };
    name.into()
}

fn provider_name(family: Family) -> &'static str {
    match family {
        Family::OpenAi => "openai",
        Family::Anthropic => "anthropic",
        Family::Gemini => "gcp.gemini",
        Family::Azure => "azure.ai.openai",
        Family::Bedrock => "aws.bedrock",
        Family::Vertex => "gcp.vertex_ai",
    }
}

fn describe_caller(decided: &CallDecided, attributes: &mut Attributes) {
    if let Some(caller) = &decided.caller {
        attributes.text("gen_ai.agent.name", &caller.agent);
        attributes.text("talon.tenant", &caller.tenant);
        attributes.text("talon.team", &caller.team);
        attributes.text_if_any("talon.key.id", caller.key.as_ref().map(|key| key.id));
    }
    let call = &decided.call;
    attributes.text_if_any("gen_ai.conversation.id", call.claims.asserted_session());
    attributes.text_if_any("talon.sandbox", call.delegation().map(|asked| &asked.sandbox));
}

fn describe_request(decided: &CallDecided, generation: &Generation, attributes: &mut Attributes) {
    let CallDecided { call, verdict, .. } = decided;
    if let Some(destination) = &verdict.destination {
        let name = &destination.provider;
        // A provider that has since left the configuration goes by the name that it had.
        let family = generation.policy().providers.get(name).map(|provider| provider.family);
        attributes.text("gen_ai.provider.name", family.map(provider_name).unwrap_or(name.as_str()));
        attributes.text("talon.provider", name);
    }
    attributes.text_if_any("server.address", call.host.as_ref());
    attributes.text_if_any("gen_ai.request.model", decided.model());
    if let Some(AtRoot::Named(name)) = call.at_root() {
        attributes.text("talon.model_name", name);
    }
    if let Some(content) = call.body.content() {
        attributes.add("gen_ai.request.stream", Value::BoolValue(content.stream));
        if let Some(cap) = content.output_cap {
            attributes.count("gen_ai.request.max_tokens", cap);
        }
    }
    if let Some(later) = call.later() {
        attributes.count("talon.earlier_failures", later.failures);
    }
    attributes.text("talon.decision", if verdict.allowed() { "allow" } else { "deny" });
}

/// Gives the type of the error, if the call was denied.
fn describe_lone_decision(decided: &CallDecided, attributes: &mut Attributes) -> Option<String> {
    let verdict = &decided.verdict;
    if verdict.allowed() {
        describe_cost(verdict.booked(), verdict.currency(), CostBasis::Estimated, attributes);
    }
    Some(verdict.denials.first()?.code().into())
}

/// Gives the type of the error, if the try ended in one.
fn describe_settlement(settled: &CallSettled, attributes: &mut Attributes) -> Option<String> {
    let reply = &settled.reply;
    attributes.text_if_any("gen_ai.response.model", reply.work.model.as_ref());
    if let Some(status) = reply.status {
        attributes.count("http.response.status_code", status);
    }
    if let Some(millis) = reply.first_byte_ms.filter(|_| reply.streamed) {
        let seconds = Value::DoubleValue(f64::from(millis) / 1000.0);
        attributes.add("gen_ai.response.time_to_first_chunk", seconds);
    }
    if let Some(usage) = reply.all_usage().copied().reduce(|sum, more| sum.plus(&more)) {
        attributes.count("gen_ai.usage.input_tokens", usage.all_input());
        attributes.count("gen_ai.usage.output_tokens", usage.output);
        let parts = [
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read),
            ("gen_ai.usage.cache_write.input_tokens", usage.all_cache_writes()),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning),
        ];
        for (key, tokens) in parts.into_iter().filter(|(_, tokens)| *tokens > 0) {
            attributes.count(key, tokens);
        }
    }
    describe_cost(settled.cost, &settled.reservation.currency, settled.basis, attributes);
    if let Some(denial) = &reply.denial {
        return Some(denial.code().into());
    }
    match (reply.ending, reply.meant_status()) {
        (Ending::Completed, _) => None,
        (Ending::ProviderError, Some(status @ 300..)) => Some(status.to_string()),
        (ending, _) => Some(ending.to_string()),
    }
}

fn describe_cost(cost: Money, currency: &str, basis: CostBasis, attributes: &mut Attributes) {
    attributes.add("talon.cost.amount", Value::DoubleValue(cost.approximate()));
    attributes.text("talon.cost.currency", currency);
    attributes.text("talon.cost.basis", basis);
}
