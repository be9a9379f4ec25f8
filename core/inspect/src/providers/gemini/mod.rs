//! Google's Gemini API, which names the model and the method in the path.

mod conversation;
mod reply;
mod request;

use talon_domain::family::Family;
use talon_domain::route::Route;

use self::conversation::GeminiConversation;
use self::reply::CandidatesReply;
use super::conversation::Conversation;
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest, WellKnownProvider};
use super::format::{DependentFields, RouteFormat};
use super::path::{LeadsTo, ModelInPath, ProviderPath, is_plain_segment};
use crate::json::Value;
use crate::role::Role;

const KEY_HEADER: &str = "x-goog-api-key";
const VERSIONS: &[&str] = &["/v1", "/v1alpha", "/v1beta"];

const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        request: Some(Role::Object(request::REQUEST)),
        ..RouteFormat::new(Route::GenerateContent, &CandidatesReply)
    },
    RouteFormat {
        request: Some(Role::Object(request::REQUEST)),
        complete_facts: |content, _| content.stream = true,
        ..RouteFormat::new(Route::StreamGenerateContent, &CandidatesReply)
    },
    RouteFormat {
        request: Some(Role::Object(request::REQUEST)),
        ..RouteFormat::new(Route::CountContentTokens, &CandidatesReply)
    },
];

pub(super) struct Gemini;

impl ProviderFamily for Gemini {
    fn family(&self) -> Family {
        Family::Gemini
    }

    fn routes(&self) -> &'static [RouteFormat] {
        ROUTES
    }

    fn borrowed_routes(&self) -> &'static [Route] {
        &[Route::ListModels]
    }

    fn path_versions(&self) -> &'static [&'static str] {
        VERSIONS
    }

    /// Reads `/models/{model}:{method}`.
    fn model_in_path<'p>(&self, path: ProviderPath<'p>) -> Option<ModelInPath<'p>> {
        let rest = path.unversioned.strip_prefix("/models/")?;
        let (model, tail) = rest.split_at(rest.find(':')?);
        let route = match tail {
            ":generateContent" => Route::GenerateContent,
            ":streamGenerateContent" => Route::StreamGenerateContent,
            ":countTokens" => Route::CountContentTokens,
            _ => return None,
        };
        let found = ModelInPath { model, tail, leads_to: LeadsTo::Route(route) };
        is_plain_segment(model).then_some(found)
    }

    fn key_header(&self) -> Option<&'static str> {
        Some(KEY_HEADER)
    }

    fn key_parameter(&self) -> Option<&'static str> {
        Some("key")
    }

    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey> {
        request.set_secret_header(KEY_HEADER, key)
    }

    fn error_body(&self, status: u16, code: &str, message: &str) -> serde_json::Value {
        reply::error_body(status, code, message)
    }

    fn answer_format_fields(&self) -> &'static [&'static [&'static str]] {
        &[&["generationConfig", "responseMimeType"], &["generation_config", "response_mime_type"]]
    }

    fn requires_tool_call(&self, request: Value<'_>) -> bool {
        let calling = request.at(&["toolConfig", "functionCallingConfig"]);
        calling.is_some_and(|calling| calling.string("mode").eq_ignore_ascii_case("any"))
    }

    fn fields_that_need_tools(&self) -> &'static [DependentFields] {
        &[DependentFields { declaring: &["tools"], dependent: &["toolConfig", "tool_config"] }]
    }

    fn well_known(&self) -> &'static [WellKnownProvider] {
        &[WellKnownProvider {
            name: "gemini",
            base_url: "https://generativelanguage.googleapis.com",
            region: "US",
            is_free: false,
        }]
    }

    fn price_list(&self) -> &'static str {
        "gemini"
    }

    fn conversation(&self) -> Option<&'static dyn Conversation> {
        Some(&GeminiConversation)
    }
}
