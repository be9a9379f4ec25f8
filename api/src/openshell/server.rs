//! Sets up the gRPC server, and serves the middleware's and the interceptor's services on it.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use talon_config::{OpenShell, Tls};
use talon_proto::http_hooks_server::HttpHooksServer;
use talon_proto::http_response_pre_return_server::HttpResponsePreReturnServer;
use talon_proto::interceptor::gateway_interceptor_server::GatewayInterceptorServer;
use talon_proto::supervisor_middleware_server::SupervisorMiddlewareServer;
use talon_runtime::Talon;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use super::middleware::Middleware;
use super::{admission, messages};
use crate::net::Listener;

/// A supervisor runs 32 evaluations at once.
const STREAMS_PER_CONNECTION_MAX: u32 = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(60);

/// The certificate or its key cannot be read or used. The message names the setting and the fix.
#[derive(Debug, thiserror::Error)]
#[error("gateway.openshell.tls: {0}; `talon openshell setup` makes a certificate and its key")]
pub struct TlsError(String);

/// The server's transport, with no service yet. It fails on a certificate that it cannot use.
pub fn transport(tls: Option<&Tls>) -> Result<Server, TlsError> {
    let server = Server::builder()
        .max_concurrent_streams(STREAMS_PER_CONNECTION_MAX)
        .http2_keepalive_interval(Some(KEEPALIVE));
    let Some(Tls { cert_file, key_file }) = tls else { return Ok(server) };
    let identity = Identity::from_pem(read_pem(cert_file)?, read_pem(key_file)?);
    let config = ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT);
    server.tls_config(config).map_err(|error| {
        let cause = error.source().unwrap_or(&error);
        TlsError(format!("the certificate and key cannot be used ({cause})"))
    })
}

fn read_pem(file: &Path) -> Result<Vec<u8>, TlsError> {
    std::fs::read(file)
        .map_err(|error| TlsError(format!("cannot read {}: {error}", file.display())))
}

/// Accepts connections without any limit, for a server that is not Talon's own, such as a
/// benchmark's baseline.
pub fn connections(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

/// Serves the middleware until `shutdown`, and then finishes the calls in flight. The server comes
/// from [`transport`]. A later change to `settings` in the files needs a restart.
pub async fn serve(
    talon: Arc<Talon>,
    settings: OpenShell,
    (mut transport, listener): (Server, impl Into<Listener>),
    shutdown: impl Future<Output = ()>,
) -> Result<(), tonic::transport::Error> {
    let middleware = Middleware { talon: talon.clone(), settings: Arc::new(settings) };
    let limit = messages::MESSAGE_BYTES_MAX as usize;
    let requests = SupervisorMiddlewareServer::new(middleware.clone());
    let responses = HttpResponsePreReturnServer::new(middleware.clone());
    let hooks_v2 = HttpHooksServer::new(middleware.clone());
    let interceptor = GatewayInterceptorServer::new(middleware);
    let routes = Routes::new(requests.max_decoding_message_size(limit))
        .add_service(responses.max_decoding_message_size(limit))
        .add_service(hooks_v2.max_decoding_message_size(limit))
        .add_service(interceptor)
        .into_axum_router()
        .layer(from_fn_with_state(talon, admission::admit));
    let sockets = futures_util::stream::unfold(listener.into(), async |mut listener: Listener| {
        let socket = listener.accept().await;
        Some((std::io::Result::Ok(socket), listener))
    });
    transport.add_routes(routes.into()).serve_with_incoming_shutdown(sockets, shutdown).await
}
