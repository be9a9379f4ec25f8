//! A run's transcript as a provider's request, and the provider's reply as a turn.

use serde_json::Value;
use talon_domain::{Family, ModelName, Provider, Transcript, Turn};
pub(super) use talon_inspect::providers::RunTool as Tool;
use talon_inspect::providers::{self, RunPrompt, RunReply, StopReason};

const CALLS_MAX: usize = 64;

pub(super) struct Asking<'a> {
    pub(super) model: &'a ModelName,
    pub(super) instructions: &'a str,
    pub(super) tools: Vec<Tool<'a>>,
    /// The model sees the tools, and may call none.
    pub(super) is_planning: bool,
    pub(super) output_tokens: u32,
}

impl Asking<'_> {
    /// The path below the provider's base, and the body.
    pub(super) fn request(
        &self,
        provider: &Provider,
        transcript: &Transcript,
    ) -> (&'static str, Value) {
        let prompt = RunPrompt {
            model: self.model,
            instructions: self.instructions,
            transcript,
            tools: &self.tools,
            is_planning: self.is_planning,
            output_tokens: self.output_tokens,
        };
        let request = providers::run_request(provider, &prompt);
        (request.path, request.body)
    }

    /// An error is a run's code, and what it means.
    pub(super) fn turn(
        &self,
        family: Family,
        reply: &[u8],
    ) -> Result<Turn, (&'static str, &'static str)> {
        const MALFORMED: &str = "model_reply_malformed";
        let RunReply { turn, stop_reason } = providers::run_reply(family, reply)
            .ok_or((MALFORMED, "the model's reply is not in its provider's format"))?;
        if stop_reason == StopReason::Filtered {
            Err(("model_reply_filtered", "the provider stopped the reply for its content"))
        } else if stop_reason == StopReason::Truncated {
            // Half of a call's arguments can be a valid call.
            Err((
                "model_reply_truncated",
                "the model's reply reached its limit; raise policies.runs.max_output_tokens",
            ))
        } else if turn.calls.len() > CALLS_MAX {
            Err((MALFORMED, "the model's reply has more than 64 tool calls"))
        } else if turn.calls.is_empty() && turn.text.trim().is_empty() {
            Err((MALFORMED, "the model's reply has neither text nor a tool call"))
        } else {
            Ok(Turn { was_planning: self.is_planning, ..turn })
        }
    }
}
