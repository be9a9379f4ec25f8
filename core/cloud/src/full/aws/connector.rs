//! Lets the AWS libraries send their requests through a [`Transport`].

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_types::body::SdkBody;

use crate::full::transport::{Route, Transport};

pub(super) fn http_client(transport: &Transport, route: Route) -> SharedHttpClient {
    let connector = SharedHttpConnector::new(Connector { transport: transport.clone(), route });
    http_client_fn(move |_timeouts, _components| connector.clone())
}

#[derive(Debug, Clone)]
struct Connector {
    transport: Transport,
    route: Route,
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().send(request))
    }
}

impl Connector {
    async fn send(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let request = request.try_into_http1x().map_err(not_retried)?;
        // No credentials provider streams its body, so the bytes are always at hand.
        let request = request.map(|body| body.bytes().unwrap_or_default().to_vec());
        let request = request.try_into().map_err(not_retried)?;
        let sent = self.transport.send(self.route, request).await;
        let reply = sent.map_err(|error| ConnectorError::io(error.into()))?;
        reply.map(SdkBody::from).try_into().map_err(not_retried)
    }
}

fn not_retried(error: impl std::error::Error + Send + Sync + 'static) -> ConnectorError {
    ConnectorError::other(error.into(), None)
}
