//! What a run's checkpoints hold, one item each, and what the run owes next. None of it is logged.

use serde::{Deserialize, Serialize};

use super::TurnOrigin;
use crate::encoding::is_default;

/// One item of a run's conversation. The type has no `Debug`, so that no log line can hold it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Prompt(String),
    Turn(Turn),
    /// The result of the turn's first call that has none yet.
    Result {
        text: String,
        is_error: bool,
    },
    /// A message from Talon to the model.
    Notice(String),
    /// Why the run ended, in words for people.
    Ending(String),
}

/// One reply of the model's.
#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    /// The provider's own JSON, which it expects back unchanged.
    pub message: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The model had been asked for a plan.
    pub was_planning: bool,
    /// A turn that an earlier release stored has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Option<TurnOrigin>,
}

/// A model's request for an action.
#[derive(Clone, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// The arguments as the model wrote them, which need not be JSON.
    pub arguments: String,
}

/// What a run must do next.
pub enum Owed<'a> {
    /// The run must ask the model for its next turn.
    ModelCall,
    /// The run must answer this tool call. The number is its place in the turn, from 1.
    Result(&'a ToolCall, usize),
    /// The run must have this plan approved.
    PlanReview(&'a str),
    /// The model has given its final answer.
    Completion,
}

/// All that was said in a run, the prompt first.
#[derive(Clone, Default)]
pub struct Transcript(pub Vec<Said>);

impl Transcript {
    /// The text that started the run, or an empty one if the transcript lacks it.
    pub fn prompt(&self) -> &str {
        if let Some(Said::Prompt(text)) = self.0.first() { text } else { "" }
    }

    /// The model's turns, the oldest first.
    pub fn turns(&self) -> impl DoubleEndedIterator<Item = &Turn> {
        self.0.iter().filter_map(|said| if let Said::Turn(turn) = said { Some(turn) } else { None })
    }

    /// The next thing to do, which follows from the transcript alone.
    pub fn owed(&self) -> Owed<'_> {
        let answered =
            self.0.iter().rev().take_while(|said| matches!(said, Said::Result { .. })).count();
        let Some(Said::Turn(turn)) = self.0.iter().rev().nth(answered) else {
            return Owed::ModelCall;
        };
        match turn.calls.get(answered) {
            Some(call) => Owed::Result(call, answered + 1),
            None if answered > 0 => Owed::ModelCall,
            None if turn.was_planning => Owed::PlanReview(&turn.text),
            None => Owed::Completion,
        }
    }
}
