//! The settings that `talon openshell setup` writes for Talon, for the gateway and for each sandbox.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::path::Path;

use talon_api::openshell::{INTERCEPTED_RPCS, InterceptedRpc};
use talon_config::Interceptor;
use talon_domain::family::Family;
use talon_domain::ids::{Host, RuntimeRef};
use talon_domain::policy::Policy;
use talon_proto::Registration;
use talon_proto::interceptor::GatewayInterceptorPhase as Phase;
use url::Url;

use super::certificates::CA_FILE;
use super::registration::{REQUEST_BINDING, RESPONSE_BINDING, WEBSOCKET_BINDING, phase_name};
use super::version::Version;
use crate::output::{bracketed, list, quoted};

const NAME: &str = "talon";
const USUAL_PROVIDERS: [ProviderAtHost<'static>; 2] = [
    ProviderAtHost { name: "anthropic", host: "api.anthropic.com", family: Family::Anthropic },
    ProviderAtHost { name: "openai", host: OPENAI_HOST, family: Family::OpenAi },
];
const OPENAI_HOST: &str = "api.openai.com";

/// Settings for the operator to paste into another file.
pub(super) struct Snippet {
    /// The file beside the certificates that also holds the text.
    pub(super) file_name: String,
    /// Where the operator must put the text.
    pub(super) place: String,
    pub(super) text: String,
}

/// All that the snippets depend on.
pub(super) struct Plan<'a> {
    /// This is where OpenShell reaches Talon.
    pub(super) host: &'a Host,
    pub(super) port: u16,
    pub(super) gateway_id: &'a RuntimeRef,
    pub(super) jwks_url: Option<&'a Url>,
    pub(super) dir: &'a Path,
    pub(super) version: Version,
    pub(super) limit_bytes: u64,
    pub(super) intercepts: bool,
    pub(super) has_websockets: bool,
    /// The setup may come before any valid configuration.
    pub(super) policy: Option<&'a Policy>,
}

#[derive(Clone, Copy)]
struct ProviderAtHost<'a> {
    name: &'a str,
    host: &'a str,
    family: Family,
}

