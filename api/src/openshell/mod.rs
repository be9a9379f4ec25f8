//! The supervisor middleware for NVIDIA OpenShell.

mod evaluation;
mod lockstep;
pub(crate) mod ocsf;
mod response;
mod service;
mod websocket;

use std::sync::Arc;
use std::time::Duration;

use talon_config::{OpenShell, Tls};
use talon_proto::http_response_pre_return_server::HttpResponsePreReturnServer;
use talon_proto::supervisor_middleware_server::SupervisorMiddlewareServer;
use talon_runtime::Talon;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

/// OpenShell's largest message has 4,493,376 bytes, which tonic's default of 4 MiB would refuse.
/// The room above that lets an oversized body get a recorded denial instead of a gRPC error.
const MESSAGE_BYTES_MAX: usize = 8 * 1024 * 1024;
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

pub fn connections(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}

/// Serves until `shutdown`, and then finishes the calls in flight.
pub async fn serve(
    talon: Arc<Talon>,
    settings: OpenShell,
    (mut transport, listener): (Server, TcpListener),
    shutdown: impl Future<Output = ()>,
) -> Result<(), tonic::transport::Error> {
    let middleware = service::Middleware { talon, settings: settings.into() };
    let (requests, responses) = (
        SupervisorMiddlewareServer::new(middleware.clone()),
        HttpResponsePreReturnServer::new(middleware),
    );
    let router = transport
        .add_service(requests.max_decoding_message_size(MESSAGE_BYTES_MAX))
        .add_service(responses.max_decoding_message_size(MESSAGE_BYTES_MAX));
    router.serve_with_incoming_shutdown(connections(listener), shutdown).await
}
