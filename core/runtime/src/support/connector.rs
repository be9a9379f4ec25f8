//! Opens the connections of model calls: directly, through a proxy's tunnel, or to a proxy that
//! forwards plain HTTP.

use std::sync::Arc;
use std::time::Duration;

use hyper::Uri;
use hyper::header::{HeaderMap, USER_AGENT};
use hyper::rt::{Read, Write};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt, service_fn};

use super::connect_error::ConnectError;
use super::egress::Egress;
use super::http::TALON_USER_AGENT;
use super::proxies::{EgressProxy, is_secure};
use super::read_to_end::ReadToEnd;

/// A model can think for minutes. Probes keep a firewall from forgetting the connection meanwhile.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
/// A connection fails once what was sent on it has gone unacknowledged for this long.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_MAX: Duration = Duration::from_secs(30);

pub(super) type Connector<Stream> = BoxCloneSyncService<Uri, Stream, BoxError>;
pub(super) type PlainStream = TokioIo<TcpStream>;
/// A connection to a host, or to a proxy. Only the latter can have TLS of its own.
type FirstHop = MaybeHttpsStream<PlainStream>;
pub(super) type SecureStream = MaybeHttpsStream<ReadToEnd<FirstHop>>;
pub(super) type ForwardedStream = Box<dyn ToForwardingProxy>;

/// A connection on which hyper writes each request's whole URL, as a forwarding proxy needs it.
pub(super) trait ToForwardingProxy: Read + Write + Send + Unpin {}

impl ToForwardingProxy for FirstHop {}

impl Connection for ForwardedStream {
    fn connected(&self) -> Connected {
        Connected::new().proxy(true)
    }
}

/// Connects straight to an `http` URL's host.
pub(super) fn plain(timeout: Duration) -> Connector<PlainStream> {
    within(timeout, tcp(timeout))
}

/// Connects to the proxy, whichever `http` URL is asked for.
pub(super) fn forwarding(
    egress: &Egress,
    proxy: &EgressProxy,
    timeout: Duration,
) -> Result<Connector<ForwardedStream>, ConnectError> {
    let to_proxy = if is_secure(&proxy.uri) {
        Connector::new(HttpsConnector::from((tcp(timeout), egress.tls_config()?)))
    } else {
        Connector::new(tcp(timeout).map_response(FirstHop::Http).map_err(BoxError::from))
    };
    let proxy_uri = proxy.uri.clone();
    let connector = to_proxy
        .map_request(move |_: Uri| proxy_uri.clone())
        .map_response(|stream| Box::new(stream) as ForwardedStream);
    Ok(within(timeout, connector))
}

/// Connects to an `https` URL's host, through the tunnel of its proxy if it has one.
pub(super) fn secure(
    egress: &Arc<Egress>,
    timeout: Duration,
) -> Result<Connector<SecureStream>, ConnectError> {
    let mut tls = egress.tls_config()?;
    // A proxy is offered no protocol, since the tunnel is asked for in HTTP/1.1.
    let to_proxy = HttpsConnector::from((tcp(timeout), tls.clone()));
    if !egress.network.http1_only {
        tls.alpn_protocols.push(b"h2".to_vec());
    }
    tls.alpn_protocols.push(b"http/1.1".to_vec());

    let egress = egress.clone();
    let first_hop = service_fn(move |uri: Uri| {
        let egress = egress.clone();
        let to_proxy = to_proxy.clone();
        async move {
            let stream = match egress.proxies.for_uri(&uri)? {
                Some(proxy) => tunnel(proxy, to_proxy).oneshot(uri).await?,
                None => FirstHop::Http(tcp(timeout).oneshot(uri).await?),
            };
            Ok::<_, BoxError>(ReadToEnd(stream))
        }
    });
    Ok(within(timeout, HttpsConnector::from((first_hop, tls))))
}

fn tunnel<C>(proxy: &EgressProxy, to_proxy: C) -> Tunnel<C> {
    let headers = HeaderMap::from_iter([(USER_AGENT, TALON_USER_AGENT)]);
    let tunnel = Tunnel::new(proxy.uri.clone(), to_proxy).with_headers(headers);
    match &proxy.authorization {
        Some(authorization) => tunnel.with_auth(authorization.clone()),
        None => tunnel,
    }
}

/// The time covers the lookup of the name, the tunnel and the TLS handshake.
fn within<C>(timeout: Duration, connector: C) -> Connector<C::Response>
where
    C: Service<Uri, Error: Into<BoxError>, Future: Send> + Clone + Send + Sync + 'static,
{
    Connector::new(ServiceBuilder::new().timeout(timeout).service(connector))
}

fn tcp(timeout: Duration) -> HttpConnector {
    let mut connector = HttpConnector::new();
    // hyper divides this time among a host's addresses, so one that is silent cannot use it all up.
    connector.set_connect_timeout(Some(timeout));
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    connector.set_keepalive_interval(Some(KEEPALIVE));
    connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    #[cfg(target_os = "linux")]
    connector.set_tcp_user_timeout(Some(UNACKNOWLEDGED_MAX));
    connector
}
