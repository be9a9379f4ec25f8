//! The formats in which a run can ask a model for its next turn.

use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::ids::{ModelName, ProviderName};

choices! {
    /// Which of OpenAI's APIs native runs use at a provider.
    RunApi {
        /// The model's name decides, and a provider that refuses one API is asked over the other.
        #[default]
        Auto = "auto",
        ChatCompletions = "chat_completions",
        Responses = "responses",
    }
    /// The format of a run's request and of its reply.
    RunFormat {
        /// Chat Completions, with the cap in `max_completion_tokens`.
        #[default]
        Chat = "chat",
        /// Chat Completions, with the cap in `max_tokens`.
        ChatWithMaxTokens = "chat_with_max_tokens",
        Responses = "responses",
        Messages = "messages",
        GenerateContent = "generate_content",
    }
}

/// Which model was asked for a turn, and how.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TurnOrigin {
    pub provider: ProviderName,
    pub model: ModelName,
    pub format: RunFormat,
    /// The earlier turns were sent without their reasoning, since the provider had refused it. This turn's
    /// own reasoning is bound to that, so they stay without it.
    pub omits_earlier_reasoning: bool,
}
