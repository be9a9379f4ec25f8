//! A run's transcript as one model is shown it.
//!
//! A model gets its own turns back as it wrote them, signed reasoning included. No other model or format
//! can take those, so any other turn is retold from its text and its calls. Either way, a turn reads the
//! same in each later request.

use serde_json::{Value, json};
use talon_domain::run::{RunFormat, Said, ToolCall, Transcript, Turn, TurnOrigin};

use super::conversation::stored_json;

/// One item of the history, in no provider's format.
pub(super) enum Item<'a> {
    /// The prompt, or a message from Talon.
    User(&'a str),
    /// A turn of the model's own, in the JSON of the format that is being written.
    OwnTurn(Value),
    RetoldTurn {
        text: &'a str,
        calls: Vec<Call<'a>>,
    },
    Result {
        call: Call<'a>,
        text: &'a str,
        is_error: bool,
    },
}

#[derive(Clone)]
pub(super) struct Call<'a> {
    /// It is empty if the model gave its call none.
    pub(super) id: String,
    pub(super) name: &'a str,
    arguments: &'a str,
}

impl<'a> Call<'a> {
    fn with_id(call: &'a ToolCall, id: String) -> Self {
        Self { id, name: &call.name, arguments: &call.arguments }
    }

    /// Providers refuse a history with arguments that are no object. The call's result says what was wrong
    /// with them.
    pub(super) fn arguments(&self) -> Value {
        let arguments = stored_json(self.arguments);
        if arguments.is_object() { arguments } else { json!({}) }
    }
}

pub(super) fn items<'a>(transcript: &'a Transcript, asked: &TurnOrigin) -> Vec<Item<'a>> {
    let first_kept = first_turn_with_reasoning(transcript, asked);
    let mut items = Vec::new();
    let mut turn_index = 0;
    let mut unanswered_calls = Vec::new().into_iter();
    for said in &transcript.0 {
        match said {
            Said::Prompt(text) | Said::Notice(text) => items.push(Item::User(text)),
            Said::Turn(turn) => {
                let calls;
                if turn_index >= first_kept && is_own(turn, asked) {
                    calls = own_calls(turn);
                    items.push(Item::OwnTurn(stored_json(&turn.message)));
                } else {
                    calls = retold_calls(turn, turn_index);
                    items.push(Item::RetoldTurn { text: &turn.text, calls: calls.clone() });
                }
                unanswered_calls = calls.into_iter();
                turn_index += 1;
            }
            Said::Result { text, is_error } => {
                if let Some(call) = unanswered_calls.next() {
                    items.push(Item::Result { call, text, is_error: *is_error });
                }
            }
            Said::Ending(_) => {}
        }
    }
    items
}

/// Whether any turn would be sent as the model wrote it.
pub(super) fn has_own_turn(transcript: &Transcript, asked: &TurnOrigin) -> bool {
    let first_kept = first_turn_with_reasoning(transcript, asked);
    transcript.turns().skip(first_kept).any(|turn| is_own(turn, asked))
}

/// The index of the first turn that may be sent as it was written.
fn first_turn_with_reasoning(transcript: &Transcript, asked: &TurnOrigin) -> usize {
    if asked.omits_earlier_reasoning {
        return usize::MAX;
    }
    let mut first = 0;
    for (index, turn) in transcript.turns().enumerate() {
        let starts_afresh =
            turn.origin.as_ref().is_some_and(|origin| origin.omits_earlier_reasoning);
        if starts_afresh && is_own(turn, asked) {
            first = index;
        }
    }
    first
}

fn is_own(turn: &Turn, asked: &TurnOrigin) -> bool {
    let shape = |format| match format {
        RunFormat::ChatWithMaxTokens => RunFormat::Chat,
        other => other,
    };
    match &turn.origin {
        Some(origin) => {
            origin.provider == asked.provider
                && origin.model == asked.model
                && shape(origin.format) == shape(asked.format)
        }
        // Releases that stored no origin spoke only these two formats, and sent each turn to every fallback.
        None => matches!(shape(asked.format), RunFormat::Chat | RunFormat::Messages),
    }
}

fn own_calls(turn: &Turn) -> Vec<Call<'_>> {
    turn.calls.iter().map(|call| Call::with_id(call, call.id.clone())).collect()
}

/// The new ids have nine letters and digits, which Mistral demands and all others take.
fn retold_calls(turn: &Turn, turn_index: usize) -> Vec<Call<'_>> {
    let calls = turn.calls.iter().enumerate();
    calls.map(|(index, call)| Call::with_id(call, format!("t{turn_index:04}c{index:03}"))).collect()
}
