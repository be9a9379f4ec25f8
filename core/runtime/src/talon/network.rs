//! Lets a command reach the network as a server would, with no log open.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use hyper::header::USER_AGENT;
use hyper::{Uri, Version};
use talon_config::{Config, Network, Sources};
use talon_domain::policy::Provider;
use tokio::time::timeout;

use super::services::Talon;
use crate::calls::proxy::request::models_url;
use crate::detection::slow_detectors::{DetectorCheck, ModelPlaces, SlowDetectors};
use crate::support::egress::Egress;
use crate::support::http::TALON_USER_AGENT;
use crate::support::provider_client::{
    ProviderClient, ProviderRequest, SendError, may_be_the_proxys,
};

/// How long a provider has to answer a trial, besides the time to connect.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

/// An answer to a trial. It prints as what was asked, by which way, and with what result.
pub struct ProviderReached {
    pub status: u16,
    /// The request was plain HTTP, and the answer looks like an egress proxy's own error page.
    pub may_be_the_proxys: bool,
    url: Uri,
    way: String,
    version: Version,
}

impl fmt::Display for ProviderReached {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { status, url, way, version, .. } = self;
        let protocol = if *version == Version::HTTP_2 { "HTTP/2" } else { "HTTP/1.1" };
        write!(formatter, "{url} answered {status} in {protocol}, {way}")
    }
}

impl Talon {
    /// Tries the model and the scanner of a configuration as a server would. A model from the hub is
    /// downloaded into the data directory, unless it is there already.
    pub async fn check_detectors(
        config: &Config,
        sources: &Sources,
        data_dir: &Path,
    ) -> Vec<DetectorCheck> {
        let places = ModelPlaces { sources: sources.clone(), data_dir: data_dir.to_owned() };
        let egress = Self::egress(&config.settings.network);
        let policies = &config.policy.organization.detectors;
        SlowDetectors::new(policies, &config.settings.detectors, &places, &egress, None)
            .check()
            .await
    }

    /// The way out of the network that a server would take with these settings, and with this
    /// process's environment.
    pub fn egress(network: &Network) -> Arc<Egress> {
        Arc::new(Egress::new(network.clone()))
    }
}

impl Egress {
    /// Asks a provider for its list of models, with the client that calls use. It sends no key and
    /// no fixed header. An error is a whole message for the operator.
    pub async fn try_provider(
        self: Arc<Self>,
        provider: Provider,
        connect_timeout: Duration,
    ) -> Result<ProviderReached, String> {
        let url = models_url(&provider).and_then(|url| Uri::try_from(url).ok());
        let url = url.ok_or("its base_url cannot be written in a request")?;
        let not_connected = |error| format!("cannot connect to {}: {error}", provider.url);
        let way = self.way_to(&url).map_err(not_connected)?;

        let mut request = ProviderRequest::default();
        *request.uri_mut() = url.clone();
        request.headers_mut().insert(USER_AGENT, TALON_USER_AGENT);
        let client = ProviderClient::new(self, connect_timeout, 1);
        match timeout(connect_timeout + ANSWER_TIMEOUT, client.send(request)).await {
            Ok(Ok(response)) => Ok(ProviderReached {
                status: response.status().as_u16(),
                may_be_the_proxys: may_be_the_proxys(&response),
                version: response.version(),
                url,
                way,
            }),
            Ok(Err(SendError::NotConnected(error))) => Err(not_connected(error)),
            Ok(Err(SendError::Declined | SendError::ConnectionLost)) => Err(format!(
                "{url} was reached {way}, and closed the connection without an answer; \
                check the URL's scheme and port"
            )),
            Err(_) => Err(format!("{url} was reached {way}, and did not answer in time")),
        }
    }
}
