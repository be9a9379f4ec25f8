//! Reads Talon's registrations as a gateway would read them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde::Deserialize;
use talon_config::OpenShell;
use talon_proto::Registration;
use talon_proto::interceptor::GatewayInterceptorPhase as Phase;

use super::certificates::CA_FILE;

/// These are the names by which a registration lists the middleware's hooks.
pub(super) const REQUEST_BINDING: &str = "http_request_pre_credentials";
pub(super) const RESPONSE_BINDING: &str = "http_response_pre_return";
pub(super) const WEBSOCKET_BINDING: &str = "websocket_message_pre_credentials";

/// The name by which a registration lists one of the interceptor's phases.
pub(super) fn phase_name(phase: Phase) -> String {
    phase.as_str_name().trim_start_matches("GATEWAY_INTERCEPTOR_PHASE_").to_ascii_lowercase()
}

/// A registration, with what a gateway needs to connect to it.
pub(super) struct Registered {
    pub(super) registration: Registration,
    pub(super) endpoint: String,
    pub(super) ca_file: Option<PathBuf>,
    /// Whether the registration allows plain HTTP, over which no token is sent.
    pub(super) insecure: bool,
    /// The issuer of the gateway's tokens. Only a gateway.toml that has `gateway_jwt` gives it.
    pub(super) issuer: Option<String>,
    pub(super) binding_policy: Option<String>,
    pub(super) bindings: Option<Vec<String>>,
    /// The file's interceptors at the middleware's endpoint, or with a name that starts with its name.
    /// This is `None` without a file.
    pub(super) interceptors: Option<Vec<InterceptorTable>>,
}

/// One `[[openshell.gateway.interceptors]]` table of a gateway.toml.
#[derive(Deserialize)]
pub(super) struct InterceptorTable {
    pub(super) name: String,
    pub(super) grpc_endpoint: String,
    pub(super) tls_ca_cert_path: Option<PathBuf>,
    pub(super) audience: Option<String>,
    pub(super) failure_policy: Option<String>,
    pub(super) binding_policy: Option<String>,
    #[serde(default)]
    pub(super) allow_insecure_transport: bool,
    #[serde(default)]
    pub(super) bindings: Vec<InterceptorBinding>,
}

#[derive(Deserialize)]
pub(super) struct InterceptorBinding {
    #[serde(default)]
    pub(super) rpc: String,
    #[serde(default)]
    pub(super) phases: Vec<String>,
    pub(super) failure_policy: Option<String>,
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
    binding_policy: Option<String>,
    bindings: Option<Vec<String>>,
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

fn interceptors_beside(
    file: &toml::Value,
    middleware: &MiddlewareTable,
) -> Result<Vec<InterceptorTable>> {
    let tables = lookup(file, &["openshell", "gateway", "interceptors"]).cloned();
    let mut tables: Vec<InterceptorTable> = tables.map_or(Ok(Vec::new()), toml::Value::try_into)?;
    tables.retain(|table| {
        table.grpc_endpoint == middleware.grpc_endpoint || table.name.starts_with(&middleware.name)
    });
    Ok(tables)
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
        let beside_the_file = |ca: PathBuf| path.with_file_name("").join(ca);
        let mut interceptors = interceptors_beside(&file, &table)?;
        for interceptor in &mut interceptors {
            interceptor.tls_ca_cert_path = interceptor.tls_ca_cert_path.take().map(beside_the_file);
        }
        Ok(Self {
            registration: Registration {
                audience: table.audience.unwrap_or(Registration::default_audience(&table.name)),
                name: table.name,
                max_payload_bytes: table.max_payload_bytes,
                timeout,
            },
            endpoint: table.grpc_endpoint,
            ca_file: table.tls_ca_cert_path.map(beside_the_file),
            insecure: table.allow_insecure_transport,
            issuer: token_issuer(&file),
            binding_policy: table.binding_policy,
            bindings: table.bindings,
            interceptors: Some(interceptors),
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
            binding_policy: None,
            bindings: None,
            interceptors: None,
        }
    }
}
