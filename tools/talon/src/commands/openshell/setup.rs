//! `talon openshell setup` makes the certificates, and the settings for Talon and for OpenShell.

use std::net::IpAddr;
use std::path::{self, Path, PathBuf};

use anyhow::{Result, ensure};
use talon_config::{Config, HttpHookVersion, OpenShell};
use talon_domain::ids::{Host, RuntimeRef};
use talon_log::write_durably;

use super::certificates::{self, CA_FILE, Certificates, VALID_DAYS};
use super::snippets::{Plan, Snippet};
use super::version::Version;
use crate::context::Context;
use crate::files::write_new;
use crate::output::{list, say};

/// The certificate also covers the names by which a sandbox under Docker, and `probe`, reach Talon.
const OTHER_NAMES: [&str; 3] = ["host.openshell.internal", "localhost", "127.0.0.1"];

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
    /// The version that your gateway runs, such as 0.1.10 [default: 0.1.3]
    #[arg(long, value_name = "VERSION")]
    openshell_version: Option<Version>,
    /// Also bind sandboxes by their label, and refuse policies that go around Talon
    #[arg(long)]
    interceptor: bool,
    /// Also govern WebSockets to OpenAI's Responses API
    #[arg(long)]
    websockets: bool,
    /// Where the files go [default: openshell, beside the configuration]
    #[arg(long, alias = "dir", value_name = "DIR")]
    out: Option<PathBuf>,
    /// Replace the files of an earlier run
    #[arg(long)]
    force: bool,
    /// Replace only the snippets of an earlier run, as after adding a provider or an MCP server
    #[arg(long, conflicts_with = "force")]
    keep_certificates: bool,
}

fn host(text: &str) -> Result<Host, &'static str> {
    let is_host =
        |host: &Host| !host.as_str().contains(':') || host.as_str().parse::<IpAddr>().is_ok();
    Host::normalized(text)
        .filter(is_host)
        .ok_or("expected a name or an address, with no scheme or port")
}

fn files_of(snippets: &[Snippet], dir: &Path) -> Vec<(PathBuf, String)> {
    snippets.iter().map(|snippet| (dir.join(&snippet.file_name), snippet.text.clone())).collect()
}

impl Setup {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        let default_dir = context.sources.config_file.with_file_name("openshell");
        let dir = path::absolute(self.out.as_ref().unwrap_or(&default_dir))?;
        // The setup may come before any valid configuration, and then uses the defaults.
        let config = context.config().ok();
        self.check_version_is_known(config.as_ref())?;
        let snippets = self.plan(&dir, config.as_ref()).snippets();
        if self.keep_certificates {
            ensure!(dir.join(CA_FILE).exists(), "{} has no certificates to keep", dir.display());
            write_new(&files_of(&snippets, &dir), true)?;
            say(format_args!("# Kept the certificates in {}.", dir.display()))?;
        } else {
            self.write_with_new_certificates(&dir, &snippets)?;
        }
        for Snippet { file_name, place, text } in &snippets {
            say(format_args!("\n# {place} (also in {file_name}):\n{}", text.trim_end()))?;
        }
        if self.openshell_version.is_none() {
            say(format_args!(
                "\n# This is for OpenShell {}. A later one needs --openshell-version, and from {} \
                 that lets Talon redact streams.",
                Version::FIRST,
                Version::WITH_HOOKS_V2
            ))?;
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

    /// The default version would quietly take an installation back to the first hooks.
    fn check_version_is_known(&self, config: Option<&Config>) -> Result<()> {
        let settings = config.and_then(|config| config.settings.openshell.as_ref());
        let has_newer_hooks =
            settings.is_some_and(|settings| settings.http_hooks != HttpHookVersion::V1);
        ensure!(
            self.openshell_version.is_some() || !has_newer_hooks,
            "your configuration sets http_hooks, so give your gateway's version with --openshell-version"
        );
        Ok(())
    }

    fn write_with_new_certificates(&self, dir: &Path, snippets: &[Snippet]) -> Result<()> {
        let names = self.certificate_names();
        self.write_files(dir, certificates::issue(names.clone())?, snippets)?;
        say(format_args!(
            "# Wrote {CA_FILE}, server.pem and server-key.pem to {}.",
            dir.display()
        ))?;
        say(format_args!("# The certificate is valid for {VALID_DAYS} days, for {}.", list(names)))
    }

    /// What the configuration has turned on already stays on.
    fn plan<'a>(&'a self, dir: &'a Path, config: Option<&'a Config>) -> Plan<'a> {
        let settings = config.and_then(|config| config.settings.openshell.as_ref());
        Plan {
            host: &self.hosts[0],
            port: self.port,
            gateway_id: &self.gateway_id,
            jwks_url: self.jwks_url.as_ref(),
            dir,
            version: self.openshell_version.unwrap_or(Version::FIRST),
            limit_bytes: settings
                .map_or(OpenShell::PAYLOAD_BYTES_MAX, |settings| settings.max_payload_bytes),
            intercepts: self.interceptor
                || settings.is_some_and(|settings| settings.interceptor.is_some()),
            has_websockets: self.websockets
                || settings.is_some_and(|settings| settings.hooks.websockets),
            policy: config.map(|config| &config.policy),
        }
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
        files.extend(files_of(snippets, dir));
        write_new(&files, self.force)?;
        Ok(write_durably(&key_file, issued.server_key.as_bytes())?)
    }
}
