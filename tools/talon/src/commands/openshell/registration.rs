//! Reads Talon's registration as a gateway would read it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use talon_config::OpenShell;
use talon_proto::Registration;

use super::certificates::CA_FILE;

/// A registration, with what a gateway needs to connect to it.
pub(super) struct Registered {
    pub(super) registration: Registration,
    pub(super) endpoint: String,
    pub(super) ca_file: Option<PathBuf>,
    /// Whether the registration allows plain HTTP, over which no token is sent.
    pub(super) insecure: bool,
    /// The issuer of the gateway's tokens. Only a gateway.toml that has `gateway_jwt` gives it.
    pub(super) issuer: Option<String>,
}

/// One `[[openshell.supervisor.middleware]]` table of a gateway.toml.
#[derive(Deserialize)]
struct MiddlewareTable {
    name: String,
    grpc_endpoint: String,
    max_payload_bytes: u64,
    timeout: Option<String>,
    audience: Option<String>,
    tls_ca_cert_path: Option<PathBuf>,
    #[serde(default)]
    allow_insecure_transport: bool,
}

/// Parses a registration's timeout, which is a whole number with `ms` or `s`.
pub(super) fn timeout(text: &str) -> Result<Duration> {
    let milliseconds =
        text.strip_suffix("ms").and_then(|number| number.parse().ok()).map(Duration::from_millis);
    let seconds = || text.strip_suffix('s')?.parse().ok().map(Duration::from_secs);
    milliseconds.or_else(seconds).context("a registration's timeout is a whole number with ms or s")
}

/// Finds the one middleware of this name in a gateway.toml.
fn middleware_named(file: &toml::Value, name: &str) -> Result<MiddlewareTable> {
    let tables = lookup(file, &["openshell", "supervisor", "middleware"]);
    let named: Vec<_> = tables
        .and_then(toml::Value::as_array)
        .into_iter()
        .flatten()
        .filter(|table| table.get("name").and_then(toml::Value::as_str) == Some(name))
        .collect();
    let [table] = named[..] else { bail!("it needs one middleware named {name}") };
    Ok(table.clone().try_into()?)
}

/// Returns the issuer of the gateway's tokens, if the gateway signs any.
fn token_issuer(file: &toml::Value) -> Option<String> {
    let signing = lookup(file, &["openshell", "gateway", "gateway_jwt"])?;
    let id = signing.get("gateway_id").and_then(toml::Value::as_str).unwrap_or("openshell");
    Some(format!("openshell-gateway:{id}"))
}

fn lookup<'a>(file: &'a toml::Value, keys: &[&str]) -> Option<&'a toml::Value> {
    keys.iter().try_fold(file, |table, key| table.get(key))
}

impl Registered {
    /// Reads the middleware of this name from a gateway.toml.
    pub(super) fn in_file(path: &Path, name: &str) -> Result<Self> {
        Self::read(path, name).with_context(|| format!("cannot use {}", path.display()))
    }

    fn read(path: &Path, name: &str) -> Result<Self> {
        let file: toml::Value = toml::from_str(&std::fs::read_to_string(path)?)?;
        let table = middleware_named(&file, name)?;
        let timeout = match &table.timeout {
            Some(text) => timeout(text)?,
            None => Registration::DEFAULT_TIMEOUT,
        };
        Ok(Self {
            registration: Registration {
                audience: table.audience.unwrap_or(Registration::default_audience(&table.name)),
                name: table.name,
                max_payload_bytes: table.max_payload_bytes,
                timeout,
            },
            endpoint: table.grpc_endpoint,
            ca_file: table.tls_ca_cert_path.map(|ca| path.with_file_name("").join(ca)),
            insecure: table.allow_insecure_transport,
            issuer: token_issuer(&file),
        })
    }

    /// Returns the registration that matches Talon's own settings, or the defaults without them.
    pub(super) fn matching(settings: Option<&OpenShell>, name: &str) -> Self {
        let tls = settings.and_then(|settings| settings.tls.as_ref());
        let insecure = settings.is_some() && tls.is_none();
        let listen = settings.map_or("127.0.0.1:50051", |settings| &settings.listen);
        let address = listen.replace("0.0.0.0", "127.0.0.1").replace("[::]", "localhost");
        Self {
            registration: Registration {
                name: name.into(),
                audience: settings.map_or(Registration::default_audience(name), |settings| {
                    settings.identity.audience.to_string()
                }),
                max_payload_bytes: settings
                    .map_or(OpenShell::PAYLOAD_BYTES_MAX, |settings| settings.max_payload_bytes),
                timeout: Duration::from_secs(10),
            },
            endpoint: format!("{}://{address}", if insecure { "http" } else { "https" }),
            ca_file: tls.map(|tls| tls.cert_file.with_file_name(CA_FILE)).filter(|ca| ca.exists()),
            insecure,
            issuer: None,
        }
    }
}
