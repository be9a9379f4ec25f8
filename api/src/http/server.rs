//! Accepts HTTP connections, with or without TLS.

use std::path::Path;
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
/// This is also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
const HEAD_BYTES_MAX: usize = 128 * 1024;

/// Reads the certificate and key of `api.tls`. The error is a message for the operator.
pub fn tls_acceptor(tls: &Tls) -> Result<TlsAcceptor, String> {
    let unreadable =
        |file: &Path, error| format!("api.tls: cannot read {}: {error}", file.display());
    let unusable = |error| format!("api.tls: the certificate and key cannot be used ({error})");
    let chain = CertificateDer::pem_file_iter(&tls.cert_file)
        .and_then(Iterator::collect)
        .map_err(|error| unreadable(&tls.cert_file, error))?;
    let key = PrivateKeyDer::from_pem_file(&tls.key_file)
        .map_err(|error| unreadable(&tls.key_file, error))?;
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .map_err(unusable)?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(unusable)?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

/// Serves HTTP/1.1 until `shutdown`, and then finishes the requests in flight.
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
        let connection = socket.connection();
        let router = router.clone();
        let watcher = connections.watcher();
        match tls.clone() {
            None => tokio::spawn(serve_connection(socket, connection, router, watcher)),
            Some(tls) => tokio::spawn(async move {
                let handshake = tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket));
                if let Ok(Ok(stream)) = handshake.await {
                    serve_connection(stream, connection, router, watcher).await;
                }
            }),
        };
    }
    drop(listener);
    connections.shutdown().await;
}

/// Answers the requests of one connection, and gives each the [`Connection`] as an extension.
async fn serve_connection(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    connection: Connection,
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
