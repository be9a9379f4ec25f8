//! The request as a provider gets it, and the headers that come back from it.

use bytes::Bytes;
use http_body_util::Full;
use hyper::Uri;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use secrecy::{ExposeSecret, SecretString};
use talon_cloud::CloudError;
use talon_config::{FixedHeaders, Proxy};
use talon_domain::call::{ConnectFailure, Ending, Method};
use talon_domain::ids::ProviderName;
use talon_domain::policy::Provider;
use talon_inspect::SecretMask;
use talon_inspect::providers::{self, UpstreamRequest};
use tokio::time::timeout;

use super::request::url_at;
use crate::policy::active::Active;
use crate::requests::http::{HttpRequest, header_values};
use crate::support::http::TALON_USER_AGENT;
use crate::support::provider_client::{ProviderRequest, ProviderResponse, SendError};

/// The caller's credentials, and what belongs to its connection with Talon. Each provider family adds
/// its own, such as the header in which its clients put their key.
const KEPT_BACK: &[&str] = &[
    "authorization",
    "cookie",
    "proxy-authorization",
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "proxy-connection",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
    "expect",
    "accept-encoding",
    "x-request-id",
    // A part of a file could not be inspected.
    "range",
    "if-range",
];
/// The headers of a reply that any HTTP client reads. Each provider family adds its own.
const RELAYED: &[&str] = &["content-type", "retry-after"];

/// One provider, with all that it takes to send it a request.
pub(super) struct Upstream<'a> {
    pub(super) active: &'a Active,
    pub(super) settings: &'a Proxy,
    pub(super) name: &'a ProviderName,
    pub(super) provider: &'a Provider,
    /// The vault's entry for the provider, if it has one.
    pub(super) secret: Option<SecretString>,
}

/// A request that is ready to go.
pub(super) struct Authenticated {
    pub(super) request: ProviderRequest,
    /// The key or token in it, which must not come back to the agent.
    pub(super) credential: Option<SecretString>,
}

/// Why a request got no reply.
pub(super) struct NoReply {
    pub(super) ending: Ending,
    pub(super) connect_failure: Option<ConnectFailure>,
}

impl From<Ending> for NoReply {
    fn from(ending: Ending) -> Self {
        Self { ending, connect_failure: None }
    }
}

impl Upstream<'_> {
    /// Writes the request as the provider gets it. A signature covers all of it, so nothing may change
    /// afterwards.
    pub(super) async fn prepare(
        &self,
        request: &HttpRequest,
        body: Bytes,
    ) -> Result<Authenticated, NoReply> {
        let url = url_at(self.provider, &request.path, &request.query).ok_or(Ending::NotSent)?;
        let mut headers = forwarded_headers(request);
        for (name, value) in
            self.settings.headers.get(self.name).into_iter().flat_map(FixedHeaders::iter)
        {
            fix_header(&mut headers, name, value).ok_or(Ending::NotSent)?;
        }
        let authenticator = self.active.authenticators.of(self.name);
        let mut credential = self.secret.clone().filter(|_| authenticator.is_none());
        let mut upstream = UpstreamRequest {
            method: request.method,
            url: &url,
            path: &request.path,
            body: &body,
            caller_headers: &request.headers,
            headers: &mut headers,
        };
        let key = credential.as_ref().map(ExposeSecret::expose_secret);
        providers::authenticate(self.provider.family, &mut upstream, key)
            .or(Err(Ending::NotSent))?;

        let method = http_method(request.method);
        if let Some(authenticator) = authenticator {
            let secret = self.secret.as_ref();
            // Boxed, so that the many calls that never come here do not carry room for it.
            let sent =
                Box::pin(authenticator.authenticate(&method, &url, &mut headers, &body, secret))
                    .await;
            credential = sent.map_err(|error| self.without_credentials(&error))?.pop();
        }
        let mut to_send = ProviderRequest::new(Full::new(body));
        *to_send.method_mut() = method;
        *to_send.uri_mut() = Uri::try_from(url).or(Err(Ending::NotSent))?;
        *to_send.headers_mut() = headers;
        Ok(Authenticated { request: to_send, credential })
    }

    /// The cause can name hosts and files, so only the operator is told it.
    fn without_credentials(&self, error: &CloudError) -> NoReply {
        tracing::warn!("cannot authenticate to provider {}: {error}", self.name);
        NoReply { ending: Ending::NotSent, connect_failure: Some(ConnectFailure::Credentials) }
    }

    /// Sends a request, and waits for the head of its reply.
    pub(super) async fn send(&self, request: ProviderRequest) -> Result<ProviderResponse, NoReply> {
        let sent = timeout(self.settings.head, self.active.provider_client.send(request)).await;
        sent.or(Err(Ending::TimedOut))?.map_err(|error| match error {
            SendError::NotConnected(error) => {
                error.warn(format_args!("provider {}", self.name));
                NoReply { ending: Ending::NotSent, connect_failure: Some(error.failure) }
            }
            SendError::Declined => Ending::NotSent.into(),
            SendError::ConnectionLost => Ending::ConnectionLost.into(),
        })
    }
}

