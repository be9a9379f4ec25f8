//! Sends the HTTP requests of the AWS and Azure libraries, and remembers what went wrong.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use reqwest::{Client, Url};

use super::cause::{self, Cause};
use crate::HttpClientFactory;

/// A reply with a token is a few kilobytes long.
const REPLY_BYTES_MAX: usize = 1 << 20;
const EGRESS_FIX: &str = "check that address, the firewall, the egress proxy and `network.ca_file`";

/// The kind of endpoint decides the route, and its address does not: a metadata service may have
/// any name, or an IPv6 address that looks like an ordinary private one.
#[derive(Debug, Clone, Copy)]
pub(super) enum Route {
    /// The way of Talon's other requests, with its egress proxy and private CA.
    Egress,
    /// No proxy. A proxy would see the credentials, or answer with those of its own machine.
    Direct,
}

impl Route {
    /// If a metadata address gives no reply, Talon is most likely not on that cloud, which the
    /// source's own advice says.
    fn no_reply(self, text: String) -> Cause {
        match self {
            Self::Egress => Cause { text, fix: Some(EGRESS_FIX) },
            Self::Direct => Cause { text, fix: None },
        }
    }
}

#[derive(Clone)]
pub(super) struct Transport {
    http_clients: HttpClientFactory,
    /// What went wrong with the latest request, in words that hold no secret.
    problem: Arc<Mutex<Option<Cause>>>,
}

/// The details are kept back for [`Transport::take_problem`].
#[derive(Debug, thiserror::Error)]
#[error("the request got no usable reply")]
pub(super) struct NoReply;

impl Transport {
    pub(super) fn new(http_clients: HttpClientFactory) -> Self {
        Self { http_clients, problem: Arc::default() }
    }

    pub(super) fn take_problem(&self) -> Option<Cause> {
        self.problem.lock().take()
    }

    pub(super) async fn send(
        &self,
        route: Route,
        request: reqwest::Request,
    ) -> Result<http::Response<Bytes>, NoReply> {
        let server = request.url().origin().ascii_serialization();
        // This stands if the deadline ends the request. An earlier try's problem says more.
        let unanswered = route.no_reply(format!("{server} did not answer in time"));
        self.problem.lock().get_or_insert(unanswered);

        let result = self.exchange(route, request, &server).await;
        *self.problem.lock() = match &result {
            Ok(reply) if reply.status().is_success() => None,
            Ok(reply) => {
                let body = String::from_utf8_lossy(reply.body());
                Some(cause::refusal(&server, reply.status(), &body).into())
            }
            Err(problem) => Some(route.no_reply(problem.clone())),
        };
        result.map_err(|_| NoReply)
    }

    async fn exchange(
        &self,
        route: Route,
        request: reqwest::Request,
        server: &str,
    ) -> Result<http::Response<Bytes>, String> {
        let failed = |error: reqwest::Error| cause::failed_request(server, &error);
        let client = self.client(route, request.url().clone()).await?;
        let mut response = client.execute(request).await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > REPLY_BYTES_MAX {
                return Err(format!("{server} answered with more than 1 MiB"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(http::Response::from(response).map(|_emptied_body| body.into()))
    }

    /// Making a client can read the system's root certificates, which blocks.
    async fn client(&self, route: Route, url: Url) -> Result<Client, String> {
        let http_clients = self.http_clients.clone();
        let making = tokio::task::spawn_blocking(move || match route {
            Route::Egress => http_clients(url.as_str()),
            Route::Direct => direct_client(&url).map_err(|error| error.to_string()),
        });
        let made = making.await.unwrap_or_else(|error| Err(error.to_string()));
        made.map_err(|reason| format!("no HTTP client could be made ({reason})"))
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Transport").finish_non_exhaustive()
    }
}

fn direct_client(url: &Url) -> reqwest::Result<Client> {
    let builder = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    if url.scheme() == "https" {
        builder.build()
    } else {
        // A machine may have no system roots, and plain HTTP needs none.
        builder.tls_certs_only([]).build()
    }
}
