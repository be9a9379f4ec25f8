//! Validates the settings of the OpenShell listener.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use talon_domain::call::Hooks;
use talon_domain::ids::{Host, ProviderName};
use talon_domain::policy::Provider;

use crate::files::config::{IdentityBlock, OpenShellBlock, TlsBlock};
use crate::files::shared::if_set;
use crate::gateway::GatewayReader;
use crate::urls::secure_url;
use crate::yaml::Document;
use crate::{Identity, KeySource, OpenShell, Problem, Sources, Tls};

impl Sources {
    pub(crate) fn tls(
        &self,
        block: TlsBlock,
        document: &Document,
        key: &str,
    ) -> Result<Option<Tls>, Problem> {
        let path = |path| self.resolve(&document.path, path);
        match (block.cert_file, block.key_file) {
            (Some(cert), Some(key)) => Ok(Some(Tls { cert_file: path(cert), key_file: path(key) })),
            (None, None) => Ok(None),
            _ => Err(document.problem(key, "set both cert_file and key_file")),
        }
    }
}

/// An entry of `OpenShell::own_hosts`, from `host` or `host:port`.
fn own_host(text: &str) -> Option<(Host, Option<u16>)> {
    // A scheme with no default port keeps a port of 80 or 443 as it is written.
    let url =
        url::Url::parse(&format!("talon://{text}")).ok().filter(|url| url.path().is_empty())?;
    Some((Host::normalized(url.host_str()?)?, url.port()))
}

impl GatewayReader<'_> {
    pub(crate) fn problem(&self, key: &str, message: &str) -> Problem {
        self.document.problem(&format!("gateway.openshell.{key}"), message)
    }

    fn path(&self, path: PathBuf) -> PathBuf {
        self.sources.resolve(&self.document.path, path)
    }

    pub(crate) fn openshell(&self, block: OpenShellBlock) -> Result<OpenShell, Problem> {
        let address = block.listen.as_deref().and_then(|listen| listen.rsplit_once(':'));
        let Some((host, port)) = address.filter(|(_, port)| port.parse::<u16>().is_ok()) else {
            return Err(self.problem("listen", "expected host:port, such as 127.0.0.1:50051"));
        };
        let tls = self.sources.tls(block.tls, self.document, "gateway.openshell.tls")?;
        if tls.is_none() && !block.allow_insecure_transport {
            return Err(self
                .problem("tls", "set cert_file and key_file; `talon openshell setup` makes them"));
        }
        let own_hosts: Option<_> =
            block.self_destination.hosts.iter().map(|host| own_host(host)).collect();
        let own_hosts = own_hosts
            .ok_or_else(|| self.problem("self_destination.hosts", "expected host or host:port"))?;
        let assertion_lifetime =
            block.self_destination.assertion_ttl.map_or(Duration::from_secs(60), |span| span.0);
        if assertion_lifetime.is_zero() || assertion_lifetime > Duration::from_secs(300) {
            return Err(self.problem(
                "self_destination.assertion_ttl",
                "expected more than 0, and at most 5m",
            ));
        }
        let max_payload_bytes = block.max_payload_bytes.unwrap_or(OpenShell::PAYLOAD_BYTES_MAX);
        if !(1..=OpenShell::PAYLOAD_BYTES_MAX).contains(&max_payload_bytes) {
            return Err(self.problem("max_payload_bytes", "expected 1 to 4194304"));
        }
        let request_timeout = block.request_timeout.map_or(Duration::from_secs(10), |span| span.0);
        if !(Duration::from_millis(10)..=Duration::from_secs(30)).contains(&request_timeout) {
            return Err(self.problem("request_timeout", "expected 10ms to 30s"));
        }
        let identity = self.identity(block.identity)?;
        Ok(OpenShell {
            // `:50051` is Go's way to say every interface.
            listen: format!("{}:{port}", if_set(host).unwrap_or("0.0.0.0")),
            tls,
            interceptor: self.interceptor(block.interceptor, &identity.audience)?,
            identity,
            name: block.middleware_name.unwrap_or_else(|| "talon".parse().expect("a valid name")),
            max_payload_bytes,
            request_timeout,
            own_hosts,
            assertion_lifetime,
            hooks: Hooks {
                responses: block.response_governance.enabled,
                websockets: block.websocket_governance.enabled,
                // Each call says this for itself, by the hook that it comes through.
                holds_streams: false,
            },
            http_hooks: block.http_hooks,
        })
    }

    /// A sandbox's request names a host and no provider, so two providers at one host cannot be told apart.
    pub(crate) fn warn_of_shared_hosts(&mut self, providers: &BTreeMap<ProviderName, Provider>) {
        let mut first_at_host = BTreeMap::new();
        for (name, provider) in providers {
            let first = *first_at_host.entry(&provider.host).or_insert(name);
            if first != name {
                let key = format!("gateway.providers.{name}");
                self.warn(&key, format!("{first} has its host, so a sandbox's calls are denied"));
            }
        }
    }

    fn identity(&self, block: IdentityBlock) -> Result<Identity, Problem> {
        for (key, text) in
            [("identity.issuer", &block.issuer), ("identity.audience", &block.audience)]
        {
            if !(1..=256).contains(&text.len()) {
                return Err(self.problem(key, "required, with at most 256 characters"));
            }
        }
        let keys = match (block.jwks_url, block.jwks_file) {
            (None, Some(file)) => KeySource::File(self.path(file)),
            // A host still to be filled in, such as `<gateway>`, fails when it is fetched.
            (Some(url), None) if url.starts_with("https://") || secure_url(&url).is_some() => {
                KeySource::Url { url, ca_file: block.jwks_ca_file.map(|file| self.path(file)) }
            }
            (Some(_), None) => {
                return Err(
                    self.problem("identity.jwks_url", "expected https, or http on loopback")
                );
            }
            _ => return Err(self.problem("identity", "set exactly one of jwks_url and jwks_file")),
        };
        Ok(Identity { issuer: block.issuer.into(), audience: block.audience.into(), keys })
    }
}
