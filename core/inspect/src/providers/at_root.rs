//! Turns a request to the proxy's root address into the one for a target of its model's name.
//!
//! Only the model's name changes, and for Claude the envelope that Bedrock or Vertex wants it in.

use serde_json::json;
use talon_domain::content::BodyFault;
use talon_domain::ids::ModelName;
use talon_domain::policy::Provider;
use talon_domain::route::Route;

use super::{format_of, module_of};
use crate::inspection::parse;
use crate::json::{Document, Duplicates, Kind, Value};
use crate::setting::with_model;

const BETA_HEADER: &str = "anthropic-beta";

/// What a family needs to know to say where a request goes.
pub(super) struct RootCall<'a> {
    pub(super) route: Route,
    pub(super) model: &'a ModelName,
    pub(super) is_streamed: bool,
}

/// How a request gets to one provider.
pub(super) enum Forwarding {
    /// As it is, with this in the place of its path's `/v1`.
    Below(&'static str),
    InEnvelope(Envelope),
}

/// What a cloud wants around a request in Anthropic's format.
pub(super) struct Envelope {
    pub(super) path: String,
    /// The body's `anthropic_version`.
    pub(super) version: &'static str,
    /// The body's fields that the path stands for.
    pub(super) said_by_path: &'static [&'static str],
    /// The names in the `anthropic-beta` header go into the body.
    pub(super) has_betas_in_body: bool,
}

/// A request to the root address that names its model in its body.
pub struct RootRequest<'a> {
    route: Route,
    body: &'a [u8],
    document: Document<'a>,
}

/// The parts of a request that differ between targets.
pub struct RequestForTarget {
    /// It is below the provider's name, as on the proxy's other addresses.
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl<'a> RootRequest<'a> {
    /// Whether the root address chooses a provider by the model on this route.
    pub fn is_served(route: Route) -> bool {
        use Route::*;
        matches!(
            route,
            ChatCompletions
                | Embeddings
                | Responses
                | ResponsesCompact
                | ResponsesInputTokens
                | Messages
                | CountTokens
        )
    }

    /// Parses the body of a request on a route that [is served](Self::is_served).
    pub fn parse(route: Route, body: &'a [u8]) -> Result<Self, BodyFault> {
        Ok(Self { route, body, document: parse(body)? })
    }

    /// The name of the model, or an empty string.
    pub fn name(&self) -> &str {
        self.document.root().string("model")
    }

    /// Whether the provider serves the model in this request's format.
    pub fn can_go_to(&self, provider: &Provider, model: &ModelName) -> bool {
        self.forwarding(provider, model).is_some()
    }

    fn forwarding(&self, provider: &Provider, model: &ModelName) -> Option<Forwarding> {
        let is_streamed =
            self.document.root().get("stream").is_some_and(|flag| flag.source() == "true");
        let call = RootCall { route: self.route, model, is_streamed };
        module_of(provider.family).forwarding(provider, &call)
    }

    /// The request for one model at one provider, unless it [cannot go there](Self::can_go_to).
    pub fn for_target(
        &self,
        provider: &Provider,
        model: &ModelName,
        query: &str,
        headers: &[(String, String)],
    ) -> Option<RequestForTarget> {
        let envelope = match self.forwarding(provider, model)? {
            Forwarding::InEnvelope(envelope) => envelope,
            Forwarding::Below(prefix) => {
                return Some(RequestForTarget {
                    path: [prefix, format_of(self.route).paths.first()?].concat(),
                    query: query.into(),
                    headers: headers.to_vec(),
                    body: with_model(self.body, model).unwrap_or_else(|| self.body.to_vec()),
                });
            }
        };
        let moves = |(name, _): &(String, String)| {
            envelope.has_betas_in_body && name.eq_ignore_ascii_case(BETA_HEADER)
        };
        let (beta_headers, headers): (Vec<_>, _) = headers.iter().cloned().partition(moves);
        let betas = beta_headers.iter().flat_map(|(_, list)| list.split(',')).map(str::trim);
        let body = self.body_in(&envelope, model, betas.filter(|beta| !beta.is_empty()).collect());
        // Anthropic's SDK adds `beta=true`, which no cloud takes.
        Some(RequestForTarget { path: envelope.path, query: String::new(), headers, body })
    }

    /// Every member that the envelope does not name keeps its bytes.
    fn body_in<'b>(
        &'b self,
        envelope: &Envelope,
        model: &ModelName,
        mut betas: Vec<&'b str>,
    ) -> Vec<u8> {
        let root = self.document.root();
        let mut body = format!("{{\"anthropic_version\":{}", json!(envelope.version));
        if !betas.is_empty() {
            betas.extend(root.list("anthropic_beta").map(Value::text));
            betas.sort_unstable();
            betas.dedup();
            body += &format!(",\"anthropic_beta\":{}", json!(betas));
        }
        for (key, value) in root.members() {
            match key.text() {
                name if envelope.said_by_path.contains(&name) => {}
                "anthropic_version" => {}
                "anthropic_beta" if !betas.is_empty() => {}
                "model" => body += &format!(",\"model\":{}", json!(model)),
                _ => body.extend([",", key.source(), ":", value.source()]),
            }
        }
        body.push('}');
        body.into()
    }
}

/// The path at a provider for one below `/v1/responses/` at the root address, if the provider has it.
pub fn stored_response_path(provider: &Provider, path: &str) -> Option<String> {
    let model = "any".parse().ok()?;
    let call = RootCall { route: Route::Responses, model: &model, is_streamed: false };
    match module_of(provider.family).forwarding(provider, &call)? {
        Forwarding::Below(prefix) => Some([prefix, path.strip_prefix("/v1")?].concat()),
        Forwarding::InEnvelope(_) => None,
    }
}

/// A cloud's own error in the shape of Anthropic's. Gives `None` if it has that shape, or no message.
pub fn as_anthropics_error(status: u16, body: &[u8]) -> Option<Vec<u8>> {
    let document = Document::parse(str::from_utf8(body).ok()?, 0, Duplicates::Allowed).ok()?;
    let mut root = document.root();
    // Vertex answers a request for a stream with an array.
    if root.kind() == Kind::Array {
        root = root.children().next()?;
    }
    if root.string("type") == "error" {
        return None;
    }
    let message = root.get("message").or(root.get("Message")).or(root.at(&["error", "message"]))?;
    let kind = super::anthropic::error_type(status);
    Some(super::anthropic::error_body(kind, message.text()).to_string().into())
}
