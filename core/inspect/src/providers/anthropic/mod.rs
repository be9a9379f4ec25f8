//! Anthropic's Messages API.

mod conversation;
mod reply;
mod request;
mod usage;

use http::{HeaderMap, HeaderValue};
use talon_domain::family::Family;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

pub use self::reply::refuse_thread;
pub(super) use self::reply::{MessagesReply, error_body, error_type};
pub(super) use self::request::REQUEST;
use super::at_root::{Forwarding, RootCall};
use super::conversation::Conversation;
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest, WellKnownProvider};
use super::format::{BodyFormat, RouteFormat};
use super::stored::CreatedReply;
use crate::json::Value;
use crate::role::Role;

const KEY_HEADER: &str = "x-api-key";

const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        paths: &["/messages"],
        request: BodyFormat::Json(Role::Object(request::REQUEST)),
        ..RouteFormat::new(Route::Messages, &MessagesReply)
    },
    RouteFormat {
        paths: &["/messages/count_tokens", "/publishers/anthropic/models/count-tokens:rawPredict"],
        request: BodyFormat::Json(Role::Object(request::REQUEST)),
        ..RouteFormat::new(Route::CountTokens, &MessagesReply)
    },
    RouteFormat {
        paths: &["/messages/batches"],
        request: BodyFormat::Json(Role::Object(request::BATCH)),
        ..RouteFormat::new(Route::CreateMessageBatch, &CreatedReply)
    },
];

pub(super) struct Anthropic;

impl ProviderFamily for Anthropic {
    fn family(&self) -> Family {
        Family::Anthropic
    }

    fn routes(&self) -> &'static [&'static [RouteFormat]] {
        &[ROUTES]
    }

    fn path_versions(&self) -> &'static [&'static str] {
        &["/v1"]
    }

    /// Anthropic also takes Chat Completions.
    fn forwarding(&self, _provider: &Provider, call: &RootCall<'_>) -> Option<Forwarding> {
        let is_served =
            matches!(call.route, Route::Messages | Route::CountTokens | Route::ChatCompletions);
        is_served.then_some(Forwarding::Below("/v1"))
    }

    fn key_header(&self) -> Option<&'static str> {
        Some(KEY_HEADER)
    }

    fn add_required_headers(&self, headers: &mut HeaderMap) {
        headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
    }

    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey> {
        request.set_secret_header(KEY_HEADER, key)
    }

    fn relays_header(&self, name: &str) -> bool {
        matches!(name, "request-id" | "anthropic-request-id")
            || name.starts_with("anthropic-ratelimit-")
    }

    fn error_body(&self, _status: u16, code: &str, message: &str) -> serde_json::Value {
        reply::error_body(code, message)
    }

    fn answer_format_fields(&self) -> &'static [&'static [&'static str]] {
        &[&["output_config", "format", "type"], &["output_format", "type"]]
    }

    fn requires_tool_call(&self, request: Value<'_>) -> bool {
        request.get("tool_choice").is_some_and(|choice| choice.string("type") == "any")
    }

    fn well_known(&self) -> &'static [WellKnownProvider] {
        &[WellKnownProvider {
            name: "anthropic",
            base_url: "https://api.anthropic.com",
            region: "US",
            is_free: false,
        }]
    }

    fn price_list(&self) -> &'static str {
        "anthropic"
    }

    fn conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&conversation::MessagesConversation)
    }
}
