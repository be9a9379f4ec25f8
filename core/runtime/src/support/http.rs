//! Outgoing HTTP, apart from model calls.

use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use hyper::Uri;
use reqwest::header::HeaderValue;
use reqwest::{Certificate, Client, ClientBuilder, Proxy, Response, Url};
use talon_log::LogError;

use super::connect_error::ConnectError;
use super::egress::Egress;
use super::proxies::{EgressProxy, is_secure};
use crate::error::Fault;

pub(crate) const TALON_USER_AGENT: HeaderValue =
    HeaderValue::from_static(concat!("talon/", env!("CARGO_PKG_VERSION")));
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// The rest of a longer answer is not read.
const ANSWER_BYTES_MAX: usize = 64 * 1024;

/// A client for `url` that uses no proxy and follows no redirect. It trusts `ca_file` alone if
/// there is one.
pub fn http_client(url: &str, ca_file: Option<&Path>) -> Result<ClientBuilder, Fault> {
    Ok(match ca_file {
        Some(path) => direct_client().tls_certs_only(certificates_in(path)?),
        // A machine may have no system roots, and plain HTTP needs none.
        None if url.starts_with("http://") => direct_client().tls_certs_only([]),
        None => direct_client(),
    })
}

fn direct_client() -> ClientBuilder {
    ClientBuilder::new()
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .user_agent(TALON_USER_AGENT)
}

fn certificates_in(path: &Path) -> Result<Vec<Certificate>, Fault> {
    let pem = std::fs::read(path).map_err(LogError::io(path))?;
    let (pem, ..) = encoding_rs::UTF_8.decode(&pem);
    match Certificate::from_pem_bundle(pem.as_bytes()) {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(Fault::Key(format!("{} does not hold PEM certificates", path.display()))),
    }
}

/// A client that gives each request a connection of its own. A reused one can fail after the request
/// is written, which could not be told from a request that never left.
#[derive(Clone)]
pub(crate) struct OnceOnlyClient {
    pub(crate) http: Client,
    proxy: Option<EgressProxy>,
}

impl OnceOnlyClient {
    /// Says why a request of this client made no connection.
    pub(crate) fn explain(&self, error: &reqwest::Error) -> ConnectError {
        ConnectError::from_client(error, self.proxy.as_ref())
    }
}

/// Each client is made when it is first used, since reading the system's roots takes a while.
#[derive(Default)]
pub(super) struct OnceOnlyClients {
    plain: OnceLock<OnceOnlyClient>,
    secure: OnceLock<OnceOnlyClient>,
    plain_by_proxy: OnceLock<OnceOnlyClient>,
    secure_by_proxy: OnceLock<OnceOnlyClient>,
}

impl Egress {
    /// A client for the host of `url` alone, which follows no redirect. If there is a `ca_file`, it
    /// trusts that and no other root.
    pub fn http_client(&self, url: &str, ca_file: Option<&Path>) -> Result<ClientBuilder, Fault> {
        let unusable = |error: ConnectError| Fault::Unacceptable {
            code: "connection_failed",
            message: error.to_string(),
        };
        let origin = origin_of(url).map_err(unusable)?;
        let proxy = self.proxies.for_uri(&origin).map_err(unusable)?;
        let builder = through(proxy).map_err(unusable)?;
        match ca_file {
            Some(path) => Ok(builder.tls_certs_only(certificates_in(path)?)),
            None => self.with_roots(builder, &origin, proxy).map_err(unusable),
        }
    }

    /// A client for the host of `url` alone, which never sends a request twice.
    pub(crate) fn once_only_client(&self, url: &str) -> Result<OnceOnlyClient, ConnectError> {
        let origin = origin_of(url)?;
        let proxy = self.proxies.for_uri(&origin)?;
        let made = match (is_secure(&origin), proxy) {
            (false, None) => &self.once_only.plain,
            (true, None) => &self.once_only.secure,
            (false, Some(_)) => &self.once_only.plain_by_proxy,
            (true, Some(_)) => &self.once_only.secure_by_proxy,
        };
        if let Some(client) = made.get() {
            return Ok(client.clone());
        }
        let http = self
            .with_roots(through(proxy)?, &origin, proxy)?
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_max_idle_per_host(0)
            .retry(reqwest::retry::never())
            .build()
            .map_err(ConnectError::other)?;
        Ok(made.get_or_init(|| OnceOnlyClient { http, proxy: proxy.cloned() }).clone())
    }

    /// Says why a request to `url`, of a client from [`http_client`](Self::http_client), got no answer.
    pub(crate) fn explain(&self, url: &str, error: &reqwest::Error) -> ConnectError {
        let proxy = origin_of(url).and_then(|origin| self.proxies.for_uri(&origin));
        match proxy {
            Ok(proxy) => ConnectError::from_client(error, proxy),
            Err(error) => error,
        }
    }

    fn with_roots(
        &self,
        builder: ClientBuilder,
        origin: &Uri,
        proxy: Option<&EgressProxy>,
    ) -> Result<ClientBuilder, ConnectError> {
        if is_secure(origin) || proxy.is_some_and(|proxy| is_secure(&proxy.uri)) {
            Ok(builder.tls_backend_preconfigured(self.tls_config()?))
        } else {
            // A machine may have no system roots, and plain HTTP needs none.
            Ok(builder.tls_certs_only([]))
        }
    }
}

/// The host is read as reqwest will read it, so that `127.1` is known for loopback too.
fn origin_of(url: &str) -> Result<Uri, ConnectError> {
    let url = Url::parse(url).map_err(ConnectError::other)?;
    url.origin().ascii_serialization().parse().map_err(ConnectError::other)
}

fn through(proxy: Option<&EgressProxy>) -> Result<ClientBuilder, ConnectError> {
    let Some(proxy) = proxy else { return Ok(direct_client()) };
    let mut rule = Proxy::all(proxy.uri.to_string()).map_err(ConnectError::other)?;
    if let Some(authorization) = &proxy.authorization {
        rule = rule.custom_http_auth(authorization.clone());
    }
    Ok(direct_client().proxy(rule))
}

/// Reads an answer that is expected to be short.
pub(crate) async fn start_of_body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut body = Vec::new();
    while body.len() <= ANSWER_BYTES_MAX
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(body)
}
