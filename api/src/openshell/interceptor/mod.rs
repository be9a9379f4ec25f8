//! The gateway interceptor. OpenShell's gateway shows Talon the calls that create and delete sandboxes
//! and that change their policies, and enforces the answers itself.

mod bindings;
mod call;
mod result;

use talon_config::Interceptor;
use talon_proto::interceptor::gateway_interceptor_server::GatewayInterceptor;
use talon_proto::interceptor::{
    DescribeRequest, InterceptorEvaluation, InterceptorManifest, InterceptorResult,
};
use talon_proto::{interceptor_peer, negotiate};
use tonic::{Request, Response, Status};

pub use self::bindings::{INTERCEPTED_RPCS, InterceptedRpc};
use self::call::InterceptedCall;
use super::call::GrpcCall;
use super::middleware::{Middleware, VERSION, unless_refused};
use super::policy::PolicyFindings;
use super::request::authorization;

impl Middleware {
    fn interceptor_settings(&self) -> Result<&Interceptor, Status> {
        let settings = self.settings.interceptor.as_ref();
        settings.ok_or_else(|| Status::unimplemented("gateway.openshell.interceptor is off"))
    }
}

#[tonic::async_trait]
impl GatewayInterceptor for Middleware {
    /// A starting gateway asks before it serves its key, so this cannot demand a token that Talon can
    /// check. The manifest holds nothing secret.
    async fn describe(
        &self,
        request: Request<DescribeRequest>,
    ) -> Result<Response<InterceptorManifest>, Status> {
        let at_start = self.interceptor_settings()?;
        unless_refused(&request)?;
        if let Some(token) = authorization(&request) {
            let checked = self.talon.interceptions().check_at_start(&token).await;
            checked.map_err(|refusal| Status::unauthenticated(refusal.message()))?;
        }
        let own = interceptor_peer("talon", VERSION);
        negotiate(&own, request.get_ref().gateway.as_ref())
            .map_err(|mismatch| Status::failed_precondition(mismatch.to_string()))?;
        let active = self.talon.policy().active().ok();
        let openshell = active.as_ref().and_then(|active| active.settings.openshell.as_ref());
        let current = openshell.and_then(|openshell| openshell.interceptor.as_ref());
        Ok(Response::new(InterceptorManifest {
            name: "talon".into(),
            bindings: INTERCEPTED_RPCS.iter().map(InterceptedRpc::binding).collect(),
            expected_audience: current.unwrap_or(at_start).audience.to_string(),
            extension: Some(own),
            ..InterceptorManifest::default()
        }))
    }

    async fn evaluate(
        &self,
        request: Request<InterceptorEvaluation>,
    ) -> Result<Response<InterceptorResult>, Status> {
        self.interceptor_settings()?;
        if let Some(refusal) = GrpcCall::of(&request).as_deref().and_then(GrpcCall::refusal) {
            return Ok(Response::new(result::of_undecided(refusal)));
        }
        let token = authorization(&request);
        let call = InterceptedCall::read(request.into_inner(), token)?;
        let talon = self.talon.clone();
        // The gateway never repeats a notice, so one is recorded even if the gateway stops waiting.
        let judged = tokio::spawn(async move {
            let mut findings = PolicyFindings::default();
            let judging = talon.interceptions().judge(&call.request, |active| {
                findings = call.check_policy(active);
                findings.gaps.clone()
            });
            match judging.await {
                Ok(entry) => result::of_decision(entry.as_deref(), &call, findings),
                Err(undecided) => result::of_undecided(&undecided),
            }
        });
        judged.await.map(Response::new).map_err(|_| Status::internal("the call was not decided"))
    }
}
