//! A sandbox's supervisor: it asks Talon, holds the answer to the contract, and only then adds the
//! provider's credential and forwards.

use std::time::Duration;

use anyhow::{Result, ensure};
use bytes::Bytes;
use talon_proto::header_mutation::Operation;
use talon_proto::supervisor_middleware_client::SupervisorMiddlewareClient;
use talon_proto::{
    Decision, ExistingHeaderAction, HTTP_HOOKS_V2, HeaderMutation, HttpHeader,
    HttpRequestEvaluation, HttpRequestResult, HttpRequestTarget, HttpResponsePreflight,
    MiddlewareDescribeRequest, MiddlewareDiagnostics, PAYLOAD_BYTES_MAX, PeerMetadata,
    Registration, RequestContext, SupervisorMiddlewarePhase, manifest_faults_for, peer,
};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};

use crate::contract::{MESSAGE_BYTES_MAX, diagnostics_failure, with_token};
use crate::hooks::{Delivery, HookVersion, ResponseStage, SocketStage, request_v2};
use crate::{Gateway, Provider, http, random_id};

const HIDDEN_HEADERS: [&str; 6] =
    ["authorization", "cookie", "host", "content-length", "connection", "upgrade"];

/// What a process in a sandbox sends.
#[derive(Debug, Clone)]
pub struct Request {
    /// The request's id. Without one, each evaluation gets its own.
    pub id: Option<String>,
    pub sandbox: String,
    pub method: &'static str,
    /// The host that Talon is told the sandbox is calling. It is never dialled.
    pub host: String,
    /// The path, with its query.
    pub path: String,
    /// Each header's name, in lower case, and its value.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
}

impl Request {
    /// Returns a POST with a JSON content type.
    pub fn post(sandbox: &str, host: &str, path: &str, body: impl Into<Bytes>) -> Self {
        Self {
            id: None,
            sandbox: sandbox.into(),
            method: "POST",
            host: host.into(),
            path: path.into(),
            headers: vec![("content-type".into(), "application/json".into())],
            body: body.into(),
        }
    }

    /// Returns a request for OpenAI's chat completions.
    pub fn chat(sandbox: &str, body: impl Into<Bytes>) -> Self {
        Self::post(sandbox, "api.openai.com", "/v1/chat/completions", body)
    }

    /// Returns a request for Anthropic's messages.
    pub fn messages(sandbox: &str, body: impl Into<Bytes>) -> Self {
        Self::post(sandbox, "api.anthropic.com", "/v1/messages", body)
    }

    /// Adds a header, beside any of the same name.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_lowercase(), value.into()));
        self
    }

    fn with_provider_key(&self) -> Self {
        self.clone().header("authorization", &format!("Bearer {}", Supervisor::PROVIDER_KEY))
    }

    /// Returns what a supervisor shows Talon. Credentials and connection headers are left out.
    pub fn evaluation(&self) -> HttpRequestEvaluation {
        let (path, query) = self.path.split_once('?').unwrap_or((&self.path, ""));
        let shown = self.headers.iter().filter(|(name, _)| !HIDDEN_HEADERS.contains(&&**name));
        HttpRequestEvaluation {
            phase: SupervisorMiddlewarePhase::PreCredentials.into(),
            context: Some(RequestContext {
                request_id: self.id.clone().unwrap_or_else(random_id),
                sandbox_id: self.sandbox.clone(),
                sandbox: "a display name".into(),
                ..RequestContext::default()
            }),
            config: Some(Default::default()),
            target: Some(HttpRequestTarget {
                scheme: "https".into(),
                host: self.host.clone(),
                port: 443,
                method: self.method.into(),
                path: path.into(),
                query: query.into(),
            }),
            headers: shown.cloned().map(|(name, value)| HttpHeader { name, value }).collect(),
            body: self.body.clone(),
            middleware_name: "talon".into(),
        }
    }
}

