//! The way out of the network that all of Talon's own requests share.

use std::sync::Arc;

use hyper::Uri;
use talon_config::Network;
use talon_domain::call::ConnectFailure;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{self, ClientConfig};

use super::connect_error::ConnectError;
use super::http::OnceOnlyClients;
use super::proxies::Proxies;

/// The proxies that requests go through, and the roots that they trust.
pub struct Egress {
    pub(super) network: Network,
    pub(super) proxies: Proxies,
    pub(super) once_only: OnceOnlyClients,
}

impl Egress {
    /// Reads the proxy variables of this process, unless the settings replace them.
    pub(crate) fn new(network: Network) -> Self {
        // A value that is not Unicode must not count as unset, or requests would go around the proxy.
        let environment = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into_owned());
        let proxies = Proxies::new(&network, environment);
        Self { network, proxies, once_only: OnceOnlyClients::default() }
    }

    /// Says how a URL is reached: `directly`, or through which proxy.
    pub(crate) fn way_to(&self, uri: &Uri) -> Result<String, ConnectError> {
        Ok(match self.proxies.for_uri(uri)? {
            Some(proxy) => format!("through {proxy}"),
            None => "directly".into(),
        })
    }

    /// Trusts the system's roots and the private CA. Reading the former takes a while.
    pub(super) fn tls_config(&self) -> Result<ClientConfig, ConnectError> {
        let no_roots = |error: rustls::Error| ConnectError::new(ConnectFailure::Certificate, error);
        let provider = Arc::new(aws_lc_rs::default_provider());
        let extra_roots = self.network.extra_roots.iter().map(|der| der.to_vec().into());
        let verifier =
            rustls_platform_verifier::Verifier::new_with_extra_roots(extra_roots, provider.clone());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(ConnectError::other)?;
        // rustls calls every verifier but its own dangerous. This one checks all that its own does.
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier.map_err(no_roots)?));
        Ok(builder.with_no_client_auth())
    }
}
