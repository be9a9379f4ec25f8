//! A call to the proxy, and its address at each provider that is tried.

use bytes::Bytes;
use talon_domain::ids::{AgentName, ModelName, ProviderName};
use talon_domain::policy::Provider;
use talon_domain::run::Task;
use talon_inspect::{providers, with_model};

use crate::admission::share::Party;
use crate::calls::inspection::CallerProof;
use crate::requests::http::HttpRequest;

/// The agent that a key seemed to belong to. Each decision checks it again.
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
}

/// Gives a request its whole path at a provider. The request of an unknown provider stays as it is, and
/// is denied.
pub(super) fn addressed_to(provider: Option<&Provider>, mut request: HttpRequest) -> HttpRequest {
    if let Some(provider) = provider {
        // Clients differ on whether `/v1` is theirs to send.
        let lacks_version = provider.url.ends_with("/v1") && !request.path.starts_with("/v1/");
        let version = if lacks_version { "/v1" } else { "" };
        request.path = format!("{}{version}{}", provider.base_path, request.path);
    }
    request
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
    if let Some(model) = model {
        if let Some(path) = providers::path_with_model(&request.path, model) {
            request.path = path;
        }
        if let Some(body) = with_model(&request.body, model) {
            request.body = Bytes::from(body);
        }
    }
    addressed_to(Some(fallback), request)
}