/// What becomes of a request under `on_error: fail_closed`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// Talon allowed it, and it was sent on.
    Forwarded,
    /// The sandbox gets `middleware_denied`, with this reason code.
    Denied(String),
    /// The sandbox gets `middleware_failed`, and OpenShell logs this code.
    Failed(&'static str),
}

/// Returns the name and value of a mutation that writes a sound header over any that is there.
/// That is the only kind of write that Talon uses.
fn written(mutation: &HeaderMutation) -> Option<(&str, &str)> {
    let Some(Operation::Write(write)) = &mutation.operation else { return None };
    let is_token = !write.name.is_empty()
        && write.name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    let is_sound = is_token
        && !HIDDEN_HEADERS.contains(&&*write.name)
        && !write.value.contains(char::is_control);
    (is_sound && write.on_existing() == ExistingHeaderAction::Overwrite)
        .then_some((&write.name, &write.value))
}

/// Returns the name of the header that a mutation removes, if a middleware may remove it.
fn removed(mutation: &HeaderMutation) -> Option<&str> {
    let Some(Operation::Remove(remove)) = &mutation.operation else { return None };
    (!HIDDEN_HEADERS.contains(&&*remove.name)).then_some(&remove.name)
}

/// Returns the code of the first of the contract's rules that a result breaks. A supervisor checks
/// them before it looks at the decision.
pub fn stage_failure(result: &HttpRequestResult, limit_bytes: u64) -> Option<&'static str> {
    let diagnostics = MiddlewareDiagnostics {
        reason: result.reason.clone(),
        reason_code: result.reason_code.clone(),
        findings: result.findings.clone(),
        metadata: result.metadata.clone(),
    };
    let is_sound = |mutation| written(mutation).is_some() || removed(mutation).is_some();
    let rules = [
        (result.decision() != Decision::Unspecified, "invalid_response_decision"),
        (result.body.len() as u64 <= limit_bytes, "response_body_over_capacity"),
        (result.header_mutations.iter().all(is_sound), "header_mutation_invalid"),
    ];
    let broken = rules.into_iter().find(|(holds, _)| !holds);
    diagnostics_failure(&diagnostics).or(broken.map(|(_, failure)| failure))
}

/// A client of Talon's middleware that fails closed. Clones share its connection.
#[derive(Clone)]
pub struct Supervisor {
    /// The bare gRPC client, which applies none of the contract's checks.
    pub client: SupervisorMiddlewareClient<Channel>,
    /// The limits that it applies. They start at the largest that the contract allows.
    pub registration: Registration,
    /// The HTTP hooks that it calls. It starts with the first version.
    pub hooks: HookVersion,
    pub(crate) channel: Channel,
}

impl Supervisor {
    /// The credential that OpenShell holds and Talon must never see.
    pub const PROVIDER_KEY: &str = "stand-in-provider-credential";

