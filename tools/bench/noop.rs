//! The floor: a middleware that allows everything, on Talon's transport and in its own process.

use anyhow::Result;
use talon_api::openshell::{connections, transport};
use talon_config::Tls;
use talon_proto::supervisor_middleware_server::{SupervisorMiddleware, SupervisorMiddlewareServer};
use talon_proto::*;
use tonic::{Request, Response, Status, Streaming};

/// With this argument, the benchmark's program is the no-op middleware.
pub(crate) const ARGUMENT: &str = "serve-noop";

type Answer<T> = Result<Response<T>, Status>;

struct Noop;

#[tonic::async_trait]
impl SupervisorMiddleware for Noop {
    async fn describe(&self, _: Request<MiddlewareDescribeRequest>) -> Answer<MiddlewareManifest> {
        Err(Status::unimplemented("not measured"))
    }

    async fn validate_config(
        &self,
        _: Request<ValidateConfigRequest>,
    ) -> Answer<ValidateConfigResponse> {
        Err(Status::unimplemented("not measured"))
    }

    type EvaluateWebSocketSessionStream = Streaming<WebSocketSessionEventResult>;

    async fn evaluate_web_socket_session(
        &self,
        _: Request<Streaming<WebSocketSessionEvent>>,
    ) -> Answer<Self::EvaluateWebSocketSessionStream> {
        Err(Status::unimplemented("not measured"))
    }

    async fn evaluate_http_request(
        &self,
        _: Request<HttpRequestEvaluation>,
    ) -> Answer<HttpRequestResult> {
        Ok(Response::new(HttpRequestResult {
            decision: Decision::Allow.into(),
            ..Default::default()
        }))
    }
}

/// Serves with the certificate in the current directory, and prints its URL.
pub(crate) async fn serve() -> Result<()> {
    let tls = Tls { cert_file: "server.pem".into(), key_file: "server-key.pem".into() };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("https://{}", listener.local_addr()?);
    let router = transport(Some(&tls))?.add_service(SupervisorMiddlewareServer::new(Noop));
    Ok(router.serve_with_incoming(connections(listener)).await?)
}
