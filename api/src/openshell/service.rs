//! The middleware's main service.

use std::sync::Arc;

use talon_config::OpenShell;
use talon_proto::supervisor_middleware_server::SupervisorMiddleware;
use talon_proto::{
    HttpRequestEvaluation, HttpRequestResult, MiddlewareBinding, MiddlewareDescribeRequest,
    MiddlewareManifest, SupervisorMiddlewareOperation as Operation,
    SupervisorMiddlewarePhase as Phase, ValidateConfigRequest, ValidateConfigResponse,
    WebSocketSessionEvent, WebSocketSessionEventResult, check_peer, peer,
};
use talon_runtime::Talon;
use tonic::{Request, Response, Status, Streaming};

use super::admission::GrpcCall;
use super::evaluation;
use super::lockstep::{Lockstep, Results};

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone)]
pub(super) struct Middleware {
    pub(super) talon: Arc<Talon>,
    /// As they were at start-up, since a gateway reads the manifest once.
    pub(super) settings: Arc<OpenShell>,
}

/// For the calls that have no coded denial.
fn unless_refused<T>(request: &Request<T>) -> Result<(), Status> {
    match GrpcCall::of(request).as_deref().and_then(GrpcCall::refusal) {
        Some(refusal) => Err(Status::resource_exhausted(refusal.message())),
        None => Ok(()),
    }
}

#[tonic::async_trait]
impl SupervisorMiddleware for Middleware {
    /// Checks no token: a starting gateway asks before it serves the keys that would verify one.
    async fn describe(
        &self,
        request: Request<MiddlewareDescribeRequest>,
    ) -> Result<Response<MiddlewareManifest>, Status> {
        unless_refused(&request)?;
        check_peer(request.get_ref().gateway.as_ref())
            .map_err(|mismatch| Status::failed_precondition(mismatch.to_string()))?;
        let active = self.talon.active().ok();
        let current = active.as_ref().and_then(|active| active.settings.openshell.as_ref());
        let hooks = self.settings.hooks;
        let bound = [
            (true, Operation::HttpRequest, Phase::PreCredentials),
            (hooks.responses, Operation::HttpResponse, Phase::PreReturn),
            (hooks.websockets, Operation::WebsocketMessage, Phase::PreCredentials),
        ];
        let bindings =
            bound.into_iter().filter(|it| it.0).map(|(_, operation, phase)| MiddlewareBinding {
                operation: operation.into(),
                phase: phase.into(),
                max_payload_bytes: self.settings.max_payload_bytes,
                request_timeout: self.settings.request_timeout.try_into().ok(),
            });
        Ok(Response::new(MiddlewareManifest {
            name: self.settings.name.to_string(),
            service_version: VERSION.into(),
            bindings: bindings.collect(),
            expected_audience: current.unwrap_or(&self.settings).identity.audience.to_string(),
            extension: Some(peer("talon", VERSION)),
        }))
    }

    async fn validate_config(
        &self,
        request: Request<ValidateConfigRequest>,
    ) -> Result<Response<ValidateConfigResponse>, Status> {
        unless_refused(&request)?;
        let valid = request.get_ref().config.as_ref().is_none_or(|config| config.fields.is_empty());
        // Written for OpenShell's filter, which drops dots, commas and slashes.
        let reason =
            "Talon takes no config in a sandbox policy: remove it and use Talon agent files";
        let reason = if valid { "" } else { reason }.into();
        Ok(Response::new(ValidateConfigResponse { valid, reason }))
    }

    async fn evaluate_http_request(
        &self,
        request: Request<HttpRequestEvaluation>,
    ) -> Result<Response<HttpRequestResult>, Status> {
        if let Some(refusal) = GrpcCall::of(&request).as_deref().and_then(GrpcCall::refusal) {
            return Ok(Response::new(evaluation::refusal(refusal)));
        }
        let authorization = evaluation::authorization(&request);
        let request = evaluation::request(request.into_inner(), authorization, &self.settings);
        Ok(Response::new(evaluation::result(self.talon.judge_delegated(request).await)))
    }

    type EvaluateWebSocketSessionStream = Results<WebSocketSessionEventResult>;

    async fn evaluate_web_socket_session(
        &self,
        request: Request<Streaming<WebSocketSessionEvent>>,
    ) -> Result<Response<Self::EvaluateWebSocketSessionStream>, Status> {
        if !self.settings.hooks.websockets {
            return Err(Status::unimplemented("gateway.openshell.websocket_governance is off"));
        }
        let (middleware, authorization) = (self.clone(), evaluation::authorization(&request));
        Ok(Lockstep::run(request, |stream| middleware.converse(stream, authorization)))
    }
}
