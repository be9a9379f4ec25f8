//! Accepts HTTP connections, with or without TLS.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::Request;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use talon_config::Tls;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::net::{Connection, Listener};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const HEAD_BYTES_MAX: usize = 128 * 1024;

pub fn tls_acceptor(Tls { cert_file, key_file }: &Tls) -> Result<TlsAcceptor, String> {
    let unreadable =
        |file: &std::path::Path, error| format!("api.tls: cannot read {}: {error}", file.display());
    let chain = CertificateDer::pem_file_iter(cert_file)
        .and_then(Iterator::collect)
        .map_err(|it| unreadable(cert_file, it))?;
    let key = PrivateKeyDer::from_pem_file(key_file).map_err(|it| unreadable(key_file, it))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions();
    let config =
        config.and_then(|config| config.with_no_client_auth().with_single_cert(chain, key));
    Ok(Arc::new(
        config.map_err(|error| {
            format!("api.tls: the certificate and key cannot be used ({error})")
        })?,
    )
    .into())
}

/// Serves until `shutdown`, and then finishes the requests in flight.
pub async fn serve(
    listener: impl Into<Listener>,
    tls: Option<TlsAcceptor>,
    router: Router,
    shutdown: impl Future<Output = ()>,
) {
    let mut listener = listener.into();
    let mut shutdown = std::pin::pin!(shutdown);
    let connections = GracefulShutdown::new();
    loop {
        let socket = tokio::select! {
            socket = listener.accept() => socket,
            () = &mut shutdown => break,
        };
        let (connection, router) = (socket.connection(), router.clone());
        let watcher = connections.watcher();
        match tls.clone() {
            None => tokio::spawn(converse((socket, connection), router, watcher)),
            Some(tls) => tokio::spawn(async move {
                let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket));
                if let Ok(Ok(stream)) = handshake.await {
                    converse((stream, connection), router, watcher).await;
                }
            }),
        };
    }
    drop(listener);
    connections.shutdown().await;
}

async fn converse(
    (stream, connection): (impl AsyncRead + AsyncWrite + Unpin + Send + 'static, Connection),
    router: Router,
    watcher: Watcher,
) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<_>| {
        request.extensions_mut().insert(connection.clone());
        router.call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES_MAX);
    // Otherwise hyper may copy an answer into a buffer of its own, which no share would count.
    http.writev(true);
    // A connection that breaks is its caller's matter.
    watcher.watch(http.serve_connection(TokioIo::new(stream), service)).await.ok();
}