impl Plan<'_> {
    pub(super) fn snippets(&self) -> Vec<Snippet> {
        let snippet = |file_name: &str, place: &str, text| Snippet {
            file_name: file_name.into(),
            place: place.into(),
            text,
        };
        let mut snippets = vec![
            snippet("talon.yaml", "Under `gateway:` in talon.config.yaml", self.talon_block()),
            snippet(
                "gateway.toml",
                "In OpenShell's gateway.toml, then restart the gateway",
                self.registrations(),
            ),
            snippet("sandbox-policy.yaml", "In each sandbox's policy", self.sandbox_policy()),
        ];
        snippets.extend(self.providers().into_iter().filter_map(profile));
        snippets
    }

    fn providers(&self) -> Vec<ProviderAtHost<'_>> {
        let configured = self.policy.iter().flat_map(|policy| &policy.providers);
        let mut providers: Vec<_> = configured
            .map(|(name, provider)| ProviderAtHost {
                name: name.as_str(),
                host: provider.host.as_str(),
                family: provider.family,
            })
            .collect();
        if providers.is_empty() {
            providers.extend(USUAL_PROVIDERS);
        }
        providers
    }

    fn file(&self, name: &str) -> String {
        quoted(self.dir.join(name).display())
    }

    fn talon_block(&self) -> String {
        let Self { port, gateway_id, limit_bytes, .. } = self;
        let certificate = self.file("server.pem");
        let key = self.file("server-key.pem");
        let host = self.host.as_str();
        let address = match host.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() => bracketed(host),
            Ok(IpAddr::V6(_)) => "[::]".into(),
            _ if host == "localhost" => "127.0.0.1".into(),
            _ => "0.0.0.0".into(),
        };
        let keys = match self.jwks_url {
            Some(url) => format!("jwks_url: {}", quoted(url)),
            None => format!("jwks_file: {}", self.file("jwks.json")),
        };
        let audience = Registration::default_audience(NAME);
        let mut block = format!(
            r#"  openshell:
    enabled: true
    listen: "{address}:{port}"
    tls:
      cert_file: {certificate}
      key_file: {key}
    identity:
      issuer: "openshell-gateway:{gateway_id}"
      audience: "{audience}"
      {keys}
    max_payload_bytes: {limit_bytes}
    request_timeout: 10s
    response_governance: {{enabled: true}}
"#
        );
        if self.version.has_hooks_v2() {
            if self.version.has_hooks_v1() {
                block += "    # Use v1 if a middleware with the older hooks, such as openshell/regex, shares a host.\n";
            }
            block += "    http_hooks: v2\n";
        }
        if self.has_websockets {
            block += "    websocket_governance: {enabled: true}\n";
        }
        if self.intercepts {
            block += "    interceptor: {enabled: true, on_bypass: refuse}\n";
        }
        block
    }

    /// The two keys with which every registration reaches Talon.
    fn connection(&self) -> String {
        let host = bracketed(self.host.as_str());
        format!(
            "grpc_endpoint = \"https://{host}:{}\"\ntls_ca_cert_path = {}",
            self.port,
            self.file(CA_FILE)
        )
    }

    fn registrations(&self) -> String {
        let Self { gateway_id, limit_bytes, .. } = self;
        let connection = self.connection();
        let audience = Registration::default_audience(NAME);
        let mut text = format!(
            r#"# The gateway must sign tokens: [openshell.gateway.gateway_jwt], with gateway_id = "{gateway_id}".
[[openshell.supervisor.middleware]]
name = "{NAME}"
{connection}
audience = "{audience}"
# A coding agent sends its whole history, which outgrows 1 MiB and the default of 500ms.
max_payload_bytes = {limit_bytes}
timeout = "10s"
"#
        );
        if self.version.has_binding_policy() {
            let websockets = self.has_websockets.then_some(WEBSOCKET_BINDING);
            let bindings = [REQUEST_BINDING, RESPONSE_BINDING].into_iter().chain(websockets);
            text += &format!(
                "binding_policy = \"exact\"\nbindings = [{}]\n",
                list(bindings.map(quoted))
            );
        }
        if self.intercepts {
            text += &self.interceptor(NAME, "fail_closed", |rpc| rpc.before_commit);
            text += "\n# OpenShell demands that notices after a commit fail open, so they need a registration of their own.";
            let notices = |rpc: &InterceptedRpc| {
                if rpc.after_commit { &[Phase::PostCommit][..] } else { &[] }
            };
            text += &self.interceptor("talon-notices", "fail_open", notices);
        }
        text
    }

    fn interceptor(
        &self,
        name: &str,
        failure_policy: &str,
        phases_of: impl Fn(&InterceptedRpc) -> &'static [Phase],
    ) -> String {
        let connection = self.connection();
        let audience = Interceptor::DEFAULT_AUDIENCE;
        let mut bindings = String::new();
        for rpc in INTERCEPTED_RPCS.iter().filter(|rpc| !phases_of(rpc).is_empty()) {
            let phases = list(phases_of(rpc).iter().map(|phase| quoted(phase_name(*phase))));
            bindings += &format!("  {{ rpc = \"{}\", phases = [{phases}] }},\n", rpc.rpc());
        }
        format!(
            r#"
[[openshell.gateway.interceptors]]
name = "{name}"
{connection}
audience = "{audience}"
timeout = "5s"
failure_policy = "{failure_policy}"
binding_policy = "allowlist"
bindings = [
{bindings}]
"#
        )
    }

    fn sandbox_policy(&self) -> String {
        let servers =
            self.policy.iter().flat_map(|policy| policy.organization.mcp_servers.values());
        let provider_hosts: BTreeSet<_> =
            self.providers().iter().map(|provider| provider.host).collect();
        let mut hosts = provider_hosts.clone();
        let mut endpoints = String::new();
        for host in provider_hosts {
            endpoints += &endpoint(host, 443, "protocol: rest, access: read-write");
            if host == OPENAI_HOST && self.version.keeps_websockets_apart() {
                endpoints += &self.websocket_endpoint();
            }
        }
        for server in servers {
            hosts.insert(server.host.as_str());
            endpoints +=
                &endpoint(server.host.as_str(), server.port, "protocol: rest, access: full");
        }
        let included = list(hosts.iter().map(quoted));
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

    fn websocket_endpoint(&self) -> String {
        if !self.has_websockets {
            return "      # A rest endpoint refuses WebSockets. For those, run the setup with --websockets.\n".into();
        }
        let note = "      # One path has one protocol, so this refuses a POST to /v1/responses.\n";
        note.to_owned()
            + &endpoint(
                OPENAI_HOST,
                443,
                "path: /v1/responses, protocol: websocket, access: read-write",
            )
    }
}

fn endpoint(host: &str, port: u16, more: &str) -> String {
    format!("      - {{host: {}, port: {port}, {more}, enforcement: enforce}}\n", quoted(host))
}

/// OpenShell puts a provider's key only into `Authorization`, unless a profile names another header.
fn profile(provider: ProviderAtHost<'_>) -> Option<Snippet> {
    let ProviderAtHost { name, host, family } = provider;
    let (header, variable) = match family {
        Family::Anthropic => ("x-api-key", "ANTHROPIC_API_KEY"),
        Family::Gemini => ("x-goog-api-key", "GEMINI_API_KEY"),
        Family::Azure => ("api-key", "AZURE_OPENAI_API_KEY"),
        _ => return None,
    };
    let id = format!("talon-{}", name.replace(|mark: char| !mark.is_ascii_alphanumeric(), "-"));
    let file_name = format!("{id}.profile.yaml");
    let endpoint = endpoint(host, 443, "protocol: rest, access: read-write");
    let endpoint = endpoint.trim();
    let text = format!(
        "id: {id}
display_name: {id}
category: inference
credentials:
  - {{name: api_key, env_vars: [{variable}], required: true, auth_style: header, header_name: {header}}}
endpoints:
  {endpoint}
binaries: [/usr/bin/curl] # your agent's program
"
    );
    let place = format!(
        "The key goes into {header} only with this profile: run `openshell provider profile import -f \
         {file_name}`, and create the provider with `--type {id}`"
    );
    Some(Snippet { file_name, place, text })
}
