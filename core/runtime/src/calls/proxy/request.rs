//! A call to the proxy, and its address at each provider that is tried.

use bytes::Bytes;
use talon_domain::family::Family;
use talon_domain::ids::{AgentName, ModelName, ProviderName};
use talon_domain::policy::Provider;
use talon_domain::run::Task;
use talon_inspect::{form_with_model, providers, with_model};

use crate::admission::share::Party;
use crate::calls::inspection::CallerProof;
use crate::requests::http::{HttpRequest, header_values};

/// The agent that a key seemed to belong to. Each decision checks it again.
#[derive(Clone)]
pub struct KeyHolder {
    pub(super) proof: CallerProof,
    pub(super) agent: AgentName,
}

impl KeyHolder {
    /// The party whose share its calls count against.
    pub fn party(&self) -> Party {
        Party::Agent(self.agent.clone())
    }

    pub(crate) fn run(task: &Task) -> Self {
        Self { proof: CallerProof::Run(task.id), agent: task.owner.agent.clone() }
    }
}

/// A model call for Talon to send.
pub struct ProxyRequest {
    pub caller: KeyHolder,
    /// The provider that is tried first.
    pub provider: ProviderName,
    /// Its path is what follows the provider's name.
    pub http: HttpRequest,
    /// A fallback that has none of these gets `http`, with its own model in it.
    pub for_fallbacks: Vec<FallbackRequest>,
}

/// A request that Talon has written for one fallback, in a format that the fallback takes.
pub struct FallbackRequest {
    /// The first fallback is at 1.
    pub(crate) position: usize,
    pub(crate) provider: ProviderName,
    pub(crate) http: HttpRequest,
}

/// Gives a request its whole path at a provider. The request of an unknown provider stays as it is, and
/// is denied.
pub(super) fn addressed_to(provider: Option<&Provider>, mut request: HttpRequest) -> HttpRequest {
    if let Some(provider) = provider {
        request.path = providers::path_at(provider, &request.path);
    }
    request
}

/// The URL of a request whose path is [addressed to](addressed_to) the provider.
pub(super) fn url_at(provider: &Provider, path: &str, query: &str) -> Option<String> {
    let base = provider.url.strip_suffix("/v1").unwrap_or(&provider.url);
    let origin = base.strip_suffix(&*provider.base_path)?;
    let separator = if query.is_empty() { "" } else { "?" };
    Some([origin, path, separator, query].concat())
}

/// Where the provider lists its models, as a call to that route would be addressed.
pub(crate) fn models_url(provider: &Provider) -> Option<String> {
    let path = match provider.family {
        Family::Azure | Family::Bedrock if provider.base_path.is_empty() => "/openai/v1/models",
        Family::Vertex => "/v1beta1/publishers/google/models",
        _ => "/v1/models",
    };
    url_at(provider, &providers::path_at(provider, path), "")
}

/// Gives the request for a fallback. `original` is addressed to `primary`.
pub(super) fn readdressed(
    original: &HttpRequest,
    primary: &Provider,
    fallback: &Provider,
    model: Option<&ModelName>,
) -> HttpRequest {
    let mut request = original.clone();
    request.path.drain(..primary.base_path.len());
    if providers::base_names_version(primary) {
        // The primary's own version stood for this one, which the fallback may need.
        request.path.insert_str(0, "/v1");
    }
    if let Some(model) = model {
        if let Some(path) = providers::path_with_model(&request.path, model) {
            request.path = path;
        }
        let content_type =
            header_values(&request.headers, "content-type").next().unwrap_or_default();
        let in_a_form = || form_with_model(content_type, &request.body, model);
        if let Some(body) = with_model(&request.body, model).or_else(in_a_form) {
            request.body = Bytes::from(body);
        }
    }
    addressed_to(Some(fallback), request)
}
