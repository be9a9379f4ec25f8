//! `talon openshell setup`.

use std::net::IpAddr;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use talon_config::{Config, OpenShell};
use talon_domain::{Host, RuntimeRef};
use talon_log::write_durably;
use talon_proto::Registration;

use super::CA_FILE;
use super::certificates::{self, VALID_DAYS};
use crate::commands::serve::bracketed;
use crate::commands::{quoted, write_new};
use crate::context::Context;
use crate::output::{list, say};

const NAME: &str = "talon";
/// How a sandbox under Docker reaches its host, and how `probe` does.
const OTHER_NAMES: [&str; 3] = ["host.openshell.internal", "localhost", "127.0.0.1"];
const USUAL_HOSTS: [&str; 2] = ["api.anthropic.com", "api.openai.com"];

#[derive(clap::Args)]
pub(crate) struct Setup {
    /// The name or address at which the gateway and every supervisor reach Talon (repeatable)
    #[arg(long = "host", value_name = "HOST", required = true, value_parser = host)]
    hosts: Vec<Host>,
    #[arg(long, default_value_t = 50051)]
    port: u16,
    /// The gateway_id in gateway.toml
    #[arg(long, default_value = "openshell")]
    gateway_id: RuntimeRef,
    /// The gateway's /.well-known/jwks.json [default: a copy in jwks.json]
    #[arg(long)]
    jwks_url: Option<url::Url>,
    /// Where the files go [default: openshell, beside the configuration]
    #[arg(long, alias = "dir", value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the files of an earlier run
    #[arg(long)]
    force: bool,
}

fn host(text: &str) -> Result<Host, &'static str> {
    let is_host =
        |host: &Host| !host.as_str().contains(':') || host.as_str().parse::<IpAddr>().is_ok();
    Host::normalized(text)
        .filter(is_host)
        .ok_or("expected a name or an address, with no scheme or port")
}

impl Setup {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let dir =
            self.out.clone().unwrap_or(context.sources.config_file.with_file_name("openshell"));
        let (dir, config) = (path::absolute(dir)?, context.config().ok());
        let listening = config.as_ref().and_then(|config| config.settings.openshell.as_ref());
        let limit = listening.map_or(OpenShell::PAYLOAD_BYTES_MAX, |it| it.max_payload_bytes);
        let snippets = [
            ("talon.yaml", "Under `gateway:` in talon.config.yaml", self.talon_block(&dir, limit)),
            (
                "gateway.toml",
                "In OpenShell's gateway.toml, then restart the gateway",
                self.registration(&dir, limit),
            ),
            ("sandbox-policy.yaml", "In each sandbox's policy", sandbox_policy(config.as_ref())),
        ];

        let mut names: Vec<_> =
            self.hosts.iter().map(Host::as_str).chain(OTHER_NAMES).map(String::from).collect();
        names.sort();
        names.dedup();
        let issued = certificates::issue(names.clone())?;
        // The key's name is claimed with the others, and filled with its owner's mode alone.
        let pems = [
            (CA_FILE, issued.ca),
            ("server.pem", issued.server),
            ("server-key.pem", String::new()),
        ];
        let files =
            pems.into_iter().chain(snippets.iter().map(|(name, _, text)| (*name, text.clone())));
        write_new(
            &files.map(|(name, text)| (dir.join(name), text)).collect::<Vec<_>>(),
            self.force,
        )?;
        write_durably(&dir.join("server-key.pem"), issued.server_key.as_bytes())?;

        say(format_args!(
            "# Wrote {CA_FILE}, server.pem and server-key.pem to {}.",
            dir.display()
        ))?;
        say(format_args!(
            "# The certificate is valid for {VALID_DAYS} days, for {}.",
            list(names)
        ))?;
        for (name, place, text) in &snippets {
            say(format_args!("\n# {place} (also in {name}):\n{}", text.trim_end()))?;
        }
        if self.jwks_url.is_none() {
            let file = dir.join("jwks.json");
            say(format_args!(
                "\n# Once the gateway runs, save its /.well-known/jwks.json as {}.",
                file.display()
            ))?;
        }
        Ok(())
    }

    fn talon_block(&self, dir: &Path, limit: u64) -> String {
        let file = |name| quoted(dir.join(name).display());
        let (certificate, key, host) =
            (file("server.pem"), file("server-key.pem"), self.hosts[0].as_str());
        let address = match host.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() => bracketed(host),
            Ok(IpAddr::V6(_)) => "[::]".into(),
            _ if host == "localhost" => "127.0.0.1".into(),
            _ => "0.0.0.0".into(),
        };
        let keys = match &self.jwks_url {
            Some(url) => format!("jwks_url: {}", quoted(url)),
            None => format!("jwks_file: {}", file("jwks.json")),
        };
        let (port, gateway, audience) =
            (self.port, &self.gateway_id, Registration::default_audience(NAME));
        format!(
            r#"  openshell:
    enabled: true
    listen: "{address}:{port}"
    tls:
      cert_file: {certificate}
      key_file: {key}
    identity:
      issuer: "openshell-gateway:{gateway}"
      audience: "{audience}"
      {keys}
    max_payload_bytes: {limit}
    request_timeout: 10s
    response_governance: {{enabled: true}}
"#
        )
    }

    fn registration(&self, dir: &Path, limit: u64) -> String {
        let (host, port) = (bracketed(self.hosts[0].as_str()), self.port);
        let (ca, audience) =
            (quoted(dir.join(CA_FILE).display()), Registration::default_audience(NAME));
        let gateway = &self.gateway_id;
        format!(
            r#"# The gateway must sign tokens: [openshell.gateway.gateway_jwt], with gateway_id = "{gateway}".
[[openshell.supervisor.middleware]]
name = "{NAME}"
grpc_endpoint = "https://{host}:{port}"
tls_ca_cert_path = {ca}
audience = "{audience}"
# A coding agent sends its whole history, which outgrows 1 MiB and the default of 500ms.
max_payload_bytes = {limit}
timeout = "10s"
"#
        )
    }
}

fn sandbox_policy(config: Option<&Config>) -> String {
    let providers = config.iter().flat_map(|config| config.policy.providers.values());
    let mut hosts: Vec<_> = providers.map(|provider| quoted(&provider.host)).collect();
    if hosts.is_empty() {
        hosts.extend(USUAL_HOSTS.map(quoted));
    }
    let endpoint = |host| {
        format!(
            "      - {{host: {host}, port: 443, protocol: rest, access: read-write, enforcement: enforce}}\n"
        )
    };
    let (included, endpoints) = (list(&hosts), hosts.iter().map(endpoint).collect::<String>());
    format!(
        "network_middlewares:
  talon-governance:
    middleware: {NAME}
    order: 10
    on_error: fail_closed
    endpoints: {{include: [{included}]}}
network_policies:
  providers:
    endpoints:
{endpoints}    binaries: [{{path: /usr/bin/curl}}] # your agent's program
"
    )
}
