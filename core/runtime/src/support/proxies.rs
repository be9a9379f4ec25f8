//! Chooses the egress proxy for a URL, from the settings or from the environment.

use std::collections::BTreeMap;
use std::fmt;
use std::net::IpAddr;

use hyper::Uri;
use hyper::header::HeaderValue;
use hyper::http::uri::Scheme;
use hyper_util::client::proxy::matcher::Matcher;
use talon_config::{Network, NoProxyEntry, ProxyChoice, ProxyUrl};
use talon_domain::call::ConnectFailure;

use super::connect_error::ConnectError;

/// A proxy that requests leave through. It prints without its credentials.
#[derive(Clone)]
pub(super) struct EgressProxy {
    /// It holds no credentials.
    pub(super) uri: Uri,
    /// The value of `Proxy-Authorization`.
    pub(super) authorization: Option<HeaderValue>,
    /// The setting or the variable that names the proxy.
    named_by: &'static str,
}

impl EgressProxy {
    /// An error is kept for each request that needs the proxy, so that none goes around it.
    fn parse(url: &str, named_by: &'static str) -> Result<Self, ConnectError> {
        let unusable = |why: &str| {
            let detail = format_args!("{named_by} cannot be used: {why}");
            ConnectError::new(ConnectFailure::Proxy, detail)
        };
        let url: ProxyUrl = url.parse().map_err(unusable)?;
        // The matcher takes the URL apart, and encodes its credentials.
        let matcher = Matcher::builder().all(url.with_credentials()).build();
        let parts = matcher.intercept(&Uri::from_static("http://any"));
        let parts = parts.ok_or_else(|| unusable("it is not a URL"))?;
        Ok(Self { uri: parts.uri().clone(), authorization: parts.basic_auth().cloned(), named_by })
    }
}

impl fmt::Display for EgressProxy {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address = self.uri.to_string();
        write!(formatter, "the proxy {} from {}", address.trim_end_matches('/'), self.named_by)
    }
}

/// The proxy for each scheme, and the hosts that are reached without it.
pub(super) struct Proxies {
    for_http: Option<Result<EgressProxy, ConnectError>>,
    for_https: Option<Result<EgressProxy, ConnectError>>,
    /// Each matcher intercepts all but the hosts that are listed for its port. `None` is every port.
    no_proxy: BTreeMap<Option<u16>, Matcher>,
}

impl Proxies {
    /// `environment` gives a variable's value.
    pub(super) fn new(network: &Network, environment: impl Fn(&str) -> Option<String>) -> Self {
        // The name in lower case comes first, as it does for curl and for Python.
        let first_set = |names: [&'static str; 2]| {
            let mut set = names.into_iter().filter_map(|name| Some((name, environment(name)?)));
            set.find(|(_, value)| !value.trim().is_empty())
        };
        let proxy_in = |names| first_set(names).map(|(name, url)| EgressProxy::parse(&url, name));
        let mut for_http = None;
        let mut for_https = None;
        let mut no_proxy = network.no_proxy.clone();
        match &network.proxy {
            ProxyChoice::Direct => {}
            ProxyChoice::Url(url) => {
                for_http = Some(EgressProxy::parse(url.with_credentials(), "network.proxy_url"));
                for_https = for_http.clone();
            }
            ProxyChoice::Environment => {
                for_http = proxy_in(["http_proxy", "HTTP_PROXY"]);
                for_https = proxy_in(["https_proxy", "HTTPS_PROXY"]);
                let (_, list) = first_set(["no_proxy", "NO_PROXY"]).unwrap_or_default();
                // Other programs share the variable, so an entry that only they understand is skipped.
                no_proxy.extend(list.split([',', ' ']).filter_map(|entry| entry.parse().ok()));
            }
        }
        Self { for_http, for_https, no_proxy: matchers_by_port(&no_proxy) }
    }

    /// Gives `None` for a URL that is reached directly.
    pub(super) fn for_uri(&self, uri: &Uri) -> Result<Option<&EgressProxy>, ConnectError> {
        let is_secure = is_secure(uri);
        let Some(proxy) = (if is_secure { &self.for_https } else { &self.for_http }) else {
            return Ok(None);
        };
        let port = uri.port_u16().unwrap_or(if is_secure { 443 } else { 80 });
        let mut matchers = [None, Some(port)].into_iter().filter_map(|key| self.no_proxy.get(&key));
        let is_listed = matchers.any(|matcher| matcher.intercept(uri).is_none());
        if is_listed || uri.host().is_none_or(is_local) {
            return Ok(None);
        }
        proxy.as_ref().map(Some).map_err(ConnectError::clone)
    }
}

pub(super) fn is_secure(uri: &Uri) -> bool {
    uri.scheme() == Some(&Scheme::HTTPS)
}

fn matchers_by_port(entries: &[NoProxyEntry]) -> BTreeMap<Option<u16>, Matcher> {
    let mut lists = BTreeMap::<_, Vec<&str>>::new();
    for NoProxyEntry { hosts, port } in entries {
        // The matcher's own `*` covers only names.
        let hosts = if hosts == "*" { "*,0.0.0.0/0,::/0" } else { hosts };
        lists.entry(*port).or_default().push(hosts);
    }
    let matcher = |list: Vec<&str>| Matcher::builder().all("http://any").no(list.join(",")).build();
    lists.into_iter().map(|(port, list)| (port, matcher(list))).collect()
}

/// Whether the host is this machine or on its link. To a proxy, it would mean another one.
fn is_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse().map(|address: IpAddr| address.to_canonical()) {
        Ok(IpAddr::V4(address)) => {
            address.is_loopback() || address.is_link_local() || address.is_unspecified()
        }
        Ok(IpAddr::V6(address)) => {
            address.is_loopback() || address.is_unicast_link_local() || address.is_unspecified()
        }
        Err(_) => {
            let last_label = host.trim_end_matches('.').rsplit('.').next();
            last_label.is_some_and(|label| label.eq_ignore_ascii_case("localhost"))
        }
    }
}
