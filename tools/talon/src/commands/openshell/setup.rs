//! `talon openshell setup` makes the certificates, and the settings for Talon and for OpenShell.

use std::net::IpAddr;
use std::path::{self, Path, PathBuf};

use anyhow::Result;
use talon_config::{Config, OpenShell};
use talon_domain::ids::{Host, RuntimeRef};
use talon_log::write_durably;
use talon_proto::Registration;

use super::certificates::{self, CA_FILE, Certificates, VALID_DAYS};
use crate::context::Context;
use crate::files::write_new;
use crate::output::{bracketed, list, quoted, say};

const NAME: &str = "talon";
/// The certificate also covers the names by which a sandbox under Docker, and `probe`, reach Talon.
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

/// Settings for the operator to paste into another file.
struct Snippet {
    /// The file beside the certificates that also holds the text.
    file_name: &'static str,
    /// Where the operator must put the text.
    place: &'static str,
    text: String,
}

impl Setup {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let default_dir = context.sources.config_file.with_file_name("openshell");
        let dir = path::absolute(self.out.as_ref().unwrap_or(&default_dir))?;
        // The setup may come before any valid configuration, and then uses the defaults.
        let config = context.config().ok();
        let snippets = self.snippets(&dir, config.as_ref());
        let names = self.certificate_names();
        self.write_files(&dir, certificates::issue(names.clone())?, &snippets)?;

        say(format_args!(
            "# Wrote {CA_FILE}, server.pem and server-key.pem to {}.",
            dir.display()
        ))?;
        say(format_args!(
            "# The certificate is valid for {VALID_DAYS} days, for {}.",
            list(names)
        ))?;
        for Snippet { file_name, place, text } in &snippets {
            say(format_args!("\n# {place} (also in {file_name}):\n{}", text.trim_end()))?;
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

    fn snippets(&self, dir: &Path, config: Option<&Config>) -> [Snippet; 3] {
        let limit = match config.and_then(|config| config.settings.openshell.as_ref()) {
            Some(settings) => settings.max_payload_bytes,
            None => OpenShell::PAYLOAD_BYTES_MAX,
        };
        [
            Snippet {
                file_name: "talon.yaml",
                place: "Under `gateway:` in talon.config.yaml",
                text: self.talon_block(dir, limit),
            },
            Snippet {
                file_name: "gateway.toml",
                place: "In OpenShell's gateway.toml, then restart the gateway",
                text: self.registration(dir, limit),
            },
            Snippet {
                file_name: "sandbox-policy.yaml",
                place: "In each sandbox's policy",
                text: sandbox_policy(config),
            },
        ]
    }

    fn certificate_names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.hosts.iter().map(Host::as_str).chain(OTHER_NAMES).map(String::from).collect();
        names.sort();
        names.dedup();
        names
    }

    fn write_files(&self, dir: &Path, issued: Certificates, snippets: &[Snippet]) -> Result<()> {
        let key_file = dir.join("server-key.pem");
        // The key's file starts empty, so that its name is checked with the others. The key itself
        // is written last, with a mode that lets only its owner read it.
        let mut files = vec![
            (dir.join(CA_FILE), issued.ca),
            (dir.join("server.pem"), issued.server),
            (key_file.clone(), String::new()),
        ];
        for snippet in snippets {
            files.push((dir.join(snippet.file_name), snippet.text.clone()));
        }
        write_new(&files, self.force)?;
        Ok(write_durably(&key_file, issued.server_key.as_bytes())?)
    }

    fn talon_block(&self, dir: &Path, limit: u64) -> String {
        let file = |name| quoted(dir.join(name).display());
        let certificate = file("server.pem");
        let key = file("server-key.pem");
        let host = self.hosts[0].as_str();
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
        let port = self.port;
        let gateway = &self.gateway_id;
        let audience = Registration::default_audience(NAME);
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
        let host = bracketed(self.hosts[0].as_str());
        let port = self.port;
        let ca = quoted(dir.join(CA_FILE).display());
        let audience = Registration::default_audience(NAME);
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
    let included = list(&hosts);
    let endpoints = hosts.iter().map(endpoint).collect::<String>();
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
