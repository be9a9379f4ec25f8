//! The cloud credentials of each provider that needs more than a key.

use std::collections::BTreeMap;
use std::sync::Arc;

use talon_cloud::{Authenticator, CredentialSource, HttpClientFactory};
use talon_config::Settings;
use talon_domain::ids::ProviderName;

use super::egress::Egress;

pub(crate) struct Authenticators {
    by_provider: BTreeMap<ProviderName, (CredentialSource, Arc<Authenticator>)>,
}

impl Authenticators {
    /// A provider whose source is the same as in `previous` keeps its tokens.
    pub(crate) fn new(settings: &Settings, egress: &Arc<Egress>, previous: Option<&Self>) -> Self {
        let mut by_provider = BTreeMap::new();
        for (name, source) in settings.proxy.iter().flat_map(|proxy| &proxy.credentials) {
            let earlier = previous.and_then(|previous| previous.by_provider.get(name));
            let authenticator = match earlier {
                Some((earlier_source, earlier)) if earlier_source == source => earlier.clone(),
                _ => Arc::new(Authenticator::new(source.clone(), client_factory(egress.clone()))),
            };
            by_provider.insert(name.clone(), (source.clone(), authenticator));
        }
        Self { by_provider }
    }

    pub(crate) fn of(&self, provider: &ProviderName) -> Option<&Authenticator> {
        self.by_provider.get(provider).map(|(_, authenticator)| &**authenticator)
    }
}

/// Requests for tokens leave the way that Talon's others do.
fn client_factory(egress: Arc<Egress>) -> HttpClientFactory {
    Arc::new(move |url| {
        let builder = egress.http_client(url, None).map_err(|fault| fault.to_string())?;
        builder.build().map_err(|error| error.to_string())
    })
}
