//! The second version of OpenShell's HTTP hooks. It asks the runtime the same questions as the first,
//! and also lets Talon hold back and change the parts of a stream.

mod request;
mod response;

use talon_config::OpenShell;
use talon_proto::http_hooks_server::HttpHooks;
use talon_proto::{
    HttpBodyLimits, HttpRequestEvaluation, HttpRequestHookEvent, HttpRequestHookResult,
    HttpResponseHookEvent, HttpResponseHookResult,
};
use talon_runtime::DelegatedRequest;
use tonic::{Request, Response, Status, Streaming};

use super::hook_stream::{HookStream, Results};
use super::middleware::Middleware;
use super::request::{authorization, lower_limit};

#[tonic::async_trait]
impl HttpHooks for Middleware {
    type EvaluateHttpRequestHookStream = Results<HttpRequestHookResult>;

    async fn evaluate_http_request_hook(
        &self,
        request: Request<Streaming<HttpRequestHookEvent>>,
    ) -> Result<Response<Self::EvaluateHttpRequestHookStream>, Status> {
        let middleware = self.clone();
        let authorization = authorization(&request);
        Ok(HookStream::run(request, |stream| request::govern(middleware, stream, authorization)))
    }

    type EvaluateHttpResponseHookStream = Results<HttpResponseHookResult>;

    async fn evaluate_http_response_hook(
        &self,
        request: Request<Streaming<HttpResponseHookEvent>>,
    ) -> Result<Response<Self::EvaluateHttpResponseHookStream>, Status> {
        self.require_response_governance()?;
        let middleware = self.clone();
        let authorization = authorization(&request);
        Ok(HookStream::run(request, |stream| response::govern(middleware, stream, authorization)))
    }
}

/// Translates a preflight that has been put into the first version's form. It has no body yet.
fn delegated(
    evaluation: HttpRequestEvaluation,
    limits: &HttpBodyLimits,
    authorization: Option<String>,
    settings: &OpenShell,
) -> DelegatedRequest {
    let mut request = super::request::delegated(evaluation, authorization, settings);
    request.hooks.holds_streams = true;
    lower_limit(&mut request, limits.max_whole_body_bytes);
    request
}
