//! The HTTP client for model calls. It is hyper's own, without the layers of a general client, and it
//! follows no redirect and never sends a request twice.

use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::http::uri::Scheme;
use hyper::{Request, Response, Uri};
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustls_platform_verifier::BuilderVerifierExt;
use talon_domain::call::Ending;
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore};
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder};

/// This is shorter than most servers keep a connection, so that few requests meet a closed one.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// A model can think for minutes. Probes keep a firewall from forgetting the connection meanwhile.
const KEEPALIVE: Duration = Duration::from_secs(15);
const KEEPALIVE_PROBES: u32 = 3;
/// A connection fails once what was sent on it has gone unacknowledged for this long.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_MAX: Duration = Duration::from_secs(30);

pub(crate) type ProviderRequest = Request<Full<Bytes>>;
pub(crate) type ProviderResponse = Response<Incoming>;

type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;
type PooledClient = Client<Connector, Full<Bytes>>;

/// Keeps connections to providers open between calls.
pub(crate) struct ProviderClient {
    /// This covers the lookup of the name and the TLS handshake too.
    pub(crate) connect_timeout: Duration,
    /// The limit holds for each host.
    pub(crate) idle_connections_max: usize,
    plain: OnceLock<PooledClient>,
    /// It is made when it is first used, since reading the system's root certificates takes a while,
    /// and a machine that only speaks plain HTTP may have none.
    secure: OnceLock<PooledClient>,
}

impl ProviderClient {
    pub(crate) fn new(connect_timeout: Duration, idle_connections_max: usize) -> Self {
        Self {
            connect_timeout,
            idle_connections_max,
            plain: OnceLock::new(),
            secure: OnceLock::new(),
        }
    }

    /// Gives the head of the reply. An error says whether the request can have left.
    pub(crate) async fn send(&self, request: ProviderRequest) -> Result<ProviderResponse, Ending> {
        let is_secure = request.uri().scheme() == Some(&Scheme::HTTPS);
        let client = self.client(is_secure).or(Err(Ending::NotSent))?;
        match client.request(request).await {
            Ok(response) => Ok(response),
            Err(error) if error.is_connect() => Err(Ending::NotSent),
            Err(_) => Err(Ending::ConnectionLost),
        }
    }

    fn client(&self, is_secure: bool) -> Result<&PooledClient, rustls::Error> {
        let made = if is_secure { &self.secure } else { &self.plain };
        if let Some(client) = made.get() {
            return Ok(client);
        }
        let connector = tcp_connector(self.connect_timeout);
        let connector = HttpsConnector::from((connector, tls_config(is_secure)?));
        let connector = ServiceBuilder::new().timeout(self.connect_timeout).service(connector);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(self.idle_connections_max)
            .build(Connector::new(connector));
        Ok(made.get_or_init(|| client))
    }
}

fn tcp_connector(timeout: Duration) -> HttpConnector {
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

/// Trusts the system's root certificates, or none if `is_secure` says that TLS will not be used.
fn tls_config(is_secure: bool) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?;
    let builder = if is_secure {
        builder.with_platform_verifier()?
    } else {
        builder.with_root_certificates(RootCertStore::empty())
    };
    let mut config = builder.with_no_client_auth();
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

/// Gives the next bytes of a reply's body, or `None` at its end.
pub(crate) async fn next_chunk(response: &mut ProviderResponse) -> Result<Option<Bytes>, Ending> {
    while let Some(frame) = response.body_mut().frame().await {
        // A frame that is no data is a trailer, which no provider's API has.
        if let Ok(chunk) = frame.or(Err(Ending::ConnectionLost))?.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}
