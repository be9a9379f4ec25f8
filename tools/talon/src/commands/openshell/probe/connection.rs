//! Connects to Talon as a gateway does for one registration.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use talon_config::OpenShell;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a registration says that Talon is, and how it is trusted.
pub(super) struct Target<'a> {
    pub(super) endpoint: &'a str,
    pub(super) ca_file: Option<&'a Path>,
    pub(super) insecure: bool,
}

impl Target<'_> {
    pub(super) async fn connect(&self, settings: Option<&OpenShell>) -> Result<Channel> {
        let address = self.endpoint;
        let endpoint = Endpoint::from_shared(address.to_owned())
            .ok()
            .filter(|endpoint| endpoint.uri().scheme().is_some());
        let mut endpoint =
            endpoint.context("the endpoint is a URL such as https://talon.example.com:50051")?;
        if address.starts_with("http://") {
            ensure!(self.insecure, "an http endpoint needs allow_insecure_transport");
        } else {
            endpoint = endpoint.tls_config(self.tls_config(settings)?)?;
        }
        let channel =
            endpoint.connect_timeout(CONNECT_TIMEOUT).connect().await.map_err(|error| {
                let cause = anyhow!(error).root_cause().to_string();
                let fix = if cause.contains("certificate") {
                    "check the CA file and the host name"
                } else {
                    "is `talon serve` running there?"
                };
                anyhow!("cannot connect to {address}: {cause}; {fix}")
            })?;
        Ok(channel)
    }

    fn tls_config(&self, settings: Option<&OpenShell>) -> Result<ClientTlsConfig> {
        let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        let Some(ca_file) = self.ca_file else { return Ok(tls.with_native_roots()) };
        let ca =
            std::fs::read(ca_file).with_context(|| format!("cannot read {}", ca_file.display()))?;
        // The comparison only improves a message, so it is skipped if the certificate is unreadable.
        if let Some(own_tls) = settings.and_then(|settings| settings.tls.as_ref())
            && let Ok(own_certificate) = std::fs::read(&own_tls.cert_file)
        {
            ensure!(
                ca != own_certificate,
                "the CA file is Talon's own certificate; OpenShell needs the CA that signed it"
            );
        }
        Ok(tls.ca_certificate(Certificate::from_pem(ca)))
    }
}

/// Waits for a gRPC call as a gateway does, and puts its failure in words.
pub(super) async fn within<T>(
    timeout: Duration,
    call: impl Future<Output = Result<T, tonic::Status>>,
) -> Result<T> {
    let answer = tokio::time::timeout(timeout, call).await;
    let answer = answer.ok().context("no answer within the registration's timeout")?;
    answer.map_err(|status| anyhow!("{:?}: {}", status.code(), status.message()))
}
