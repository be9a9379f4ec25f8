//! `talon openshell probe`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use talon_config::OpenShell;
use talon_proto::supervisor_middleware_client::SupervisorMiddlewareClient;
use talon_proto::{MiddlewareDescribeRequest, ValidateConfigRequest, manifest_faults, peer};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use super::registration::{Registered, timeout};
use crate::commands::doctor::check_gateway_keys;
use crate::context::Context;
use crate::output::Checks;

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
        let told = self.gateway_toml.is_some() || self.endpoint.is_some();
        let settings = match context.config() {
            Err(error) if !told => return Err(error),
            config => config.ok().and_then(|config| config.settings.openshell),
        };
        ensure!(
            told || settings.is_some(),
            "gateway.openshell is not enabled; give --gateway-toml or --endpoint"
        );
        let (registered, mut checks) = (self.registered(settings.as_ref())?, Checks::default());

        registered
            .registration
            .faults()
            .iter()
            .for_each(|fault| checks.fail("registration", fault));
        match connect(&registered, settings.as_ref()).await {
            Err(error) => checks.fail("connect", error),
            Ok(client) => {
                checks.pass("connect", &registered.endpoint);
                let called = tokio::time::timeout(
                    registered.registration.timeout,
                    call(client, &registered, &mut checks),
                );
                let called = called
                    .await
                    .unwrap_or(Err(anyhow!("no answer within the registration's timeout")));
                called.unwrap_or_else(|error| checks.fail("describe", error));
            }
        }
        self.check_tokens(&registered, settings.as_ref(), &mut checks).await;
        checks.report(self.json)
    }

    fn registered(&self, settings: Option<&OpenShell>) -> Result<Registered> {
        let name = self.name.as_deref().or(settings.map(|it| it.name.as_str())).unwrap_or("talon");
        let mut it = match &self.gateway_toml {
            Some(path) => Registered::in_file(path, name)?,
            None => Registered::matching(settings, name),
        };
        it.endpoint = self.endpoint.clone().unwrap_or(it.endpoint);
        it.ca_file = self.ca.clone().or(it.ca_file);
        it.registration.audience = self.audience.clone().unwrap_or(it.registration.audience);
        it.registration.max_payload_bytes =
            self.max_payload_bytes.unwrap_or(it.registration.max_payload_bytes);
        it.registration.timeout = self.timeout.unwrap_or(it.registration.timeout);
        Ok(it)
    }

    /// What lets a gateway start, and then has every request denied.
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
    let endpoint =
        Endpoint::from_shared(address.clone()).ok().filter(|it| it.uri().scheme().is_some());
    let mut endpoint =
        endpoint.context("the endpoint is a URL such as https://talon.example.com:50051")?;
    if address.starts_with("http://") {
        ensure!(registered.insecure, "an http endpoint needs allow_insecure_transport");
    } else {
        let ca = registered
            .ca_file
            .as_ref()
            .map(|ca| std::fs::read(ca).with_context(|| format!("cannot read {}", ca.display())));
        let ca = ca.transpose()?;
        let served = settings.and_then(|it| std::fs::read(&it.tls.as_ref()?.cert_file).ok());
        ensure!(
            ca.is_none() || ca != served,
            "the CA file is Talon's own certificate; OpenShell needs the CA that signed it"
        );
        let tls = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
        endpoint = endpoint.tls_config(match ca {
            Some(ca) => tls.ca_certificate(Certificate::from_pem(ca)),
            None => tls.with_native_roots(),
        })?;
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

async fn call(
    mut client: SupervisorMiddlewareClient<Channel>,
    registered: &Registered,
    checks: &mut Checks,
) -> Result<()> {
    let refused = |status: tonic::Status| anyhow!("{}: {}", status.code(), status.message());
    let (registration, gateway) =
        (&registered.registration, Some(peer("openshell/gateway", "0.1.3")));
    let manifest =
        client.describe(MiddlewareDescribeRequest { gateway }).await.map_err(refused)?.into_inner();
    checks.pass("describe", "protocol 1.0 negotiated");

    let faults = manifest_faults(&manifest, registration);
    faults.iter().for_each(|fault| checks.fail("manifest", fault));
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
