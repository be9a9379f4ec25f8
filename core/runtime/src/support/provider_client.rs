//! The HTTP client for model calls. It is hyper's own, without the layers of a general client. It
//! follows no redirect, and never repeats a request that a provider may have begun to work on.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::header::{CONTENT_TYPE, PROXY_AUTHORIZATION};
use hyper::{Request, Response, StatusCode};
use hyper_util::client::legacy::Error as ClientError;
use talon_domain::call::{ConnectFailure, Ending};

use super::connect_error::ConnectError;
use super::connector::{self, ForwardedStream, PlainStream};
use super::egress::Egress;
use super::pools::{Pool, SecurePools, plain_pool};
use super::proxies::{EgressProxy, is_secure};

/// How often a request is offered to a provider that declines it unread.
const OFFERS_MAX: usize = 3;

pub(crate) type ProviderRequest = Request<Full<Bytes>>;
pub(crate) type ProviderResponse = Response<Incoming>;

/// Why a request has no reply.
#[derive(Debug)]
pub(crate) enum SendError {
    NotConnected(ConnectError),
    /// The provider said in HTTP/2 that it has not processed the request, each time it was offered.
    Declined,
    /// The provider may have got the request.
    ConnectionLost,
}

impl From<ConnectError> for SendError {
    fn from(error: ConnectError) -> Self {
        Self::NotConnected(error)
    }
}

/// Marks a reply whose body is passed off as empty.
#[derive(Clone)]
struct BodyWithheld;

/// Sends model calls. Each kind of pool is made when it is first used, since reading the system's
/// root certificates takes a while, and a machine that only speaks plain HTTP may have none.
pub(crate) struct ProviderClient {
    egress: Arc<Egress>,
    /// This covers the lookup of the name, a proxy's tunnel and the TLS handshake too.
    pub(crate) connect_timeout: Duration,
    /// The limit holds for each host.
    pub(crate) idle_connections_max: usize,
    plain: OnceLock<Pool<PlainStream>>,
    forwarded: OnceLock<Pool<ForwardedStream>>,
    secure: OnceLock<SecurePools>,
}

impl ProviderClient {
    pub(crate) fn new(
        egress: Arc<Egress>,
        connect_timeout: Duration,
        idle_connections_max: usize,
    ) -> Self {
        Self {
            egress,
            connect_timeout,
            idle_connections_max,
            plain: OnceLock::new(),
            forwarded: OnceLock::new(),
            secure: OnceLock::new(),
        }
    }

    /// Gives the head of the reply. An error says whether the request can have left.
    pub(crate) async fn send(
        &self,
        request: ProviderRequest,
    ) -> Result<ProviderResponse, SendError> {
        let proxy = self.egress.proxies.for_uri(request.uri())?;
        // These two are boxed, so that each call carries room only for the way that it takes.
        if is_secure(request.uri()) {
            return Box::pin(self.send_secure(request, proxy)).await;
        }
        if let Some(proxy) = proxy {
            return Box::pin(self.send_forwarded(request, proxy)).await;
        }
        let pool = self.plain.get_or_init(|| {
            plain_pool(connector::plain(self.connect_timeout), self.idle_connections_max)
        });
        pool.request(request).await.map_err(|error| send_error(&error, None))
    }

    async fn send_secure(
        &self,
        request: ProviderRequest,
        proxy: Option<&EgressProxy>,
    ) -> Result<ProviderResponse, SendError> {
        let place = self.secure_pools()?.take_place();
        for _ in 0..OFFERS_MAX {
            match place.pool.request(request.clone()).await {
                Ok(mut response) => {
                    // The call keeps its place for as long as its reply is read.
                    response.extensions_mut().insert(place);
                    return Ok(response);
                }
                Err(error) if is_declined_unread(&request, &error) => {}
                Err(error) => return Err(send_error(&error, proxy)),
            }
        }
        Err(SendError::Declined)
    }

