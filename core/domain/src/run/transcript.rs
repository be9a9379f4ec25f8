//! What a run's checkpoints hold, one item each, and what the run owes next. None of it is logged.

use serde::{Deserialize, Serialize};

/// Has no `Debug`, so that no log line can hold it.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Prompt(String),
    Turn(Turn),
    /// Of the turn's next call that has none.
    Result {
        text: String,
        is_error: bool,
    },
    /// From Talon to the model.
    Notice(String),
    /// Why the run ended, for people.
    Ending(String),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Turn {
    /// The provider's own JSON, which it expects back unchanged.
    pub message: String,
    pub text: String,
    pub calls: Vec<ToolCall>,
    /// The model had been asked for a plan.
    pub was_planning: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// As the model wrote them, which need not be JSON.
    pub arguments: String,
}

pub enum Owed<'a> {
    ModelCall,
    /// With its place in the turn, from 1.
    Result(&'a ToolCall, usize),
    PlanReview(&'a str),
    Completion,
}

#[derive(Clone, Default)]
pub struct Transcript(pub Vec<Said>);

impl Transcript {
    pub fn prompt(&self) -> &str {
        if let Some(Said::Prompt(text)) = self.0.first() { text } else { "" }
    }

    pub fn owed(&self) -> Owed<'_> {
        let answered =
            self.0.iter().rev().take_while(|it| matches!(it, Said::Result { .. })).count();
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
