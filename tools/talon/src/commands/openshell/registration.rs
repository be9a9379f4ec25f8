//! Talon's registration as a gateway would read it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde::Deserialize;
use talon_config::OpenShell;
use talon_proto::Registration;

use super::CA_FILE;

pub(super) struct Registered {
    pub(super) registration: Registration,
    pub(super) endpoint: String,
    pub(super) ca_file: Option<PathBuf>,
    pub(super) insecure: bool,
    /// Known only from a gateway.toml that has `gateway_jwt`.
    pub(super) issuer: Option<String>,
}

#[derive(Deserialize)]
struct Table {
    name: String,
    grpc_endpoint: String,
    max_payload_bytes: u64,
    timeout: Option<String>,
    audience: Option<String>,
    tls_ca_cert_path: Option<PathBuf>,
    #[serde(default)]
    allow_insecure_transport: bool,
}

/// A whole number with `ms` or `s`.
pub(super) fn timeout(text: &str) -> Result<Duration> {
    let milliseconds =
        text.strip_suffix("ms").and_then(|it| it.parse().ok()).map(Duration::from_millis);
    let seconds = || text.strip_suffix('s')?.parse().ok().map(Duration::from_secs);
    milliseconds.or_else(seconds).context("a registration's timeout is a whole number with ms or s")
}

impl Registered {
    pub(super) fn in_file(path: &Path, name: &str) -> Result<Self> {
        let read = || -> Result<Self> {
            let file: toml::Value = toml::from_str(&std::fs::read_to_string(path)?)?;
            let at =
                |keys: [&str; 3]| keys.into_iter().try_fold(&file, |table, key| table.get(key));
            let tables = at(["openshell", "supervisor", "middleware"]).and_then(|it| it.as_array());
            let named =
                |table: &&toml::Value| table.get("name").and_then(|it| it.as_str()) == Some(name);
            let mut tables = tables.into_iter().flatten().filter(named);
            let table = tables.next().filter(|_| tables.next().is_none());
            let table: Table = table
                .with_context(|| format!("it needs one middleware named {name}"))?
                .clone()
                .try_into()?;
            let signing = at(["openshell", "gateway", "gateway_jwt"]);
            let id = signing
                .map(|it| it.get("gateway_id").and_then(|id| id.as_str()).unwrap_or("openshell"));
            Ok(Self {
                registration: Registration {
                    audience: table.audience.unwrap_or(Registration::default_audience(&table.name)),
                    name: table.name,
                    max_payload_bytes: table.max_payload_bytes,
                    timeout: table
                        .timeout
                        .as_deref()
                        .map_or(Ok(Registration::DEFAULT_TIMEOUT), timeout)?,
                },
                endpoint: table.grpc_endpoint,
                ca_file: table.tls_ca_cert_path.map(|ca| path.with_file_name("").join(ca)),
                insecure: table.allow_insecure_transport,
                issuer: id.map(|id| format!("openshell-gateway:{id}")),
            })
        };
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    /// The registration that would match Talon's own settings, or the defaults without them.
    pub(super) fn matching(settings: Option<&OpenShell>, name: &str) -> Self {
        let tls = settings.and_then(|it| it.tls.as_ref());
        let insecure = settings.is_some() && tls.is_none();
        let listen = settings.map_or("127.0.0.1:50051", |it| &it.listen);
        let address = listen.replace("0.0.0.0", "127.0.0.1").replace("[::]", "localhost");
        Self {
            registration: Registration {
                name: name.into(),
                audience: settings.map_or(Registration::default_audience(name), |it| {
                    it.identity.audience.to_string()
                }),
                max_payload_bytes: settings
                    .map_or(OpenShell::PAYLOAD_BYTES_MAX, |it| it.max_payload_bytes),
                timeout: Duration::from_secs(10),
            },
            endpoint: format!("{}://{address}", if insecure { "http" } else { "https" }),
            ca_file: tls.map(|tls| tls.cert_file.with_file_name(CA_FILE)).filter(|ca| ca.exists()),
            insecure,
            issuer: None,
        }
    }
}
