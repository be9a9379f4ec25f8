//! `talon openshell probe` makes the checks that a gateway makes when it starts.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use talon_config::OpenShell;
use talon_proto::supervisor_middleware_client::SupervisorMiddlewareClient;
use talon_proto::{MiddlewareDescribeRequest, ValidateConfigRequest, manifest_faults, peer};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use super::registration::{Registered, timeout};
use crate::checks::Checks;
use crate::commands::doctor::check_gateway_keys;
use crate::context::Context;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub(crate) struct Probe {
    /// Take the registration from this file [default: one that matches Talon's settings]
    #[arg(long, value_name = "FILE")]
    gateway_toml: Option<PathBuf>,
    /// The registration's name [default: talon]
    #[arg(long)]
    name: Option<String>,
    /// Its grpc_endpoint
    #[arg(long, value_name = "URL")]
    endpoint: Option<String>,
    /// Its tls_ca_cert_path [default: ca.pem beside Talon's certificate]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    #[arg(long)]
    audience: Option<String>,
    #[arg(long, value_name = "BYTES")]
    max_payload_bytes: Option<u64>,
    #[arg(long, value_parser = timeout)]
    timeout: Option<Duration>,
    #[arg(long)]
    json: bool,
}

impl Probe {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        // A probe that is told where to connect works without Talon's own configuration.
        let told = self.gateway_toml.is_some() || self.endpoint.is_some();
        let settings = match context.config() {
            Err(error) if !told => return Err(error),
            config => config.ok().and_then(|config| config.settings.openshell),
        };
        ensure!(
            told || settings.is_some(),
            "gateway.openshell is not enabled; give --gateway-toml or --endpoint"
        );
        let registered = self.registered(settings.as_ref())?;
        let mut checks = Checks::default();

        for fault in registered.registration.faults() {
            checks.fail("registration", fault);
        }
        match connect(&registered, settings.as_ref()).await {
            Err(error) => checks.fail("connect", error),
            Ok(client) => {
                checks.pass("connect", &registered.endpoint);
                let calls = check_calls(client, &registered, &mut checks);
                match tokio::time::timeout(registered.registration.timeout, calls).await {
                    Ok(Ok(())) => {}
                    Ok(Err(error)) => checks.fail("describe", error),
                    Err(_) => {
                        checks.fail("describe", "no answer within the registration's timeout")
                    }
                }
            }
        }
        self.check_tokens(&registered, settings.as_ref(), &mut checks).await;
        checks.report(self.json)
    }

    /// Returns the registration to probe with. A flag overrides the file or Talon's settings.
    fn registered(&self, settings: Option<&OpenShell>) -> Result<Registered> {
        let configured_name = settings.map(|settings| settings.name.as_str());
        let name = self.name.as_deref().or(configured_name).unwrap_or("talon");
        let mut registered = match &self.gateway_toml {
            Some(path) => Registered::in_file(path, name)?,
            None => Registered::matching(settings, name),
        };
        if let Some(endpoint) = &self.endpoint {
            registered.endpoint = endpoint.clone();
        }
        if let Some(ca) = &self.ca {
            registered.ca_file = Some(ca.clone());
        }
        if let Some(audience) = &self.audience {
            registered.registration.audience = audience.clone();
        }
        if let Some(bytes) = self.max_payload_bytes {
            registered.registration.max_payload_bytes = bytes;
        }
        if let Some(timeout) = self.timeout {
            registered.registration.timeout = timeout;
        }
        Ok(registered)
    }

    /// Looks for the mistakes with which a gateway starts, and then has every request denied.
    async fn check_tokens(
        &self,
        registered: &Registered,
        settings: Option<&OpenShell>,
        checks: &mut Checks,
    ) {
        if registered.insecure {
            checks
                .warn("tokens", "an insecure registration sends none, so every request is denied");
        } else if self.gateway_toml.is_some() && registered.issuer.is_none() {
            checks.warn(
                "tokens",
                "this file has no gateway_jwt, without which every request is denied",
            );
        }
        let Some(OpenShell { identity, .. }) = settings else { return };
        if let Some(issuer) =
            registered.issuer.as_ref().filter(|issuer| **issuer != identity.issuer)
        {
            checks.fail(
                "tokens",
                format_args!("the gateway is {issuer}, and Talon expects {}", identity.issuer),
            );
        }
        check_gateway_keys(&identity.keys, checks).await;
    }
}

async fn connect(
    registered: &Registered,
    settings: Option<&OpenShell>,
) -> Result<SupervisorMiddlewareClient<Channel>> {
    let address = &registered.endpoint;
    let endpoint = Endpoint::from_shared(address.clone())
        .ok()
        .filter(|endpoint| endpoint.uri().scheme().is_some());
    let mut endpoint =
        endpoint.context("the endpoint is a URL such as https://talon.example.com:50051")?;
    if address.starts_with("http://") {
        ensure!(registered.insecure, "an http endpoint needs allow_insecure_transport");
    } else {
        endpoint = endpoint.tls_config(tls_config(registered, settings)?)?;
    }
    let channel = endpoint.connect_timeout(CONNECT_TIMEOUT).connect().await.map_err(|error| {
        let cause = anyhow!(error).root_cause().to_string();
        let fix = if cause.contains("certificate") {
            "check the CA file and the host name"
        } else {
            "is `talon serve` running there?"
        };
        anyhow!("cannot connect to {address}: {cause}; {fix}")
    })?;
    Ok(SupervisorMiddlewareClient::new(channel))
}

fn tls_config(registered: &Registered, settings: Option<&OpenShell>) -> Result<ClientTlsConfig> {
    let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
    let Some(ca_file) = &registered.ca_file else { return Ok(tls.with_native_roots()) };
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

/// Makes the gateway's two calls, `Describe` and `ValidateConfig`, and checks their answers.
async fn check_calls(
    mut client: SupervisorMiddlewareClient<Channel>,
    registered: &Registered,
    checks: &mut Checks,
) -> Result<()> {
    let refused = |status: tonic::Status| anyhow!("{}: {}", status.code(), status.message());
    let registration = &registered.registration;
    let gateway = Some(peer("openshell/gateway", "0.1.3"));
    let manifest =
        client.describe(MiddlewareDescribeRequest { gateway }).await.map_err(refused)?.into_inner();
    checks.pass("describe", "protocol 1.0 negotiated");

    let faults = manifest_faults(&manifest, registration);
    for fault in &faults {
        checks.fail("manifest", fault);
    }
    let limit = registration.max_payload_bytes;
    if faults.is_empty() {
        checks.pass("manifest", format_args!("audience {}, {limit} bytes", registration.audience));
    }
    if manifest.bindings.iter().any(|binding| binding.max_payload_bytes > limit) {
        checks.warn("manifest", "Talon's payload limit is above the registration's, so a redacted body can outgrow that unrecorded");
    }

    let request = ValidateConfigRequest {
        config: Some(Default::default()),
        middleware_name: registration.name.clone(),
    };
    let answer = client.validate_config(request).await.map_err(refused)?.into_inner();
    ensure!(answer.valid, "a sandbox policy would be refused: {}", answer.reason);
    checks.pass("policy", "a sandbox policy with no config for Talon is accepted");
    Ok(())
}
