//! Carries a session over Streamable HTTP, with a credential that may be renewed while it lasts.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use futures_util::stream::BoxStream;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse, StreamableHttpResponseLimits,
};
use rmcp::transport::{DynamicTransportError, StreamableHttpClientTransport};
use sse_stream::Sse;

use super::MESSAGE_BYTES_MAX;
use super::unavailable::McpUnavailable;
use crate::destinations::service::DestinationCredential;
use crate::support::connect_error::ConnectError;
use crate::support::http::OnceOnlyClient;
use crate::support::locked;

/// No more attempts than this are ever in flight, so a call never waits for another's place.
const CONCURRENT_REQUESTS_MAX: usize = 1024;

type Headers = HashMap<HeaderName, HeaderValue>;
type HttpError = StreamableHttpError<reqwest::Error>;

/// What a request to the server is made with now.
#[derive(Clone)]
pub(super) struct HttpAccess {
    pub(super) client: OnceOnlyClient,
    pub(super) credential: Option<DestinationCredential>,
}

/// Why a message has surely not been acted on. The library reports the same errors for a stream that
/// broke after the message had arrived, so they are marked where they arise.
#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum NotDelivered {
    #[error("no connection was made")]
    NotConnected(ConnectError),
    #[error("the server does not know the session")]
    SessionForgotten,
    #[error("the server wants another credential, or more scopes")]
    Unauthorized,
}

impl NotDelivered {
    pub(super) fn in_error(error: &DynamicTransportError) -> Option<&Self> {
        match error.error.downcast_ref::<HttpError>()? {
            StreamableHttpError::Io(error) => error.get_ref()?.downcast_ref(),
            _ => None,
        }
    }
}

/// Says why a message got no answer, unless the server's own fault is all that is known.
pub(super) fn why_unavailable(error: &DynamicTransportError) -> Option<McpUnavailable> {
    if let Some(NotDelivered::NotConnected(error)) = NotDelivered::in_error(error) {
        return Some(McpUnavailable::NotConnected(error.clone()));
    }
    match error.error.downcast_ref::<HttpError>()? {
        StreamableHttpError::HttpStatus(answer) if matches!(answer.status, 429 | 502..=504) => {
            Some(McpUnavailable::Overloaded)
        }
        // The library gives these statuses only in its words.
        StreamableHttpError::UnexpectedServerResponse(words) => match words.get(..8)? {
            "HTTP 401" | "HTTP 403" => Some(McpUnavailable::CredentialRefused),
            "HTTP 404" | "HTTP 405" => {
                Some(McpUnavailable::Unusable("its server has no MCP endpoint at that path"))
            }
            _ => None,
        },
        _ => None,
    }
}

/// The HTTP client of one session.
#[derive(Clone)]
pub(super) struct SessionClient(Arc<Mutex<HttpAccess>>);

impl SessionClient {
    pub(super) fn new(access: HttpAccess) -> Self {
        Self(Arc::new(Mutex::new(access)))
    }

    pub(super) fn renew(&self, access: HttpAccess) {
        *locked(&self.0) = access;
    }

    pub(super) fn transport(&self, url: &str) -> StreamableHttpClientTransport<Self> {
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.max_json_response_size = MESSAGE_BYTES_MAX;
        config.max_sse_event_size = MESSAGE_BYTES_MAX;
        config.max_concurrent_requests = CONCURRENT_REQUESTS_MAX;
        // Starting a new session by itself, the library would send a call without a look at its schema.
        config.reinit_on_expired_session = false;
        StreamableHttpClientTransport::with_client(self.clone(), config)
    }

    /// Adds the credential to the headers, and gives the client to send them with.
    fn authorize(&self, headers: &mut Headers) -> OnceOnlyClient {
        let access = locked(&self.0);
        if let Some(credential) = &access.credential {
            headers.insert(credential.header.clone(), credential.value.clone());
        }
        access.client.clone()
    }
}

impl StreamableHttpClient for SessionClient {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let limits = StreamableHttpResponseLimits::default();
        self.post_message_with_response_limits(uri, message, session, token, headers, limits).await
    }

    async fn post_message_with_response_limits(
        &self,
        uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        token: Option<String>,
        mut headers: Headers,
        limits: StreamableHttpResponseLimits,
    ) -> Result<StreamableHttpPostResponse, HttpError> {
        let client = self.authorize(&mut headers);
        let is_a_call = match &message {
            ClientJsonRpcMessage::Request(sent) => sent.request.method() == "tools/call",
            _ => false,
        };
        let has_a_session = session.is_some();
        let posted = client
            .http
            .post_message_with_response_limits(uri, message, session, token, headers, limits);
        let not_delivered = match posted.await {
            Err(StreamableHttpError::SessionExpired) => NotDelivered::SessionForgotten,
            // The connection is new and the request is never sent twice, so nothing has left.
            Err(StreamableHttpError::Client(error)) if error.is_connect() => {
                NotDelivered::NotConnected(client.explain(&error))
            }
            Err(
                StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_),
            ) if is_a_call => NotDelivered::Unauthorized,
            // Some servers refuse a forgotten session with an error that has no id. The library would
            // go on waiting for an answer that has one.
            Ok(StreamableHttpPostResponse::Json(ServerJsonRpcMessage::Error(refusal), _))
                if has_a_session && refusal.id.is_none() =>
            {
                return Err(StreamableHttpError::UnexpectedServerResponse(
                    "an error without an id".into(),
                ));
            }
            other => return other,
        };
        Err(io::Error::other(not_delivered).into())
    }

    async fn delete_session(
        &self,
        uri: Arc<str>,
        session: Arc<str>,
        token: Option<String>,
        mut headers: Headers,
    ) -> Result<(), HttpError> {
        let client = self.authorize(&mut headers);
        client.http.delete_session(uri, session, token, headers).await
    }

    async fn get_stream(
        &self,
        uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        token: Option<String>,
        mut headers: Headers,
    ) -> Result<BoxStream<'static, Result<Sse, SseError>>, HttpError> {
        let client = self.authorize(&mut headers);
        let limit = MESSAGE_BYTES_MAX;
        client
            .http
            .get_stream_with_max_sse_event_size(uri, session, last_event, token, headers, limit)
            .await
    }
}
