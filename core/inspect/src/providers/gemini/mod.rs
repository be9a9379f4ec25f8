//! Google's Gemini API, which names the model and the method in the path.

mod batch;
mod cache;
mod conversation;
mod embeddings;
mod interactions_reply;
mod interactions_request;
mod reply;
mod request;
mod upload;

use talon_domain::family::Family;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

pub(crate) use self::batch::uploaded_batch_line;
use self::conversation::GeminiConversation;
pub(super) use self::embeddings::EmbeddingsReply;
pub(super) use self::reply::CandidatesReply;
pub(crate) use self::upload::UPLOAD_ID;
pub use self::upload::{UPLOAD_URL_HEADER, upload_id_in};
use super::at_root::{Forwarding, RootCall};
use super::conversation::Conversation;
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest, WellKnownProvider};
use super::format::{BodyFormat, DependentFields, RouteFormat};
use super::path::{LeadsTo, ModelInPath, ProviderPath, is_plain_segment};
use crate::json::Value;
use crate::role::Role;

const KEY_HEADER: &str = "x-goog-api-key";
/// Gemini serves some of OpenAI's routes below this, and takes a bearer token there.
const COMPATIBLE: &str = "/v1beta/openai";
const VERSIONS: &[&str] = &["/v1", "/v1alpha", "/v1beta", COMPATIBLE];

const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        request: BodyFormat::Json(Role::Object(request::REQUEST)),
        ..RouteFormat::new(Route::GenerateContent, &CandidatesReply)
    },
    RouteFormat {
        request: BodyFormat::Json(Role::Object(request::REQUEST)),
        complete_facts: |content, _| content.stream = true,
        ..RouteFormat::new(Route::StreamGenerateContent, &CandidatesReply)
    },
    RouteFormat {
        request: BodyFormat::Json(Role::Object(request::REQUEST)),
        ..RouteFormat::new(Route::CountContentTokens, &CandidatesReply)
    },
];

pub(super) struct Gemini;

impl ProviderFamily for Gemini {
    fn family(&self) -> Family {
        Family::Gemini
    }

    fn routes(&self) -> &'static [&'static [RouteFormat]] {
        &[
            ROUTES,
            embeddings::ROUTES,
            interactions_request::ROUTES,
            cache::ROUTES,
            upload::ROUTES,
            batch::ROUTES,
        ]
    }

    fn borrowed_routes(&self) -> &'static [Route] {
        &[
            Route::ListModels,
            Route::GetModel,
            Route::ListFiles,
            Route::GetFile,
            Route::GetFileContent,
            Route::DeleteFile,
            Route::ListBatches,
            Route::GetBatch,
            Route::CancelBatch,
            Route::DeleteBatch,
        ]
    }

    fn path_versions(&self) -> &'static [&'static str] {
        VERSIONS
    }

    fn forwarding(&self, _provider: &Provider, call: &RootCall<'_>) -> Option<Forwarding> {
        let is_served = matches!(call.route, Route::ChatCompletions | Route::Embeddings);
        is_served.then_some(Forwarding::Below(COMPATIBLE))
    }

    /// Reads `/models/{model}:{method}`.
    fn model_in_path<'p>(&self, path: ProviderPath<'p>) -> Option<ModelInPath<'p>> {
        let rest = path.unversioned.strip_prefix("/models/")?;
        let (model, tail) = rest.split_at(rest.find(':')?);
        let route = match tail {
            ":generateContent" => Route::GenerateContent,
            ":streamGenerateContent" => Route::StreamGenerateContent,
            ":countTokens" => Route::CountContentTokens,
            ":embedContent" | ":batchEmbedContents" => Route::EmbedContent,
            // Vertex AI's other models take requests of other shapes with this method.
            ":predict" if model.contains("embedding") => Route::Predict,
            ":batchGenerateContent" | ":asyncBatchEmbedContent" => Route::CreateContentBatch,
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
        if request.path.contains(COMPATIBLE) {
            return request.set_secret_header("authorization", &["Bearer ", key].concat());
        }
        request.set_secret_header(KEY_HEADER, key)
    }

    /// A file's name may hold personal data, and its length changes if it is redacted.
    fn withheld_headers(&self) -> &'static [&'static str] {
        &["x-goog-upload-file-name", "x-goog-upload-header-content-length"]
    }

    fn relays_header(&self, name: &str) -> bool {
        matches!(
            name,
            UPLOAD_URL_HEADER
                | "x-goog-upload-status"
                | "x-goog-upload-size-received"
                | "x-goog-upload-chunk-granularity"
        )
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
