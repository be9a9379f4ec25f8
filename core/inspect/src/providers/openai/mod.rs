//! OpenAI's API, which most other providers and routers also speak.

mod audio;
mod batch;
mod chat_reply;
mod chat_request;
mod conversation;
mod conversation_chat;
mod conversation_responses;
mod errors;
mod images;
mod ranking;
mod responses_reply;
mod responses_request;
mod routes;
mod state;
mod usage;

use talon_domain::family::Family;
use talon_domain::policy::Provider;

pub(crate) use self::batch::BATCH_LINE;
pub(super) use self::batch::format_of_result;
pub(super) use self::chat_reply::ChatReply;
pub(super) use self::chat_request::CHAT;
pub(super) use self::conversation::OpenAiConversation;
pub(super) use self::errors::chat_event as error_event;
pub(crate) use self::images::expect_images;
pub(super) use self::responses_reply::ResponsesReply;
use super::at_root::{Forwarding, RootCall};
use super::conversation::Conversation;
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest, WellKnownProvider};
use super::format::{DependentFields, RouteFormat};
use crate::json::Value;

// A provider of this family may be an Azure resource, so Azure's signs are known here too.
pub(super) const AZURE_KEY_HEADER: &str = "api-key";
pub(super) const AZURE_DEPLOYMENTS: &str = "/deployments/";

/// Azure's dated API takes a key only in its own header. Its `/openai/v1` also takes a bearer token.
fn is_for_azures_dated_api(request: &UpstreamRequest<'_>) -> bool {
    let query = request.url.split_once('?').map_or("", |(_, query)| query);
    let names_api_version = query.split('&').any(|pair| pair.starts_with("api-version="));
    request.path.contains(AZURE_DEPLOYMENTS)
        || (request.path.contains("/openai/") && names_api_version)
}

pub(super) struct OpenAi;

impl ProviderFamily for OpenAi {
    fn family(&self) -> Family {
        Family::OpenAi
    }

    fn routes(&self) -> &'static [&'static [RouteFormat]] {
        &[
            routes::ROUTES,
            audio::ROUTES,
            images::ROUTES,
            ranking::ROUTES,
            batch::ROUTES,
            state::ROUTES,
        ]
    }

    fn path_versions(&self) -> &'static [&'static str] {
        &["/v1"]
    }

    /// Many servers of this family also take Anthropic's Messages.
    fn forwarding(&self, _provider: &Provider, _call: &RootCall<'_>) -> Option<Forwarding> {
        Some(Forwarding::Below("/v1"))
    }

    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey> {
        if is_for_azures_dated_api(request) {
            request.set_secret_header(AZURE_KEY_HEADER, key)
        } else {
            request.set_secret_header("authorization", &["Bearer ", key].concat())
        }
    }

    fn relays_header(&self, name: &str) -> bool {
        matches!(name, "retry-after-ms" | "x-should-retry" | "x-request-id")
            || name == super::SERVED_MODEL_HEADER
            || name.starts_with("x-ratelimit-")
    }

    fn error_body(&self, _status: u16, code: &str, message: &str) -> serde_json::Value {
        errors::body(code, message)
    }

    fn answer_format_fields(&self) -> &'static [&'static [&'static str]] {
        &[&["response_format", "type"], &["text", "format", "type"]]
    }

    fn requires_tool_call(&self, request: Value<'_>) -> bool {
        request.get("tool_choice").is_some_and(|choice| choice.text() == "required")
    }

    /// The first entry also serves Anthropic's Messages, whose fields have the same names.
    fn fields_that_need_tools(&self) -> &'static [DependentFields] {
        &[
            DependentFields {
                declaring: &["tools", "input", "messages"],
                dependent: &["tool_choice", "parallel_tool_calls"],
            },
            DependentFields { declaring: &["functions"], dependent: &["function_call"] },
        ]
    }

    fn well_known(&self) -> &'static [WellKnownProvider] {
        &[
            WellKnownProvider {
                name: "openai",
                base_url: "https://api.openai.com",
                region: "US",
                is_free: false,
            },
            WellKnownProvider {
                name: "mistral",
                base_url: "https://api.mistral.ai",
                region: "EU",
                is_free: false,
            },
            WellKnownProvider {
                name: "ollama",
                base_url: "http://localhost:11434",
                region: "LOCAL",
                is_free: true,
            },
        ]
    }

    fn price_list(&self) -> &'static str {
        "openai"
    }

    fn conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&OpenAiConversation)
    }
}
