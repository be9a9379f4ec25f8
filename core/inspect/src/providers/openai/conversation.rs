//! Chooses between OpenAI's two APIs for a native run.
//!
//! OpenAI's current models take tools only over Responses, and most other servers have only Chat
//! Completions. A provider's name and address do not tell the two apart, since a gateway may stand in
//! front of either. So the model's name gives the first guess, and the provider's error corrects it.

use serde_json::Value;
use talon_domain::family::Family;
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::run::RunFormat::{Chat, ChatWithMaxTokens, Responses};
use talon_domain::run::{RunApi, RunFormat};

use super::{conversation_chat, conversation_responses};
use crate::providers::conversation::{Conversation, ProviderRefusal, RunPrompt, RunReply};
use crate::providers::conversation_history::Item;

/// From this version on, a GPT model reasons unless it is told not to, and Chat Completions refuses tools
/// to one that reasons.
const FIRST_GPT_WITHOUT_CHAT_TOOLS: GptVersion = GptVersion { major: 5, minor: 5 };
/// OpenAI's models with one of these words in their names are served only over Responses.
const RESPONSES_ONLY_WORDS: &[&str] = &["pro", "codex", "research", "daybreak"];

/// What OpenAI, Azure and routers say of a model that does not work over Chat Completions.
const REFUSED_CHAT: &[&str] = &[
    "/responses",
    "responses api",
    "chat/completions",
    "chatcompletion operation",
    "operation is unsupported",
];
const REFUSED_RESPONSES: &[&str] =
    &["responses", "model not supported", "operation is unsupported"];

pub(in crate::providers) struct OpenAiConversation;

impl Conversation for OpenAiConversation {
    fn usual_model(&self) -> &'static str {
        "gpt-5.4-mini"
    }

    fn formats(&self, provider: &Provider, model: &ModelName) -> &'static [RunFormat] {
        let name = OwnName::of(provider, model);
        // OpenAI's reasoning models refuse `max_tokens`. Mistral refuses the newer field.
        let takes_newer_cap = name.is_openais() || provider.family == Family::Azure;
        match provider.run_api {
            RunApi::Responses => &[Responses],
            RunApi::ChatCompletions if takes_newer_cap => &[Chat, ChatWithMaxTokens],
            RunApi::ChatCompletions => &[ChatWithMaxTokens, Chat],
            RunApi::Auto if name.needs_responses() => &[Responses, Chat, ChatWithMaxTokens],
            RunApi::Auto if takes_newer_cap => &[Chat, ChatWithMaxTokens, Responses],
            RunApi::Auto => &[ChatWithMaxTokens, Chat, Responses],
        }
    }

    fn path(&self, provider: &Provider, _model: &ModelName, format: RunFormat) -> String {
        // An Azure resource serves both APIs below `/openai`, unless the base URL has a path of its own.
        let is_bare_resource = provider.family == Family::Azure && provider.base_path.is_empty();
        let root = if is_bare_resource { "/openai" } else { "" };
        let route = if format == Responses { "responses" } else { "chat/completions" };
        format!("{root}/v1/{route}")
    }

    fn request(&self, prompt: &RunPrompt<'_>, history: Vec<Item<'_>>, format: RunFormat) -> Value {
        match format {
            Responses => conversation_responses::request(prompt, history),
            ChatWithMaxTokens => conversation_chat::request(prompt, history, "max_tokens"),
            _ => conversation_chat::request(prompt, history, "max_completion_tokens"),
        }
    }

    fn reply(&self, reply: &[u8], format: RunFormat) -> Option<RunReply> {
        match format {
            Responses => conversation_responses::reply(reply),
            _ => conversation_chat::reply(reply),
        }
    }

    fn suggests(&self, refusal: &ProviderRefusal, sent: RunFormat, other: RunFormat) -> bool {
        if sent == Responses {
            matches!(refusal.status, 404 | 405 | 501) || refusal.objects_to(REFUSED_RESPONSES)
        } else if other == Responses {
            refusal.objects_to(REFUSED_CHAT)
        } else {
            refusal.objects_to(&["max_completion_tokens"])
        }
    }
}

#[derive(PartialEq, PartialOrd)]
struct GptVersion {
    major: u32,
    minor: u32,
}

/// A model's name behind any alias, in lower case, and without a router's prefix such as `openai/`.
pub(super) struct OwnName(String);

impl OwnName {
    fn of(provider: &Provider, model: &ModelName) -> Self {
        Self::new(provider.aliases.get(model).unwrap_or(model))
    }

    pub(super) fn new(model: &ModelName) -> Self {
        let last_segment = model.as_str().rsplit('/').next().unwrap_or_default();
        Self(last_segment.to_ascii_lowercase())
    }

    /// The `gpt-oss` models are open, and run on other people's servers.
    fn is_openais(&self) -> bool {
        let name = &self.0;
        let is_o_series = matches!(name.as_bytes(), [b'o', b'1'..=b'9', ..]);
        let is_gpt = name.starts_with("gpt-") && !name.starts_with("gpt-oss");
        is_o_series || is_gpt || name.starts_with("chatgpt-") || name.starts_with("codex-")
    }

    fn needs_responses(&self) -> bool {
        let is_recent =
            self.gpt_version().is_some_and(|version| version >= FIRST_GPT_WITHOUT_CHAT_TOOLS);
        let has_word = self.0.split('-').any(|word| RESPONSES_ONLY_WORDS.contains(&word));
        self.is_openais() && (is_recent || has_word)
    }

    /// Whether it is one of the GPT models from before reasoning.
    pub(super) fn never_reasons(&self) -> bool {
        self.0.starts_with("gpt-4") || self.0.starts_with("gpt-3")
    }

    fn gpt_version(&self) -> Option<GptVersion> {
        // Azure writes GPT-3.5 as `gpt-35`, which is not version 35.
        if self.never_reasons() {
            return None;
        }
        let version = self.0.strip_prefix("gpt-")?.split(['-', ':']).next()?;
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        Some(GptVersion { major: major.parse().ok()?, minor: minor.parse().ok()? })
    }
}
