//! Lets the Azure library send its requests through a [`Transport`].

use azure_core::error::{ErrorKind, ResultExt};
use azure_core::http::headers::Headers;
use azure_core::http::{AsyncRawResponse, HttpClient, Request, Url};
use bytes::Bytes;

use crate::full::transport::{Route, Transport};

const METADATA_ORIGIN: &str = "http://169.254.169.254";
/// This replaces the metadata service's origin in Azure's SDKs for other languages. The one for
/// Rust has no such setting.
const METADATA_ORIGIN_VARIABLE: &str = "AZURE_POD_IDENTITY_AUTHORITY_HOST";

#[derive(Debug)]
pub(super) struct Connector {
    pub(super) transport: Transport,
    pub(super) route: Route,
}

#[async_trait::async_trait]
impl HttpClient for Connector {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<AsyncRawResponse> {
        let request = convert(request)
            .map_err(|error| azure_core::Error::new(ErrorKind::DataConversion, error))?;
        let reply = self.transport.send(self.route, request).await.with_kind(ErrorKind::Io)?;

        // The library reads `retry-after` among these.
        let mut headers = Headers::new();
        for (name, value) in reply.headers() {
            if let Ok(value) = value.to_str() {
                headers.insert(name.to_string(), value.to_owned());
            }
        }
        Ok(AsyncRawResponse::from_bytes(reply.status().as_u16().into(), headers, reply.into_body()))
    }
}

fn convert(
    request: &Request,
) -> Result<reqwest::Request, Box<dyn std::error::Error + Send + Sync>> {
    let mut builder =
        http::Request::builder().method(request.method().as_str()).uri(destination(request.url()));
    for (name, value) in request.headers().iter() {
        builder = builder.header(name.as_str(), value.as_str());
    }
    Ok(builder.body(Bytes::from(request.body()))?.try_into()?)
}

fn destination(url: &Url) -> String {
    if url.origin().ascii_serialization() == METADATA_ORIGIN
        && let Some(origin) = std::env::var_os(METADATA_ORIGIN_VARIABLE)
    {
        let origin = origin.to_string_lossy();
        return url.as_str().replacen(METADATA_ORIGIN, origin.trim_end_matches('/'), 1);
    }
    url.to_string()
}
