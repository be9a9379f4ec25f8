//! The replies of InvokeModel, whole or as events, in the format of the model's maker.

use talon_domain::money::{BilledTool, Usage};

use super::converse_reply::{self, ConverseReply};
use super::event_stream::{self, EventStream, Payloads};
use crate::event::{LaneId, Meaning};
use crate::framing::Framing;
use crate::json::Value;
use crate::providers::anthropic::MessagesReply;
use crate::providers::format::ReplyFormat;
use crate::providers::openai::ChatReply;
use crate::role::Role::{self, *};
use crate::role::TOOL_CONTENT;
use crate::role::in_reply::{CALLED, ID, TEXT};
use crate::work::{ReportedWork, StoredInReply};

/// Bedrock adds its own counts to a stream's last event, under this key.
const METRICS: &str = "amazon-bedrock-invocationMetrics";
/// The keys under which the makers without a richer format have their text.
const TEXT_KEYS: [&str; 4] = ["generation", "outputText", "completion", "text"];
/// The lists in which they have one such object for each answer.
const ANSWER_LISTS: [&str; 3] = ["outputs", "generations", "results"];

const ANSWER: Role = Object(&[ID, TEXT, ("outputText", Prose), ("relevance_score", Number)]);
const PLAIN: Role = Object(&[
    ID,
    TEXT,
    ("generation", Prose),
    ("outputText", Prose),
    ("completion", Prose),
    ("outputs", ANSWER),
    ("generations", ANSWER),
    ("results", ANSWER),
    ("tool_calls", Object(&[CALLED, ("parameters", TOOL_CONTENT)])),
    ("embedding", Ignored),
    ("embeddings", Ignored),
    ("embeddingsByType", Ignored),
    ("images", Opaque),
    ("artifacts", Ignored),
    ("seeds", Number),
    (METRICS, Ignored),
]);

/// The format of a reply or an event, if it is one that has a module of its own.
fn makers_format(reply: Value<'_>) -> Option<&'static dyn ReplyFormat> {
    let is_an_event_of_converse =
        converse_reply::EVENT.iter().any(|(kind, _)| reply.get(kind).is_some());
    if reply.get("choices").is_some() {
        Some(&ChatReply)
    } else if !matches!(reply.string("type"), "" | "completion") {
        Some(&MessagesReply)
    } else if is_an_event_of_converse || reply.get("output").is_some() {
        Some(&ConverseReply)
    } else {
        None
    }
}

pub(super) struct InvokeReply;

impl ReplyFormat for InvokeReply {
    fn whole(&self) -> Role {
        By(|reply| makers_format(reply).map_or(PLAIN, ReplyFormat::whole))
    }

    fn event(&self) -> Role {
        By(|event| makers_format(event).map_or(PLAIN, ReplyFormat::event))
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        match makers_format(event) {
            Some(format) => format.interpret(event, meaning),
            None => interpret_plain(event, meaning),
        }
        if event.get(METRICS).is_some() {
            meaning.finishes = true;
            meaning.is_last = true;
        }
    }

    /// A maker's own counts are finer than Bedrock's.
    fn usage(&self, reply: Value<'_>, earlier: Option<Usage>) -> Option<Usage> {
        let makers = makers_format(reply).and_then(|format| format.usage(reply, earlier));
        let Some(metrics) = reply.get(METRICS).filter(|_| makers.is_none()) else { return makers };
        if reply.string("type") == "message_stop" && earlier.is_some() {
            return earlier;
        }
        let count = |name| metrics.count(name).unwrap_or(0);
        Some(Usage {
            input: metrics.count("inputTokenCount")?,
            cache_read: count("cacheReadInputTokenCount"),
            cache_write: count("cacheWriteInputTokenCount"),
            output: count("outputTokenCount"),
            ..Usage::default()
        })
    }

    /// A maker's own name for a model is not Bedrock's, and says nothing of the region's price.
    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        let makers = makers_format(reply).map(|format| format.work(reply)).unwrap_or_default();
        let mut work = ReportedWork { model: "", tier: "", region: "", ..makers };
        let images = reply.list("images").chain(reply.list("artifacts")).count();
        work.add_uses(BilledTool::ImageGeneration, images as u64);
        work
    }

    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        makers_format(reply).map(|format| format.stored(reply)).unwrap_or_default()
    }

    fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        event_stream::error_event(status, code, message)
    }

    fn framing(&self) -> Box<dyn Framing> {
        Box::new(EventStream::new(Payloads::Chunks))
    }

    fn stream_media_type(&self) -> &'static str {
        event_stream::MEDIA_TYPE
    }
}

/// Text in a place that Talon does not know could be split between events unseen.
fn interpret_plain<'d>(event: Value<'d>, meaning: &mut Meaning<'d>) {
    let listed = ANSWER_LISTS.iter().flat_map(|list| event.list(list));
    for answer in listed.chain([event]) {
        let scope = answer.count("index").unwrap_or(0);
        let text = TEXT_KEYS.iter().find_map(|key| answer.get(key));
        meaning.add_prose(LaneId::text(scope, "text"), text);
    }
    let is_a_boundary =
        event.get(METRICS).is_some() || event.string("event_type") == "stream-start";
    meaning.is_unreadable = meaning.pieces.is_empty() && !is_a_boundary;
}
