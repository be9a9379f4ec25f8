//! Azure OpenAI: OpenAI's formats, with paths and a key header of its own.

use serde_json::Value;
use talon_domain::family::Family;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

use super::at_root::{Forwarding, RootCall};
use super::conversation::Conversation;
use super::family::{ProviderFamily, UnusableKey, UpstreamRequest};
use super::format::RouteFormat;
use super::openai::{AZURE_DEPLOYMENTS, AZURE_KEY_HEADER, OpenAi};
use super::path::{LeadsTo, ModelInPath, ProviderPath, is_plain_segment};

pub(super) struct Azure;

impl ProviderFamily for Azure {
    fn family(&self) -> Family {
        Family::Azure
    }

    fn routes(&self) -> &'static [&'static [RouteFormat]] {
        &[]
    }

    fn path_roots(&self) -> &'static [&'static str] {
        &["/openai"]
    }

    fn forwarding(&self, provider: &Provider, call: &RootCall<'_>) -> Option<Forwarding> {
        match call.route {
            Route::Messages | Route::CountTokens => None,
            _ if provider.base_path.is_empty() => Some(Forwarding::Below("/openai/v1")),
            _ => Some(Forwarding::Below("/v1")),
        }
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
        OpenAi.conversation()
    }
}
