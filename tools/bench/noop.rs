//! The floor: a middleware that allows everything, on Talon's transport and in its own process.

use std::path::Path;

use anyhow::Result;
use talon_api::openshell::{connections, transport};
use talon_config::Tls;
use talon_proto::http_response_body_result::Action as UnitAction;
use talon_proto::http_response_event::Event;
use talon_proto::http_response_event_result::Result as EventResult;
use talon_proto::http_response_pre_return_server::{
    HttpResponsePreReturn, HttpResponsePreReturnServer,
};
use talon_proto::http_response_preflight_result::Action as HeadAction;
use talon_proto::supervisor_middleware_server::{SupervisorMiddleware, SupervisorMiddlewareServer};
use talon_proto::*;
use talon_standins::Site;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status, Streaming};

use crate::child::Running;

/// With this argument and a directory, the benchmark's program is the no-op middleware.
pub(crate) const ARGUMENT: &str = "serve-noop";

pub(crate) type Answer<T> = Result<Response<T>, Status>;

pub(crate) struct Noop;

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

#[tonic::async_trait]
impl HttpResponsePreReturn for Noop {
    type EvaluateStream = BoxStream<HttpResponseEventResult>;

    async fn evaluate(
        &self,
        request: Request<Streaming<HttpResponseEvent>>,
    ) -> Answer<Self::EvaluateStream> {
        let events = request.into_inner().map_while(|message| message.ok()?.event);
        let results = events.map_while(result_for);
        let messages = results.map(|result| Ok(HttpResponseEventResult { result: Some(result) }));
        Ok(Response::new(Box::pin(messages)))
    }
}

/// Asks for the whole body as Talon does, and passes it unread. The end of a response has no result.
fn result_for(event: Event) -> Option<EventResult> {
    match event {
        Event::Preflight(_) => {
            let body_mode = HttpResponseBodyMode::WholeBodyBytes.into();
            let inspect = HttpResponsePreflightInspect { body_mode, ..Default::default() };
            Some(EventResult::PreflightResult(HttpResponsePreflightResult {
                action: Some(HeadAction::Inspect(inspect)),
                ..Default::default()
            }))
        }
        Event::Body(unit) => Some(EventResult::BodyResult(HttpResponseBodyResult {
            sequence: unit.sequence,
            action: Some(UnitAction::PassThrough(HttpResponseBodyPassThrough {})),
            ..Default::default()
        })),
        Event::Trailers(_) => Some(EventResult::TrailersResult(Default::default())),
        Event::SessionEnd(_) => None,
    }
}

/// Starts a no-op with the certificate of the site's middleware. Also returns its URL.
pub(crate) fn start(site: &Site) -> Result<(Running, String)> {
    Running::again(&[ARGUMENT, &site.path("openshell").to_string_lossy()])
}

/// Serves with the certificate in this directory, and prints its URL.
pub(crate) async fn serve(dir: &Path) -> Result<()> {
    let tls = Tls { cert_file: dir.join("server.pem"), key_file: dir.join("server-key.pem") };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("https://{}", listener.local_addr()?);
    let router = transport(Some(&tls))?
        .add_service(SupervisorMiddlewareServer::new(Noop))
        .add_service(HttpResponsePreReturnServer::new(Noop))
        .add_service(http_hooks_server::HttpHooksServer::new(Noop));
    Ok(router.serve_with_incoming(connections(listener)).await?)
}