    /// Hands a plain HTTP request to the proxy, whose own answers look like the provider's.
    async fn send_forwarded(
        &self,
        mut request: ProviderRequest,
        proxy: &EgressProxy,
    ) -> Result<ProviderResponse, SendError> {
        if let Some(authorization) = &proxy.authorization {
            request.headers_mut().insert(PROXY_AUTHORIZATION, authorization.clone());
        }
        let response = self.forwarding_pool(proxy)?.request(request).await;
        let mut response = response.map_err(|error| forwarding_error(&error, proxy))?;
        if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
            let detail = format!("proxy authorization required (through {proxy})");
            return Err(ConnectError::new(ConnectFailure::Proxy, detail).into());
        }
        // A proxy's error page can quote the request's headers, with the proxy's credentials.
        if is_error_page(&response) {
            response.extensions_mut().insert(BodyWithheld);
        }
        Ok(response)
    }

    fn secure_pools(&self) -> Result<&SecurePools, ConnectError> {
        if let Some(pools) = self.secure.get() {
            return Ok(pools);
        }
        let connector = connector::secure(&self.egress, self.connect_timeout)?;
        Ok(self.secure.get_or_init(|| SecurePools::new(connector, self.idle_connections_max)))
    }

    /// There is only one proxy for plain HTTP.
    fn forwarding_pool(&self, proxy: &EgressProxy) -> Result<&Pool<ForwardedStream>, ConnectError> {
        if let Some(pool) = self.forwarded.get() {
            return Ok(pool);
        }
        let connector = connector::forwarding(&self.egress, proxy, self.connect_timeout)?;
        Ok(self.forwarded.get_or_init(|| plain_pool(connector, self.idle_connections_max)))
    }
}

fn send_error(error: &ClientError, proxy: Option<&EgressProxy>) -> SendError {
    if error.is_connect() {
        ConnectError::from_client(error, proxy).into()
    } else {
        SendError::ConnectionLost
    }
}

/// The only connection is to the proxy, so even a handshake or a certificate that fails is the proxy's.
fn forwarding_error(error: &ClientError, proxy: &EgressProxy) -> SendError {
    let mut error = send_error(error, Some(proxy));
    if let SendError::NotConnected(not_connected) = &mut error {
        not_connected.failure = ConnectFailure::Proxy;
    }
    error
}

/// Whether the provider cannot have carried the request out (RFC 9113, section 8.7).
/// Servers retire their connections as a matter of routine, and requests on their way then meet this.
fn is_declined_unread(request: &ProviderRequest, error: &ClientError) -> bool {
    let mut causes = std::iter::successors(error.source(), |cause| (*cause).source());
    let Some(cause) = causes.find_map(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    if !cause.is_remote() {
        return false;
    }
    match cause.reason() {
        Some(h2::Reason::REFUSED_STREAM) => cause.is_reset(),
        // A GOAWAY is the error of each stream that the provider has not taken. hyper also gives it to
        // a stream that was taken, if it arrives between the sending of the headers and of the body.
        // The body is then never sent, so the provider can act only on a request that needs none.
        Some(h2::Reason::NO_ERROR) => cause.is_go_away() && !acts_by_headers_alone(request),
        _ => false,
    }
}

/// Whether the request changes something and has no body, as a delete or a cancel does.
fn acts_by_headers_alone(request: &ProviderRequest) -> bool {
    !request.method().is_safe() && request.body().is_end_stream()
}

/// Every provider's API gives its errors in JSON.
fn is_error_page(response: &ProviderResponse) -> bool {
    let media_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    !response.status().is_success() && !media_type.is_some_and(|name| name.contains("json"))
}

/// Whether a reply may be a forwarding proxy's own error page, and not the provider's.
pub(crate) fn may_be_the_proxys(response: &ProviderResponse) -> bool {
    response.extensions().get::<BodyWithheld>().is_some()
}

/// Gives the next bytes of a reply's body, or `None` at its end.
pub(crate) async fn next_chunk(response: &mut ProviderResponse) -> Result<Option<Bytes>, Ending> {
    if may_be_the_proxys(response) {
        return Ok(None);
    }
    while let Some(frame) = response.body_mut().frame().await {
        // A frame that is no data is a trailer, which no provider's API has.
        if let Ok(chunk) = frame.or(Err(Ending::ConnectionLost))?.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}
