//! The supervisor middleware for NVIDIA OpenShell.

mod admission;
mod evaluation;
mod lockstep;
mod messages;
pub(crate) mod ocsf;
mod response;
mod service;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use axum::middleware::from_fn_with_state;
use talon_config::{OpenShell, Tls};
use talon_proto::http_response_pre_return_server::HttpResponsePreReturnServer;
use talon_proto::supervisor_middleware_server::SupervisorMiddlewareServer;
use talon_runtime::Talon;
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::Listener;

/// A supervisor runs 32 evaluations at once.
const STREAMS_PER_CONNECTION_MAX: u32 = 256;
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
#[error("gateway.openshell.tls: {0}; `talon openshell setup` makes a certificate and its key")]
pub struct TlsError(String);

/// The server's transport, with no service yet. It fails on a certificate that it cannot use.
pub fn transport(tls: Option<&Tls>) -> Result<Server, TlsError> {
    let server = Server::builder()
        .max_concurrent_streams(STREAMS_PER_CONNECTION_MAX)
        .http2_keepalive_interval(Some(KEEPALIVE));
    let Some(Tls { cert_file, key_file }) = tls else { return Ok(server) };
    let [certificate, key] = [cert_file, key_file].map(|file| {
        std::fs::read(file)
            .map_err(|error| TlsError(format!("cannot read {}: {error}", file.display())))
    });
    let config = ServerTlsConfig::new().identity(Identity::from_pem(certificate?, key?));
    server.tls_config(config.timeout(HANDSHAKE_TIMEOUT)).map_err(|error| {
        let cause =
            std::error::Error::source(&error).map_or(error.to_string(), ToString::to_string);
        TlsError(format!("the certificate and key cannot be used ({cause})"))
    })
}

/// With no limit on them, for a server that is not Talon's own.
pub fn connections(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

/// Serves until `shutdown`, and then finishes the calls in flight.
pub async fn serve(
    talon: Arc<Talon>,
    settings: OpenShell,
    (mut transport, listener): (Server, impl Into<Listener>),
    shutdown: impl Future<Output = ()>,
) -> Result<(), tonic::transport::Error> {
    let middleware = service::Middleware { talon: talon.clone(), settings: settings.into() };
    let limit = messages::MESSAGE_BYTES_MAX as usize;
    let requests = SupervisorMiddlewareServer::new(middleware.clone());
    let responses = HttpResponsePreReturnServer::new(middleware);
    let routes = Routes::new(requests.max_decoding_message_size(limit))
        .add_service(responses.max_decoding_message_size(limit))
        .into_axum_router()
        .layer(from_fn_with_state(talon, admission::admit));
    let sockets = futures_util::stream::unfold(listener.into(), async |mut listener: Listener| {
        let socket = listener.accept().await;
        Some((std::io::Result::Ok(socket), listener))
    });
    transport.add_routes(routes.into()).serve_with_incoming_shutdown(sockets, shutdown).await
}
