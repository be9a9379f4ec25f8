//! What a family's module must say for a native run to talk to its providers.

use serde_json::Value;
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::run::{Transcript, Turn};

/// Writes a run's transcript as a provider's request, and reads the reply as a turn.
pub(super) trait Conversation: Sync {
    /// The model of a run that names none.
    fn usual_model(&self) -> &'static str;

    /// The path of the request, below the provider's base.
    fn path(&self, provider: &Provider) -> &'static str;

    fn request(&self, prompt: &RunPrompt<'_>) -> Value;

    /// `None` if the reply is not in the family's format.
    fn reply(&self, reply: &[u8]) -> Option<RunReply>;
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
pub struct RunRequest {
    /// The path below the provider's base.
    pub path: &'static str,
    pub body: Value,
}

/// What a model answered.
pub struct RunReply {
    /// Its `was_planning` is false, since a reply does not say so.
    pub turn: Turn,
    pub stop_reason: StopReason,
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
            "length" | "max_tokens" | "model_context_window_exceeded" => Self::Truncated,
            _ => Self::Finished,
        }
    }
}

/// Parses JSON text that Talon stored after it had parsed it once.
pub(super) fn stored_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}
