//! What a family's module must say for a native run to talk to its providers.

use serde_json::Value;
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::run::{RunFormat, ToolCall, Transcript, Turn};

use super::conversation_history::Item;

/// How runs talk to one family's providers.
pub(super) trait Conversation: Sync {
    /// The model of a run that names none.
    fn usual_model(&self) -> &'static str;

    /// The formats in which this model may be asked, the likeliest to work first. There is at least one.
    fn formats(&self, provider: &Provider, model: &ModelName) -> &'static [RunFormat];

    /// The path of the request, below the provider's base.
    fn path(&self, provider: &Provider, model: &ModelName, format: RunFormat) -> String;

    fn request(&self, prompt: &RunPrompt<'_>, history: Vec<Item<'_>>, format: RunFormat) -> Value;

    /// `None` if the reply is not in this format.
    fn reply(&self, reply: &[u8], format: RunFormat) -> Option<RunReply>;

    /// Whether a refusal of a request in the format `sent` gives a reason to try `other`.
    fn suggests(&self, _refusal: &ProviderRefusal, _sent: RunFormat, _other: RunFormat) -> bool {
        false
    }
}

/// A provider's answer with an error status.
pub(super) struct ProviderRefusal {
    pub(super) status: u16,
    /// The start of the body, in lower case.
    text: String,
}

impl ProviderRefusal {
    /// An error's reason comes early, and what follows may repeat the request.
    const READ_BYTES_MAX: usize = 2048;

    pub(super) fn new(status: u16, body: &[u8]) -> Self {
        let start = &body[..body.len().min(Self::READ_BYTES_MAX)];
        Self { status, text: String::from_utf8_lossy(start).to_lowercase() }
    }

    /// Whether it blames the request, and holds one of these lower-case phrases.
    pub(super) fn objects_to(&self, phrases: &[&str]) -> bool {
        matches!(self.status, 400 | 404 | 422)
            && phrases.iter().any(|phrase| self.text.contains(phrase))
    }
}

/// All that a model is told before one turn of a run.
pub struct RunPrompt<'a> {
    pub model: &'a ModelName,
    /// The system prompt.
    pub instructions: &'a str,
    pub transcript: &'a Transcript,
    pub tools: &'a [RunTool<'a>],
    /// The model sees the tools, and may call none.
    pub is_planning: bool,
    /// The most that the model may write.
    pub output_tokens: u32,
}

/// A tool that a run offers to its model.
pub struct RunTool<'a> {
    pub name: &'a str,
    pub description: &'a str,
    /// The JSON Schema of its arguments, as JSON text.
    pub schema: &'a str,
}

/// A `POST` that asks for one whole reply, not a stream.
pub struct TurnRequest {
    /// The path below the provider's base.
    pub path: String,
    pub body: Value,
}

/// What a model answered.
pub struct RunReply {
    /// Its `was_planning` is false and it has no `origin`, since a reply says neither.
    pub turn: Turn,
    pub stop_reason: StopReason,
}

impl RunReply {
    /// `message` is what goes back to the provider in later requests.
    pub(super) fn new(
        message: String,
        text: String,
        calls: Vec<ToolCall>,
        stop_reason: StopReason,
    ) -> Self {
        let turn = Turn { message, text, calls, was_planning: false, origin: None };
        Self { turn, stop_reason }
    }
}

/// Why a model stopped writing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    /// It had finished, or the provider gave no reason that Talon knows.
    Finished,
    /// The provider stopped it for what it wrote.
    Filtered,
    /// It reached a limit, so the turn is incomplete.
    Truncated,
}

impl StopReason {
    /// Reads the usual words of any format, since a router may pass on its upstream's.
    pub(super) fn from_word(word: &str) -> Self {
        match word {
            "content_filter" | "refusal" => Self::Filtered,
            "length" | "model_length" | "max_tokens" | "model_context_window_exceeded" => {
                Self::Truncated
            }
            _ => Self::Finished,
        }
    }
}

/// Parses JSON text that Talon stored after it had parsed it once.
pub(super) fn stored_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}

/// A call's arguments as text. Some servers write an object where the format has a string, or nothing
/// for a tool that takes none.
pub(super) fn arguments_text(arguments: &Value) -> String {
    match arguments {
        Value::Null => "{}".into(),
        Value::String(text) if text.trim().is_empty() => "{}".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Providers send nulls in a reply that they refuse in a request.
pub(super) fn without_nulls(object: &Value) -> Option<Value> {
    let mut fields = object.as_object()?.clone();
    fields.retain(|_, value| !value.is_null());
    Some(Value::Object(fields))
}
