//! The middleware's main gRPC service: its manifest, requests and WebSocket sessions.

use talon_config::{HttpHookVersion, OpenShell};
use talon_proto::supervisor_middleware_server::SupervisorMiddleware;
use talon_proto::{
    HTTP_HOOKS_V2, HttpRequestEvaluation, HttpRequestResult, MiddlewareBinding,
    MiddlewareDescribeRequest, MiddlewareManifest, PeerMetadata,
    SupervisorMiddlewareOperation as Operation, SupervisorMiddlewarePhase as Phase,
    ValidateConfigRequest, ValidateConfigResponse, WebSocketSessionEvent,
    WebSocketSessionEventResult, negotiate, peer,
};
use tonic::{Request, Response, Status, Streaming};

use super::call::GrpcCall;
use super::hook_stream::{HookStream, Results};
use super::middleware::{Middleware, VERSION, unless_refused};
use super::{request, result, websocket};

/// This is written for OpenShell's filter, which drops dots, commas and slashes.
const CONFIG_REFUSED: &str =
    "Talon takes no config in a sandbox policy: remove it and use Talon agent files";

/// The hooks that the manifest asks OpenShell to call.
fn bindings(settings: &OpenShell) -> Vec<MiddlewareBinding> {
    let binding = |operation: Operation, phase: Phase| MiddlewareBinding {
        operation: operation.into(),
        phase: phase.into(),
        max_payload_bytes: settings.max_payload_bytes,
        request_timeout: settings.request_timeout.try_into().ok(),
    };
    let mut bindings = vec![binding(Operation::HttpRequest, Phase::PreCredentials)];
    if settings.hooks.responses {
        bindings.push(binding(Operation::HttpResponse, Phase::PreReturn));
    }
    if settings.hooks.websockets {
        bindings.push(binding(Operation::WebsocketMessage, Phase::PreCredentials));
    }
    bindings
}

/// Talon's metadata for one caller. Requiring the capability is what selects the second HTTP hooks.
fn own_metadata(version: HttpHookVersion, caller: Option<&PeerMetadata>) -> PeerMetadata {
    let wants_v2 = match version {
        HttpHookVersion::V1 => false,
        HttpHookVersion::V2 => true,
        HttpHookVersion::Newest => caller.is_some_and(|caller| caller.supports(HTTP_HOOKS_V2)),
    };
    let own = peer("talon", VERSION);
    if wants_v2 { own.requiring(HTTP_HOOKS_V2) } else { own }
}

#[tonic::async_trait]
impl SupervisorMiddleware for Middleware {
    /// This checks no token: a starting gateway asks before it serves the keys that would verify one.
    async fn describe(
        &self,
        request: Request<MiddlewareDescribeRequest>,
    ) -> Result<Response<MiddlewareManifest>, Status> {
        unless_refused(&request)?;
        let caller = request.get_ref().gateway.as_ref();
        let own = own_metadata(self.settings.http_hooks, caller);
        negotiate(&own, caller)
            .map_err(|mismatch| Status::failed_precondition(mismatch.to_string()))?;
        let active = self.talon.policy().active().ok();
        let current = active.as_ref().and_then(|active| active.settings.openshell.as_ref());
        Ok(Response::new(MiddlewareManifest {
            name: self.settings.name.to_string(),
            service_version: VERSION.into(),
            bindings: bindings(&self.settings),
            expected_audience: current.unwrap_or(&self.settings).identity.audience.to_string(),
            extension: Some(own),
        }))
    }

    async fn validate_config(
        &self,
        request: Request<ValidateConfigRequest>,
    ) -> Result<Response<ValidateConfigResponse>, Status> {
        unless_refused(&request)?;
        let valid = request.get_ref().config.as_ref().is_none_or(|config| config.fields.is_empty());
        let reason = if valid { String::new() } else { CONFIG_REFUSED.into() };
        Ok(Response::new(ValidateConfigResponse { valid, reason }))
    }

    async fn evaluate_http_request(
        &self,
        request: Request<HttpRequestEvaluation>,
    ) -> Result<Response<HttpRequestResult>, Status> {
        if let Some(refusal) = GrpcCall::of(&request).as_deref().and_then(GrpcCall::refusal) {
            return Ok(Response::new(result::of_undecided(refusal)));
        }
        let authorization = request::authorization(&request);
        let delegated = request::delegated(request.into_inner(), authorization, &self.settings);
        let answer = self.talon.calls().judge_delegated(delegated).await;
        Ok(Response::new(result::of_answer(answer)))
    }

    type EvaluateWebSocketSessionStream = Results<WebSocketSessionEventResult>;

    async fn evaluate_web_socket_session(
        &self,
        request: Request<Streaming<WebSocketSessionEvent>>,
    ) -> Result<Response<Self::EvaluateWebSocketSessionStream>, Status> {
        if !self.settings.hooks.websockets {
            return Err(Status::unimplemented("gateway.openshell.websocket_governance is off"));
        }
        let middleware = self.clone();
        let authorization = request::authorization(&request);
        Ok(HookStream::run(request, |stream| websocket::govern(middleware, stream, authorization)))
    }
}
