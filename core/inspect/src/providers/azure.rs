//! Azure OpenAI: OpenAI's formats, with paths and a key header of its own.

use serde_json::Value;
use talon_domain::family::Family;
use talon_domain::policy::Provider;

use super::conversation::{Conversation, RunPrompt, RunReply};
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest};
use super::format::RouteFormat;
use super::openai::{AZURE_DEPLOYMENTS, AZURE_KEY_HEADER, ChatConversation, OpenAi};
use super::path::{LeadsTo, ModelInPath, ProviderPath, is_plain_segment};

pub(super) struct Azure;

impl ProviderFamily for Azure {
    fn family(&self) -> Family {
        Family::Azure
    }

    fn routes(&self) -> &'static [RouteFormat] {
        &[]
    }

    fn path_roots(&self) -> &'static [&'static str] {
        &["/openai"]
    }

    /// Reads `/deployments/{deployment}/chat/completions` and the like.
    fn model_in_path<'p>(&self, path: ProviderPath<'p>) -> Option<ModelInPath<'p>> {
        let rest = path.below_root.strip_prefix(AZURE_DEPLOYMENTS)?;
        let (model, tail) = rest.split_at(rest.find('/')?);
        let found = ModelInPath { model, tail, leads_to: LeadsTo::RouteAtTail };
        is_plain_segment(model).then_some(found)
    }

    fn key_header(&self) -> Option<&'static str> {
        Some(AZURE_KEY_HEADER)
    }

    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey> {
        request.set_secret_header(AZURE_KEY_HEADER, key)
    }

    fn error_body(&self, status: u16, code: &str, message: &str) -> Value {
        OpenAi.error_body(status, code, message)
    }

    fn price_list(&self) -> &'static str {
        OpenAi.price_list()
    }

    fn conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&AzureConversation)
    }
}

/// Chat Completions, below `/openai` unless the base URL has a path of its own.
struct AzureConversation;

impl Conversation for AzureConversation {
    fn usual_model(&self) -> &'static str {
        ChatConversation.usual_model()
    }

    fn path(&self, provider: &Provider) -> &'static str {
        if provider.base_path.is_empty() {
            "/openai/v1/chat/completions"
        } else {
            ChatConversation.path(provider)
        }
    }

    fn request(&self, prompt: &RunPrompt<'_>) -> Value {
        ChatConversation.request(prompt)
    }

    fn reply(&self, reply: &[u8]) -> Option<RunReply> {
        ChatConversation.reply(reply)
    }
}
