//! Carries the requests to the identity provider, by Talon's way out of the network.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use openidconnect::{AsyncHttpClient, HttpRequest, HttpResponse};

use super::SignInFailure;
use crate::support::egress::Egress;

const TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_BYTES_MAX: usize = 1024 * 1024;

pub(super) struct Transport {
    egress: Arc<Egress>,
    /// The provider's metadata names its other addresses, and must not lead a secret off TLS.
    requires_tls: bool,
}

impl Transport {
    pub(super) fn new(egress: Arc<Egress>, issuer: &str) -> Self {
        Self { egress, requires_tls: !issuer.starts_with("http:") }
    }

    async fn send(&self, request: HttpRequest) -> Result<HttpResponse, SignInFailure> {
        let url = request.uri().to_string();
        if self.requires_tls && !url.starts_with("https:") {
            return Err(SignInFailure::unavailable(
                "its metadata names an address that is not https",
            ));
        }
        let client = self.egress.once_only_client(&url).map_err(SignInFailure::unavailable)?;
        let mut request =
            reqwest::Request::try_from(request).map_err(SignInFailure::unavailable)?;
        *request.timeout_mut() = Some(TIMEOUT);
        let response = match client.http.execute(request).await {
            Ok(response) => hyper::Response::from(response),
            Err(error) => return Err(SignInFailure::unavailable(client.explain(&error))),
        };
        let (head, body) = response.into_parts();
        let Ok(body) = Limited::new(body, ANSWER_BYTES_MAX).collect().await else {
            return Err(SignInFailure::unavailable("its answer broke off, or has more than 1 MiB"));
        };
        Ok(HttpResponse::from_parts(head, body.to_bytes().into()))
    }
}

impl<'a> AsyncHttpClient<'a> for Transport {
    type Error = SignInFailure;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, SignInFailure>> + Send + 'a>>;

    fn call(&'a self, request: HttpRequest) -> Self::Future {
        Box::pin(self.send(request))
    }
}
