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

#[cfg(test)]
mod tests {
    use super::*;

    const BOTH: [(&str, &str); 2] = [("HTTP_PROXY", "plain:1"), ("HTTPS_PROXY", "secure:2")];

    /// Gives the proxy's host, `direct`, or the error. Nothing is dialled.
    fn way(network: &Network, variables: &[(&str, &str)], url: &str) -> String {
        let environment = |wanted: &str| {
            variables.iter().find(|(name, _)| *name == wanted).map(|(_, value)| value.to_string())
        };
        match Proxies::new(network, environment).for_uri(&url.parse().unwrap()) {
            Ok(Some(proxy)) => proxy.uri.host().unwrap().into(),
            Ok(None) => "direct".into(),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn each_scheme_has_its_variable_in_either_case() {
        let cases: [(&[_], _, _); _] = [
            (&BOTH, "http://a.test", "plain"),
            (&BOTH, "https://a.test", "secure"),
            (&BOTH[..1], "https://a.test", "direct"),
            (&[("https_proxy", "lower"), ("HTTPS_PROXY", "upper")], "https://a.test", "lower"),
            (&[("https_proxy", " "), ("HTTPS_PROXY", "upper")], "https://a.test", "upper"),
            (&[("http_proxy", "https://u:p@ss@tls/")], "http://a.test", "tls"),
        ];
        for (variables, url, expected) in cases {
            assert_eq!(way(&Network::default(), variables, url), expected, "{variables:?} {url}");
        }
    }

    #[test]
    fn loopback_and_link_local_hosts_never_go_through_a_proxy() {
        let local = "localhost LOCALHOST. app.localhost 127.0.0.1 127.9.9.9 0.0.0.0 169.254.1.1 \
            [::1] [::] [fe80::1] [::ffff:127.0.0.1] [::ffff:a9fe:101]";
        for host in local.split(' ') {
            assert_eq!(way(&Network::default(), &BOTH, &format!("http://{host}:81")), "direct");
        }
        for host in ["notlocalhost", "localhost.test", "127.0.0.1.test", "10.0.0.1", "[fd00::1]"] {
            assert_eq!(way(&Network::default(), &BOTH, &format!("http://{host}")), "plain");
        }
    }

    #[test]
    fn no_proxy_takes_domains_addresses_ranges_and_ports() {
        let cases = [
            ("a.test", "API.a.test", "direct"),
            (".a.test", "a.test", "direct"),
            ("*.A.test", "api.a.test", "direct"),
            ("a.test", "extra.test", "secure"),
            ("<local>, b.test a.test", "a.test", "direct"),
            ("a.test:443", "a.test", "direct"),
            ("a.test:443", "a.test:8443", "secure"),
            ("10.0.0.0/8", "10.1.2.3", "direct"),
            ("10.0.0.0/8", "11.1.2.3", "secure"),
            ("fd00::1", "[fd00::1]", "direct"),
            ("[fd00::1]:8443", "[fd00::1]:8443", "direct"),
            ("*", "10.1.2.3", "direct"),
            ("*", "a.test", "direct"),
            (",,.", "a.test", "secure"),
        ];
        for (list, host, expected) in cases {
            let variables = [BOTH[1], ("NO_PROXY", list)];
            let found = way(&Network::default(), &variables, &format!("https://{host}"));
            assert_eq!(found, expected, "{list} {host}");
        }
    }

    #[test]
    fn the_setting_replaces_the_variables() {
        let variables = [BOTH[1], ("no_proxy", "a.test")];
        let mut network =
            Network { no_proxy: vec!["b.test".parse().unwrap()], ..Network::default() };
        let ways = |network: &Network| {
            ["a", "b", "c"].map(|name| way(network, &variables, &format!("https://{name}.test")))
        };
        assert_eq!(ways(&network), ["direct", "direct", "secure"]);
        network.proxy = ProxyChoice::Url("set:3".parse().unwrap());
        assert_eq!(ways(&network), ["set", "direct", "set"]);
        network.proxy = ProxyChoice::Direct;
        assert_eq!(ways(&network), ["direct"; 3]);
    }

    #[test]
    fn a_variable_that_cannot_be_used_fails_what_needs_it_and_is_not_repeated() {
        for value in
            ["socks5://u:hunter2@p:1", "http://hunter2:1/x@p", "http://u:hunter2@", "\u{fffd}"]
        {
            let variables = [("HTTPS_PROXY", value)];
            let error = way(&Network::default(), &variables, "https://a.test");
            assert!(error.starts_with("proxy: HTTPS_PROXY cannot be used"), "{error}");
            assert!(!error.contains("hunter2"), "{error}");
            assert_eq!(way(&Network::default(), &variables, "https://localhost"), "direct");
        }
    }
}
