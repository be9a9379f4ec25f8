//! The floor: a middleware that allows everything, on Talon's transport and in its own process.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use talon_api::openshell::{connections, transport};
use talon_config::Tls;
use talon_proto::supervisor_middleware_server::{SupervisorMiddleware, SupervisorMiddlewareServer};
use talon_proto::*;
use talon_standins::Site;
use tonic::{Request, Response, Status, Streaming};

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

pub(crate) async fn serve() -> Result<()> {
    let tls = Tls { cert_file: "server.pem".into(), key_file: "server-key.pem".into() };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("https://{}", listener.local_addr()?);
    let router = transport(Some(&tls))?.add_service(SupervisorMiddlewareServer::new(Noop));
    Ok(router.serve_with_incoming(connections(listener)).await?)
}

pub(crate) struct NoopServer {
    pub(crate) endpoint: String,
    child: Child,
}

impl NoopServer {
    pub(crate) fn start(site: &Site) -> Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command
            .arg(ARGUMENT)
            .current_dir(site.path("openshell"))
            .stdout(Stdio::piped())
            .spawn()?;
        let line = BufReader::new(child.stdout.take().context("no pipe")?).lines().next();
        Ok(Self { endpoint: line.context("the no-op server did not start")??, child })
    }
}

impl Drop for NoopServer {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}
