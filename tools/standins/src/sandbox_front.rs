//! A loopback HTTP server that plays a sandbox's supervisor for a client in another process, such
//! as a provider's SDK. It has Talon evaluate each request, forwards what is allowed, and passes
//! the response through the response hook as it arrives.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::json;
use talon_proto::MiddlewareSessionEndReason;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::{Gateway, Outcome, Request, ResponseStage, Supervisor, random_id};

/// The client's placeholder credential, and the headers that describe only its own connection.
const HEADERS_NOT_FORWARDED: [&str; 6] =
    ["authorization", "x-api-key", "host", "connection", "content-length", "transfer-encoding"];

const METHODS: [&str; 3] = ["GET", "POST", "DELETE"];

type BodySender = mpsc::Sender<Result<Vec<u8>>>;

/// Carries one sandbox's requests to one provider or MCP server. Talon's response hook must be on.
pub struct SandboxFront {
    pub supervisor: Supervisor,
    /// The gateway that issues the sandbox's tokens.
    pub gateway: Gateway,
    /// The sandbox's id, which decides the agent that Talon sees.
    pub sandbox: String,
    /// The host that Talon is told the sandbox is calling. It is never dialled.
    pub provider_host: String,
    /// Where allowed requests really go.
    pub upstream: SocketAddr,
}

impl SandboxFront {
    /// Serves on a free loopback port until the runtime ends, and returns its address.
    pub async fn start(self) -> Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let router = Router::new().fallback(handle).with_state(Arc::new(self));
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(address)
    }

    /// Returns the client's request, with the provider's credential in place of the client's own.
    fn sandbox_request(
        &self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Request> {
        let mut forwarded_headers = Vec::new();
        for (name, value) in headers {
            if !HEADERS_NOT_FORWARDED.contains(&name.as_str()) {
                forwarded_headers.push((name.to_string(), value.to_str()?.to_owned()));
            }
        }
        let request = Request {
            // Both hooks must show the same id, or Talon cannot match the response to its request.
            id: Some(random_id()),
            sandbox: self.sandbox.clone(),
            method: METHODS
                .into_iter()
                .find(|known| method == *known)
                .context("an unusual method")?,
            host: self.provider_host.clone(),
            path: uri.to_string(),
            headers: forwarded_headers,
            body,
        };
        // An evaluation leaves this header out, so Talon never sees the credential.
        Ok(request.header("authorization", &format!("Bearer {}", Supervisor::PROVIDER_KEY)))
    }

    async fn exchange(
        &self,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response> {
        let request = self.sandbox_request(method, uri, headers, body)?;
        let token = self.gateway.token(&self.sandbox);
        let base_url = format!("http://{}", self.upstream);
        let (outcome, response) =
            self.supervisor.send_to(&request, Some(&token), &base_url).await?;
        let response = match outcome {
            Outcome::Forwarded => response.context("a forwarded request has no response")?,
            Outcome::Denied(reason_code) => return Ok(denial(&reason_code)),
            Outcome::Failed(failure) => bail!("the request hook failed with {failure}"),
        };

        let mut response_headers = Vec::new();
        for (name, value) in response.headers() {
            response_headers.push((name.as_str(), value.to_str()?));
        }
        let evaluation = request.evaluation();
        let status = response.status().as_u16();
        let stage = self
            .supervisor
            .begin_response((&evaluation, Some(&token)), status, response_headers)
            .await?;
        deliver(stage, response).await
    }
}

async fn handle(
    State(front): State<Arc<SandboxFront>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    match front.exchange(&method, &uri, &headers, body).await {
        Ok(response) => response,
        Err(error) => {
            let body = json!({ "error": "middleware_failed", "detail": format!("{error:#}") });
            (StatusCode::BAD_GATEWAY, Json(body)).into_response()
        }
    }
}

fn denial(reason_code: &str) -> Response {
    let body = json!({ "error": "middleware_denied", "reason_code": reason_code });
    (StatusCode::FORBIDDEN, Json(body)).into_response()
}

/// Returns a response's status and headers without its framing, since Talon may change the body.
pub(crate) fn head_of(response: &reqwest::Response) -> (StatusCode, HeaderMap) {
    let mut headers = response.headers().clone();
    for name in [CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
        headers.remove(name);
    }
    (response.status(), headers)
}

/// A response between its provider and the sandbox's client.
struct Relay {
    stage: ResponseStage,
    response: reqwest::Response,
    has_ended: bool,
}

impl Relay {
    /// Waits for the provider's next piece or Talon's next output, and takes it through the stage.
    async fn advance(&mut self) -> Result<()> {
        let piece = tokio::select! {
            piece = self.response.chunk() => piece,
            received = self.stage.receive() => return received,
        };
        match piece {
            Ok(Some(piece)) => self.stage.send(&piece).await,
            Ok(None) => {
                self.has_ended = true;
                self.stage.finish_in_place().await
            }
            Err(error) => {
                self.stage.end(MiddlewareSessionEndReason::UpstreamDisconnect);
                Err(error.into())
            }
        }
    }

    /// Gives the client each piece of the body as soon as Talon has passed it.
    async fn pass_on(mut self, client: &BodySender) -> Result<()> {
        loop {
            let piece = std::mem::take(&mut self.stage.delivery.body);
            client.send(Ok(piece)).await.map_err(|_| anyhow!("the client has gone"))?;
            if let Some(reason_code) = &self.stage.delivery.blocked {
                bail!("Talon blocked the response with {reason_code}");
            }
            if self.has_ended {
                return Ok(());
            }
            self.advance().await?;
        }
    }
}

/// Sends the client nothing until the head is committed. A block before that is a 403, and a later one
/// cuts the connection.
async fn deliver(stage: ResponseStage, response: reqwest::Response) -> Result<Response> {
    let (status, headers) = head_of(&response);
    let mut relay = Relay { stage, response, has_ended: false };
    while !relay.stage.is_committed() {
        if let Some(reason_code) = &relay.stage.delivery.blocked {
            return Ok(denial(reason_code));
        }
        if relay.has_ended {
            return Ok((status, headers, relay.stage.delivery.body).into_response());
        }
        relay.advance().await?;
    }
    let (client, pieces) = mpsc::channel(1);
    tokio::spawn(async move {
        if let Err(error) = relay.pass_on(&client).await {
            // An error in the body cuts the connection. If the client has gone, it is cut already.
            client.send(Err(error)).await.ok();
        }
    });
    Ok((status, headers, Body::from_stream(ReceiverStream::new(pieces))).into_response())
}
