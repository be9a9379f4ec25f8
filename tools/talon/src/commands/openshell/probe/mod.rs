//! `talon openshell probe` makes the checks that a gateway makes when it starts, and looks for settings
//! with which it would start and leave traffic ungoverned.

mod connection;
mod interceptor;
mod middleware;
mod policy;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use talon_config::OpenShell;

use self::connection::Target;
use super::registration::{Registered, timeout};
use super::version::Version;
use crate::checks::Checks;
use crate::commands::doctor::check_gateway_keys;
use crate::context::Context;

#[derive(clap::Args)]
pub(crate) struct Probe {
    /// Take the registration from this file [default: one that matches Talon's settings]
    #[arg(long, value_name = "FILE")]
    gateway_toml: Option<PathBuf>,
    /// The version that your gateway runs [default: one that has both versions of the HTTP hooks]
    #[arg(long, value_name = "VERSION")]
    openshell_version: Option<Version>,
    /// Also check this sandbox policy for ways around Talon, as the interceptor would
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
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
        let config = match context.config() {
            Err(error) if !told => return Err(error),
            config => config.ok(),
        };
        let settings = config.as_ref().and_then(|config| config.settings.openshell.as_ref());
        ensure!(
            told || settings.is_some(),
            "gateway.openshell is not enabled; give --gateway-toml or --endpoint"
        );
        let registered = self.registered(settings)?;
        let mut checks = Checks::default();

        for fault in registered.registration.faults() {
            checks.fail("registration", fault);
        }
        let target = Target {
            endpoint: &registered.endpoint,
            ca_file: registered.ca_file.as_deref(),
            insecure: registered.insecure,
        };
        match target.connect(settings).await {
            Err(error) => checks.fail("connect", error),
            Ok(channel) => {
                checks.pass("connect", &registered.endpoint);
                middleware::check(
                    channel.clone(),
                    &registered,
                    self.openshell_version,
                    &mut checks,
                )
                .await;
                interceptor::check(channel, &registered, settings, &mut checks).await;
            }
        }
        self.check_tokens(&registered, settings, &mut checks).await;
        policy::check(config.as_ref(), self.policy.as_deref(), &mut checks);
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