    /// Makes a supervisor that trusts this CA for an https endpoint. It connects when it is first
    /// used, and again whenever the connection is lost.
    pub fn new(endpoint: &str, ca_pem: &[u8]) -> Result<Self> {
        let mut endpoint = Endpoint::from_shared(endpoint.to_owned())?
            .connect_timeout(Duration::from_secs(5))
            .http2_adaptive_window(true)
            .http2_keep_alive_interval(Duration::from_secs(10))
            .keep_alive_while_idle(true);
        if endpoint.uri().scheme_str() == Some("https") {
            endpoint = endpoint
                .tls_config(ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca_pem)))?;
        }
        let channel = endpoint.connect_lazy();
        let client = SupervisorMiddlewareClient::new(channel.clone());
        let registration = Registration {
            name: "talon".into(),
            audience: Gateway::AUDIENCE.into(),
            max_payload_bytes: PAYLOAD_BYTES_MAX,
            timeout: Duration::from_secs(30),
        };
        Ok(Self {
            client: client.max_decoding_message_size(MESSAGE_BYTES_MAX),
            registration,
            hooks: HookVersion::V1,
            channel,
        })
    }

    /// Returns what it says of itself when it asks for the manifest.
    pub fn metadata(&self) -> PeerMetadata {
        match self.hooks {
            HookVersion::V1 => peer("openshell/gateway", "0.1.3"),
            HookVersion::V2 => peer("openshell/gateway", "0.1.10").supporting(HTTP_HOOKS_V2),
        }
    }

    /// Makes the negotiation and the checks with which a gateway and each supervisor start. It fails
    /// unless the manifest selects the hooks that this supervisor calls.
    pub async fn describe(&self, token: &str) -> Result<()> {
        let gateway = self.metadata();
        let request = MiddlewareDescribeRequest { gateway: Some(gateway.clone()) };
        let manifest = self.client.clone().describe(with_token(request, Some(token))).await?;
        let manifest = manifest.into_inner();
        let faults = manifest_faults_for(&gateway, &manifest, &self.registration);
        ensure!(faults.is_empty(), "the gateway would not start: {}", faults.join("; "));
        let selects_v2 = manifest.extension.is_some_and(|talon| talon.requires(HTTP_HOOKS_V2));
        ensure!(selects_v2 == (self.hooks == HookVersion::V2), "the manifest selects other hooks");
        Ok(())
    }

    /// Asks Talon about a request. Returns a result that passed the contract's checks, or the code
    /// of the stage's failure.
    pub async fn evaluate(
        &self,
        evaluation: HttpRequestEvaluation,
        token: Option<&str>,
    ) -> Result<HttpRequestResult, &'static str> {
        let Registration { timeout, max_payload_bytes, .. } = self.registration;
        let answer = tokio::time::timeout(timeout, self.call_request_hook(evaluation, token)).await;
        let result = answer.or(Err("middleware_timeout"))??;
        match stage_failure(&result, max_payload_bytes) {
            Some(failure) => Err(failure),
            None => Ok(result),
        }
    }

    async fn call_request_hook(
        &self,
        evaluation: HttpRequestEvaluation,
        token: Option<&str>,
    ) -> Result<HttpRequestResult, &'static str> {
        if self.hooks == HookVersion::V2 {
            let limit_bytes = self.registration.max_payload_bytes;
            return request_v2::evaluate(self.channel.clone(), evaluation, limit_bytes, token)
                .await;
        }
        let answer = self.client.clone().evaluate_http_request(with_token(evaluation, token)).await;
        answer.map(tonic::Response::into_inner).or(Err("external_service_error"))
    }

    /// Runs the request phase alone. The provider's response is dropped without being shown to Talon.
    pub async fn send(
        &self,
        request: &Request,
        token: Option<&str>,
        provider: &Provider,
    ) -> Result<Outcome> {
        let base = format!("http://{}", provider.address);
        let (outcome, _response) = self.send_to(&request.with_provider_key(), token, &base).await?;
        Ok(outcome)
    }

    /// Runs the request phase and the response phase. The delivery is empty unless the request was
    /// forwarded.
    pub async fn exchange(
        &self,
        request: &Request,
        token: Option<&str>,
        provider: &Provider,
    ) -> Result<(Outcome, Delivery)> {
        let request = Request { id: Some(random_id()), ..request.with_provider_key() };
        let base = format!("http://{}", provider.address);
        let (outcome, response) = self.send_to(&request, token, &base).await?;
        let delivery = match response {
            Some(response) => self.deliver((&request.evaluation(), token), response).await?,
            None => Delivery::default(),
        };
        Ok((outcome, delivery))
    }

    /// Asks Talon, and forwards an allowed request to the URL `base`, whatever host it names.
    /// There is a response exactly when the outcome is [`Outcome::Forwarded`].
    pub async fn send_to(
        &self,
        request: &Request,
        token: Option<&str>,
        base: &str,
    ) -> Result<(Outcome, Option<reqwest::Response>)> {
        let is_too_large = request.body.len() as u64 > self.registration.max_payload_bytes;
        if is_too_large && self.hooks == HookVersion::V1 {
            return Ok((Outcome::Failed("request_body_over_capacity"), None));
        }
        let result = match self.evaluate(request.evaluation(), token).await {
            Err(failure) => return Ok((Outcome::Failed(failure), None)),
            Ok(result) if result.decision() == Decision::Deny => {
                return Ok((Outcome::Denied(result.reason_code), None));
            }
            Ok(result) => result,
        };
        let mut headers: Vec<_> =
            request.headers.iter().map(|(name, value)| (&**name, &**value)).collect();
        for (name, value) in result.header_mutations.iter().filter_map(written) {
            headers.retain(|(other, _)| *other != name);
            headers.push((name, value));
        }
        for name in result.header_mutations.iter().filter_map(removed) {
            headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
        }
        let mut upstream =
            http().request(request.method.parse()?, format!("{base}{}", request.path));
        for (name, value) in headers {
            upstream = upstream.header(name, value);
        }
        let body = if result.has_body { result.body.into() } else { request.body.clone() };
        Ok((Outcome::Forwarded, Some(upstream.body(body).send().await?)))
    }

    /// Shows Talon the head of a response. The first argument is the request that it answers, with
    /// the supervisor's token. An error is a failure of the stage.
    pub async fn begin_response(
        &self,
        (request, token): (&HttpRequestEvaluation, Option<&str>),
        status: u16,
        headers: impl IntoIterator<Item = (&str, &str)>,
    ) -> Result<ResponseStage> {
        let header =
            |(name, value): (&str, &str)| HttpHeader { name: name.into(), value: value.into() };
        let preflight = HttpResponsePreflight {
            context: request.context.clone(),
            target: request.target.clone(),
            status_code: status.into(),
            headers: headers.into_iter().map(header).collect(),
            middleware_name: request.middleware_name.clone(),
            max_payload_bytes: self.registration.max_payload_bytes,
            ..Default::default()
        };
        ResponseStage::begin(self.hooks, self.channel.clone(), preflight, token).await
    }

    /// Takes a provider's whole response through the hook. `asked` is the request that it answers,
    /// with the supervisor's token.
    pub async fn deliver(
        &self,
        asked: (&HttpRequestEvaluation, Option<&str>),
        mut response: reqwest::Response,
    ) -> Result<Delivery> {
        let headers = response
            .headers()
            .iter()
            .map(|(name, value)| (name.as_str(), value.to_str().unwrap_or_default()))
            .collect::<Vec<_>>();
        let mut stage = self.begin_response(asked, response.status().as_u16(), headers).await?;
        while let Some(chunk) = response.chunk().await? {
            stage.send(&chunk).await?;
        }
        stage.finish().await
    }

    /// Shows Talon a WebSocket's upgrade. The inner `Err` holds the reason code of a denial, and
    /// the outer one is a failure of the stage.
    pub async fn open_socket(
        &self,
        upgrade: HttpRequestEvaluation,
        token: Option<&str>,
    ) -> Result<Result<SocketStage, String>> {
        SocketStage::open(self.client.clone(), upgrade, token).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_with_a_malformed_code_is_a_failure() {
        let failure = |code: &str| {
            let decision = Decision::Deny.into();
            let reason_code = code.into();
            stage_failure(&HttpRequestResult { decision, reason_code, ..Default::default() }, 1)
        };
        assert_eq!(failure("model_not_allowed"), None);
        for code in ["Model", "1st", "talon.denied", &"a".repeat(65)] {
            assert_eq!(failure(code), Some("response_reason_code_invalid"));
        }
        assert_eq!(
            stage_failure(&HttpRequestResult::default(), 1),
            Some("invalid_response_decision")
        );
    }
}
