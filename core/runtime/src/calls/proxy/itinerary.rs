//! The providers that one proxied call may go to, in order, and the request for each.

use std::sync::Arc;

use talon_domain::call::{AtRoot, Proxying};
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::policy::{Policy, Target};
use talon_domain::route::Route;
use talon_inspect::providers::{self, RequestForTarget, RootRequest};

use super::request::{FallbackRequest, addressed_to, readdressed};
use super::targets::SessionKey;
use crate::requests::http::HttpRequest;

/// One place in an itinerary.
pub(super) struct Stop {
    pub(super) proxying: Proxying,
    pub(super) request: Arc<HttpRequest>,
}

pub(super) enum Itinerary {
    /// The provider that the caller named, and then its fallbacks.
    ToProvider(ProviderChain),
    /// The targets of the model's name that the caller gave.
    ByName(NamedChain),
}

pub(super) struct ProviderChain {
    primary: ProviderName,
    /// It is addressed to the primary provider.
    original: Arc<HttpRequest>,
    for_fallbacks: Vec<FallbackRequest>,
}

pub(super) struct NamedChain {
    pub(super) name: ModelName,
    pub(super) route: Route,
    /// The request as it came to the root address.
    pub(super) original: HttpRequest,
    pub(super) targets: Vec<Target>,
    pub(super) session: Option<SessionKey>,
}

impl Itinerary {
    /// The request's path is what follows the provider's name.
    pub(super) fn to_provider(
        policy: &Policy,
        primary: ProviderName,
        request: HttpRequest,
        for_fallbacks: Vec<FallbackRequest>,
    ) -> Self {
        let original = Arc::new(addressed_to(policy.providers.get(&primary), request));
        Self::ToProvider(ProviderChain { primary, original, for_fallbacks })
    }

    /// Whether there is a stop at this position. The first is at 0.
    pub(super) fn has_stop(&self, policy: &Policy, position: usize) -> bool {
        match self {
            Self::ToProvider(chain) => position == 0 || chain.fallback(policy, position).is_some(),
            Self::ByName(chain) => position < chain.targets.len(),
        }
    }

    /// The size of the body that [`stop`](Self::stop) parses for this position.
    pub(super) fn bytes_to_parse(&self, position: usize) -> usize {
        match self {
            Self::ToProvider(_) if position == 0 => 0,
            Self::ToProvider(chain) => chain.original.body.len(),
            Self::ByName(chain) => chain.original.body.len(),
        }
    }

    pub(super) fn stop(&self, policy: &Policy, position: usize) -> Option<Stop> {
        match self {
            Self::ToProvider(chain) => chain.stop(policy, position),
            Self::ByName(chain) => chain.stop_at(policy, chain.targets.get(position)?),
        }
    }
}

impl ProviderChain {
    /// A request about a stored object has no fallback, since no other provider has the object.
    fn fallback<'p>(
        &self,
        policy: &'p Policy,
        position: usize,
    ) -> Option<&'p (ProviderName, Option<ModelName>)> {
        let primary = policy.providers.get(&self.primary)?;
        let fallback = primary.fallbacks.get(position.checked_sub(1)?)?;
        let HttpRequest { method, path, query, .. } = &*self.original;
        let located = providers::locate(Some(primary), *method, path, query);
        located.is_none_or(|located| !located.route.manages_objects()).then_some(fallback)
    }

    fn stop(&self, policy: &Policy, position: usize) -> Option<Stop> {
        if position == 0 {
            let proxying = Proxying::to(self.primary.clone());
            return Some(Stop { proxying, request: self.original.clone() });
        }
        let (name, model) = self.fallback(policy, position)?;
        let primary = policy.providers.get(&self.primary)?;
        let fallback = policy.providers.get(name)?;
        let is_for_it = |own: &&FallbackRequest| own.position == position && own.provider == *name;
        let request = match self.for_fallbacks.iter().find(is_for_it) {
            Some(own) => addressed_to(Some(fallback), own.http.clone()),
            None => readdressed(&self.original, primary, fallback, model.as_ref()),
        };
        let proxying =
            Proxying { fallback_of: Some(self.primary.clone()), ..Proxying::to(name.clone()) };
        Some(Stop { proxying, request: Arc::new(request) })
    }
}

impl NamedChain {
    pub(super) fn proxying_to(&self, target: &Target) -> Proxying {
        let at_root = Some(AtRoot::Named(self.name.clone()));
        Proxying { at_root, ..Proxying::to(target.provider.clone()) }
    }

    pub(super) fn stop_at(&self, policy: &Policy, target: &Target) -> Option<Stop> {
        let original = &self.original;
        let provider = policy.providers.get(&target.provider)?;
        let parsed = RootRequest::parse(self.route, &original.body).ok()?;
        let RequestForTarget { path, query, headers, body } =
            parsed.for_target(provider, &target.model, &original.query, &original.headers)?;
        let body_bytes = body.len() as u64;
        let request = HttpRequest {
            method: original.method,
            path,
            query,
            headers,
            body: body.into(),
            body_bytes,
        };
        let request = Arc::new(addressed_to(Some(provider), request));
        Some(Stop { proxying: self.proxying_to(target), request })
    }
}
