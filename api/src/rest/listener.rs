//! Accepts HTTP connections, with or without TLS.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use talon_config::Tls;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Also how long an idle connection is kept.
const HEAD_TIMEOUT: Duration = Duration::from_secs(120);
/// Past this, a new one is closed at once.
const CONNECTIONS_MAX: usize = 16_384;
const HEAD_BYTES_MAX: usize = 128 * 1024;
/// The usual cause is a lack of file descriptors, which takes a moment to pass.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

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
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    router: Router,
    shutdown: impl Future<Output = ()>,
) {
    let (connections, mut shutdown) = (GracefulShutdown::new(), std::pin::pin!(shutdown));
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            () = &mut shutdown => break,
        };
        let Ok((stream, _)) = accepted else {
            tokio::time::sleep(ACCEPT_RETRY).await;
            continue;
        };
        if connections.count() >= CONNECTIONS_MAX {
            continue;
        }
        stream.set_nodelay(true).ok();
        let (tls, router, watcher) = (tls.clone(), router.clone(), connections.watcher());
        match tls {
            None => tokio::spawn(converse(stream, router, watcher)),
            Some(tls) => tokio::spawn(async move {
                if let Ok(Ok(stream)) =
                    tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await
                {
                    converse(stream, router, watcher).await;
                }
            }),
        };
    }
    drop(listener);
    connections.shutdown().await;
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    router: Router,
    watcher: Watcher,
) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(HEAD_BYTES_MAX);
    watcher
        .watch(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)))
        .await
        .ok();
}
