//! Amazon Bedrock: Converse, and InvokeModel with each maker's own format inside.

mod converse_reply;
mod converse_request;
mod event_stream;
mod invoke_reply;
mod invoke_request;

use serde_json::json;
use talon_domain::cloud_names::may_be_claude;
use talon_domain::family::Family;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

use self::converse_reply::ConverseReply;
use self::invoke_reply::InvokeReply;
use super::at_root::{Envelope, Forwarding, RootCall};
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest};
use super::format::{BodyFormat, RouteFormat};
use super::path::{LeadsTo, ModelInPath, ProviderPath, encoded_model, is_encoded_model};
use crate::json::Value;
use crate::role::Role::{self, Base64Json, Object};

const ERROR_TYPE_HEADER: &str = "x-amzn-errortype";

const CONVERSE: Role = Object(converse_request::REQUEST);
const COUNTED: Role = Object(&[
    ("converse", CONVERSE),
    ("invokeModel", Object(&[("body", Base64Json(&invoke_request::REQUEST))])),
]);

const ROUTES: &[RouteFormat] = &[
    RouteFormat {
        request: BodyFormat::Json(CONVERSE),
        ..RouteFormat::new(Route::Converse, &ConverseReply)
    },
    RouteFormat {
        request: BodyFormat::Json(CONVERSE),
        complete_facts: |content, _| content.stream = true,
        ..RouteFormat::new(Route::ConverseStream, &ConverseReply)
    },
    RouteFormat {
        request: BodyFormat::Json(invoke_request::REQUEST),
        complete_facts: invoke_request::expect_by_model,
        ..RouteFormat::new(Route::InvokeModel, &InvokeReply)
    },
    RouteFormat {
        request: BodyFormat::Json(invoke_request::REQUEST),
        complete_facts: |content, _| content.stream = true,
        ..RouteFormat::new(Route::InvokeModelStream, &InvokeReply)
    },
    RouteFormat {
        request: BodyFormat::Json(Object(&[("input", COUNTED)])),
        ..RouteFormat::new(Route::CountModelTokens, &ConverseReply)
    },
];

pub(super) struct Bedrock;

impl ProviderFamily for Bedrock {
    fn family(&self) -> Family {
        Family::Bedrock
    }

    fn routes(&self) -> &'static [&'static [RouteFormat]] {
        &[ROUTES]
    }

    fn forwarding(&self, provider: &Provider, call: &RootCall<'_>) -> Option<Forwarding> {
        let real_model = provider.aliases.get(call.model).unwrap_or(call.model);
        let operation = match call.route {
            Route::ChatCompletions | Route::Responses => {
                return Some(Forwarding::Below("/openai/v1"));
            }
            _ if !may_be_claude(Family::Bedrock, real_model.as_str()) => return None,
            Route::Messages if call.is_streamed => "invoke-with-response-stream",
            Route::Messages => "invoke",
            _ => return None,
        };
        Some(Forwarding::InEnvelope(Envelope {
            path: format!("/model/{}/{operation}", encoded_model(call.model)),
            version: "bedrock-2023-05-31",
            said_by_path: &["model", "stream"],
            has_betas_in_body: true,
        }))
    }

    /// Reads `/model/{model}/{operation}`.
    fn model_in_path<'p>(&self, path: ProviderPath<'p>) -> Option<ModelInPath<'p>> {
        let rest = path.below_root.strip_prefix("/model/")?;
        let (model, tail) = rest.split_at(rest.find('/')?);
        let route = match tail {
            "/converse" => Route::Converse,
            "/converse-stream" => Route::ConverseStream,
            "/invoke" => Route::InvokeModel,
            "/invoke-with-response-stream" => Route::InvokeModelStream,
            "/count-tokens" => Route::CountModelTokens,
            _ => return None,
        };
        let found = ModelInPath { model, tail, leads_to: LeadsTo::Route(route) };
        is_encoded_model(model).then_some(found)
    }

    /// These belong to the caller's own signature.
    fn withheld_headers(&self) -> &'static [&'static str] {
        &["x-amz-date", "x-amz-security-token", "x-amz-content-sha256"]
    }

    fn present_key(&self, request: &mut UpstreamRequest<'_>, key: &str) -> Result<(), UnusableKey> {
        request.set_secret_header("authorization", &["Bearer ", key].concat())
    }

    fn relays_header(&self, name: &str) -> bool {
        matches!(name, ERROR_TYPE_HEADER | "x-amzn-requestid")
            || name.starts_with("x-amzn-bedrock-")
    }

    /// AWS's SDKs show only the message, so that has the code too.
    fn error_body(&self, _status: u16, code: &str, message: &str) -> serde_json::Value {
        json!({ "message": format!("{code}: {message}"), "reason": code })
    }

    fn error_header(&self, status: u16) -> Option<(&'static str, &'static str)> {
        let exception = match status {
            401 | 403 | 451 => "AccessDeniedException",
            429 => "ThrottlingException",
            500.. => "ServiceUnavailableException",
            _ => "ValidationException",
        };
        Some((ERROR_TYPE_HEADER, exception))
    }

    fn answer_format_fields(&self) -> &'static [&'static [&'static str]] {
        &[&["outputConfig", "textFormat", "type"]]
    }

    fn requires_tool_call(&self, request: Value<'_>) -> bool {
        request.at(&["toolConfig", "toolChoice", "any"]).is_some()
    }

    fn price_list(&self) -> &'static str {
        "bedrock"
    }
}