/// A call with any other method has been denied.
fn http_method(method: Method) -> hyper::Method {
    match method {
        Method::Get => hyper::Method::GET,
        Method::Delete => hyper::Method::DELETE,
        Method::Patch => hyper::Method::PATCH,
        Method::Post | Method::Upgrade | Method::Message | Method::Other => hyper::Method::POST,
    }
}

fn forwarded_headers(request: &HttpRequest) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(request.headers.len() + 4);
    for (name, value) in &request.headers {
        if !is_kept_back(name, request)
            && let Ok(name) = name.parse::<HeaderName>()
            && let Ok(value) = value.parse()
        {
            headers.append(name, value);
        }
    }
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    headers.entry(USER_AGENT).or_insert(TALON_USER_AGENT);
    // A compressed reply could not be inspected.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers
}

/// Puts the operator's value in place of the caller's. An empty value only removes the caller's.
fn fix_header(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    // Some servers read `_` in a name as `-`, which would let a caller get around the operator.
    let dashed = |name: &str| name.replace('_', "-");
    let fixed = dashed(name);
    let alike: Vec<_> =
        headers.keys().filter(|sent| dashed(sent.as_str()) == fixed).cloned().collect();
    for sent in alike {
        headers.remove(sent);
    }
    if !value.is_empty() {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        headers.insert(name.parse::<HeaderName>().ok()?, value);
    }
    Some(())
}

fn is_kept_back(name: &str, request: &HttpRequest) -> bool {
    let mut hop_by_hop =
        header_values(&request.headers, "connection").flat_map(|list| list.split(','));
    KEPT_BACK.contains(&name)
        || providers::is_withheld_header(name)
        || name.starts_with("x-talon-")
        || hop_by_hop.any(|listed| listed.trim().eq_ignore_ascii_case(name))
}

/// A value that is not text stands as `?`, which is no known encoding or type.
pub(super) fn values_of<'r>(
    response: &'r ProviderResponse,
    header: &str,
) -> impl Iterator<Item = &'r str> + use<'r> {
    response.headers().get_all(header).into_iter().map(|value| value.to_str().unwrap_or("?"))
}

/// The headers of a provider's reply that the caller gets. One that quotes the key is left out.
pub(super) fn relayed(headers: &HeaderMap, mask: Option<SecretMask<'_>>) -> HeaderMap {
    let quotes_key = |bytes: &[u8]| mask.is_some_and(|mask| *mask.apply(bytes) != *bytes);
    let mut relayed = HeaderMap::new();
    for (name, value) in headers {
        let is_wanted =
            RELAYED.contains(&name.as_str()) || providers::is_relayed_header(name.as_str());
        if is_wanted && !quotes_key(name.as_ref()) && !quotes_key(value.as_ref()) {
            relayed.append(name, value.clone());
        }
    }
    relayed
}
