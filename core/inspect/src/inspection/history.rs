//! Tells which parts of a request were sent in earlier requests of the same conversation.
//!
//! A provider's prompt cache and its signed reasoning both depend on the bytes that came before. So what
//! is learnt from one turn may change that turn and later ones, and never what the model has answered.

use crate::detect::HistoryIndex;
use crate::findings::Step;
use crate::json::Value;

/// The lists that hold a conversation, in every family's words.
const HISTORY_FIELDS: &[&str] = &["messages", "input", "contents"];

/// The fields that a model reads before the first message.
const OPENING_FIELDS: &[&str] = &[
    "system",
    "instructions",
    "systemInstruction",
    "system_instruction",
    "prompt",
    "tools",
    "functions",
    "mcp_servers",
];

/// Where in the history the text at this path stands. A field that is no part of the prompt, such as
/// `metadata`, may change from one request to the next, and so stands after all of it.
pub(crate) fn index_of(path: &[Step]) -> HistoryIndex {
    match path {
        [Step::Field(field), Step::Index(index), ..] if HISTORY_FIELDS.contains(field) => {
            HistoryIndex::of_message(*index)
        }
        [Step::Field(field), ..] if OPENING_FIELDS.contains(field) => HistoryIndex::OPENING,
        _ => HistoryIndex::END,
    }
}

/// The turns of one request. Each but the first begins with something that the model wrote, and takes in
/// the messages that answer it.
pub(super) struct Turns {
    /// The model's messages, in their order.
    starts: Vec<TurnStart>,
    /// The offset in the body at which the history ends.
    history_end: usize,
}

struct TurnStart {
    offset: usize,
    index: HistoryIndex,
}

impl Turns {
    pub(super) fn of(request: Value<'_>) -> Self {
        let mut turns = Self { starts: Vec::new(), history_end: 0 };
        let Some(field) = HISTORY_FIELDS.iter().find(|field| request.get(field).is_some()) else {
            return turns;
        };
        for (index, message) in request.list(field).enumerate() {
            if is_the_models(message) {
                let index = HistoryIndex::of_message(index);
                turns.starts.push(TurnStart { offset: message.span().start, index });
            }
            turns.history_end = message.span().end;
        }
        turns
    }

    /// The start of the turn that holds this offset in the body. All that lies outside the history belongs
    /// to the first turn.
    pub(super) fn start_of_turn_at(&self, offset: usize) -> HistoryIndex {
        if offset >= self.history_end {
            return HistoryIndex::OPENING;
        }
        let begun = self.starts.partition_point(|start| start.offset <= offset);
        self.starts[..begun].last().map_or(HistoryIndex::OPENING, |start| start.index)
    }
}

/// In the Responses API, the model's reasoning and its calls are items without a role.
fn is_the_models(message: Value<'_>) -> bool {
    let kind = message.string("type");
    matches!(message.string("role"), "assistant" | "model")
        || kind == "reasoning"
        || kind.ends_with("_call")
}
