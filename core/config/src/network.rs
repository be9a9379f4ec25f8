//! The `network:` block: how Talon's own requests leave this machine.

use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::str::FromStr;

use ipnet::IpNet;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::encoding::is_default;
use url::{Host, Url};

use crate::files::config::NetworkBlock;
use crate::yaml::Document;
use crate::{Problem, Sources, Watched};

const PROXY_URL_BYTES_MAX: usize = 2048;
const NO_PROXY_ENTRIES_MAX: usize = 1024;
const CA_FILE_BYTES_MAX: u64 = 1024 * 1024;

/// How this node's requests leave it. The default follows the environment and trusts the system's roots.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Network {
    #[serde(skip_serializing_if = "is_default")]
    pub proxy: ProxyChoice,
    /// The hosts that are reached without the proxy.
    #[serde(skip_serializing_if = "is_default")]
    pub no_proxy: Vec<NoProxyEntry>,
    /// The certificates, in DER, that are trusted besides the system's.
    #[serde(skip_serializing_if = "is_default")]
    pub extra_roots: Vec<ByteBuf>,
    /// Providers are not offered HTTP/2.
    #[serde(skip_serializing_if = "is_default")]
    pub http1_only: bool,
}

/// Which egress proxy requests go through.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProxyChoice {
    /// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` decide. Their values are never stored.
    #[default]
    Environment,
    /// No proxy is used, whatever the environment says.
    Direct,
    Url(ProxyUrl),
}

/// An egress proxy's URL, which may hold a user name and a password. It prints without them.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProxyUrl(Url);

impl ProxyUrl {
    /// The whole URL. It must go nowhere but to the proxy.
    pub fn with_credentials(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for ProxyUrl {
    type Err = &'static str;

    /// A URL with no scheme is taken for `http`, as other programs take it.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected an http or https proxy with no path, such as \
            http://proxy.example.com:3128; percent-encode any `/`, `?` or `#` in a password";
        let text = text.trim();
        if text.len() > PROXY_URL_BYTES_MAX {
            return Err("expected a URL of at most 2048 bytes");
        }
        let scheme = if text.contains("://") { "" } else { "http://" };
        let url = Url::parse(&format!("{scheme}{text}")).or(Err(EXPECTED))?;
        // With one of those signs in a password, a part of it would be read as the host.
        let ends_with_host = url.path() == "/" && url.query().is_none() && url.fragment().is_none();
        if !matches!(url.scheme(), "http" | "https") || !ends_with_host {
            return Err(EXPECTED);
        }
        Ok(Self(url))
    }
}

impl fmt::Display for ProxyUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.origin().ascii_serialization())
    }
}

impl fmt::Debug for ProxyUrl {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// One entry of `network.no_proxy` or of `NO_PROXY`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoProxyEntry {
    /// A domain with its subdomains, an IP address, a range of addresses, or `*` for every host.
    pub hosts: String,
    /// `None` stands for every port.
    pub port: Option<u16>,
}

impl FromStr for NoProxyEntry {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a domain or an IP address with an optional port, \
            a range such as 10.0.0.0/8, or *";
        if text == "*" || text.parse::<IpNet>().is_ok() || text.parse::<IpAddr>().is_ok() {
            return Ok(Self { hosts: text.into(), port: None });
        }
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => {
                (host, Some(port.parse().or(Err(EXPECTED))?))
            }
            _ => (text, None),
        };
        let host = host.strip_prefix("*.").unwrap_or(host).trim_matches('.');
        let hosts = match Host::parse(host).or(Err(EXPECTED))? {
            Host::Domain(name) if name.contains(['*', ',']) => return Err(EXPECTED),
            Host::Domain(name) => name,
            Host::Ipv4(address) => address.to_string(),
            Host::Ipv6(address) => address.to_string(),
        };
        Ok(Self { hosts, port })
    }
}

impl Sources {
    /// Reads the `network:` block alone, for a command that needs no policy.
    pub fn network(&self) -> Result<Network, Problem> {
        let (file, document) = self.read_config_file()?;
        self.read_network(file.network, &document, &mut Watched::default())
    }

    pub(crate) fn read_network(
        &self,
        block: NetworkBlock,
        document: &Document,
        watched: &mut Watched,
    ) -> Result<Network, Problem> {
        let proxy = match block.proxy_url.as_deref() {
            None => ProxyChoice::Environment,
            Some("none") => ProxyChoice::Direct,
            Some(url) => {
                let url = url.parse().map_err(|why| document.problem("network.proxy_url", why))?;
                ProxyChoice::Url(url)
            }
        };
        let mut extra_roots = Vec::new();
        if let Some(ca_file) = block.ca_file {
            let path = self.resolve(&self.config_file, ca_file);
            watched.files.push(path.clone());
            extra_roots =
                read_roots(&path).map_err(|why| document.problem("network.ca_file", why))?;
        }
        Ok(Network {
            proxy,
            no_proxy: no_proxy(&block.no_proxy, document)?,
            extra_roots,
            http1_only: block.http2 == Some(false),
        })
    }
}

fn no_proxy(written: &[String], document: &Document) -> Result<Vec<NoProxyEntry>, Problem> {
    if written.len() > NO_PROXY_ENTRIES_MAX {
        let limit = format!("at most {NO_PROXY_ENTRIES_MAX} entries");
        return Err(document.problem("network.no_proxy", limit));
    }
    let mut entries = Vec::new();
    for (at, text) in written.iter().enumerate() {
        let key = format!("network.no_proxy.{at}");
        entries.push(text.parse().map_err(|why| document.problem(&key, why))?);
    }
    Ok(entries)
}

fn read_roots(path: &Path) -> Result<Vec<ByteBuf>, String> {
    let shown = path.display();
    let unreadable = |cause| format!("cannot read {shown}: {cause}");
    let file = path.metadata().map_err(unreadable)?;
    if !file.is_file() || file.len() > CA_FILE_BYTES_MAX {
        return Err(format!("{shown} is not a file of at most 1 MiB"));
    }
    let pem = std::fs::read(path).map_err(unreadable)?;
    let (pem, ..) = encoding_rs::UTF_8.decode(&pem);
    let damaged = || format!("{shown} holds a certificate that cannot be read");
    let mut roots = Vec::new();
    for certificate in CertificateDer::pem_slice_iter(pem.as_bytes()) {
        let certificate = certificate.map_err(|_| damaged())?;
        roots.push(ByteBuf::from(certificate.to_vec()));
        RootCertStore::empty().add(certificate).map_err(|_| damaged())?;
    }
    if roots.is_empty() {
        return Err(format!("{shown} holds no certificate in PEM"));
    }
    Ok(roots)
}
