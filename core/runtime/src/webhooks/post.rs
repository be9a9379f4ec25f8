//! One request to a receiver, and what its answer means. No message here holds the URL, which can be a
//! secret.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Response, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use talon_config::{Exporter, Webhook, WebhookKind};
use talon_domain::ids::SecretName;

use super::message::{payload, signature};
use super::notices::DueNotice;
use super::service::Webhooks;
use super::slack;
use crate::error::Fault;
use crate::support::http::start_of_body;
use crate::support::now;
use crate::support::retry_advice::RetryAdvice;
use crate::telemetry::otlp::{self, Rejected};

const SEND_TIMEOUT: Duration = Duration::from_secs(15);

/// Why a delivery did not succeed.
pub(super) struct Failure {
    pub(super) kind: FailureKind,
    pub(super) message: String,
    /// The wait that the receiver has asked for, or zero.
    pub(super) retry_after: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FailureKind {
    /// The same request may succeed later.
    Passing,
    /// The receiver objects to the body, so a smaller one may succeed.
    BodyRefused,
    /// Nothing more is sent until an operator resumes the webhook.
    NeedsOperator,
}

impl Failure {
    pub(super) fn new(kind: FailureKind, message: String) -> Self {
        Self { kind, message, retry_after: Duration::ZERO }
    }

    pub(super) fn passing(message: impl ToString) -> Self {
        Self::new(FailureKind::Passing, message.to_string())
    }

    fn of_answer(response: &Response) -> Self {
        let kind = match response.status() {
            StatusCode::GONE => FailureKind::NeedsOperator,
            StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE => FailureKind::BodyRefused,
            _ => FailureKind::Passing,
        };
        let advice = RetryAdvice::read(response.headers(), &[], now().into());
        let message = format!("it answered {}", response.status());
        Self { kind, message, retry_after: advice.wait.unwrap_or_default() }
    }
}

impl<E: Into<Fault>> From<E> for Failure {
    fn from(fault: E) -> Self {
        Self::passing(fault.into())
    }
}

impl Webhooks {
    pub(super) async fn post_notice(
        &self,
        webhook: &Webhook,
        DueNotice { entry, topic }: &DueNotice,
    ) -> Result<(), Failure> {
        let active = self.policy.active()?;
        let public_url = active.settings.public_url.as_deref();
        let body = if webhook.kind == WebhookKind::Slack {
            slack::payload(entry, *topic, public_url).to_string()
        } else {
            payload(entry, *topic, public_url).to_string()
        };
        let id = format!("msg_{}_{}", entry.log, entry.seq);
        let second = now().micros() / 1_000_000;
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.insert("webhook-id", id.parse().map_err(Failure::passing)?);
        headers.insert("webhook-timestamp", second.into());
        if let Some(name) = &webhook.secret {
            let secret = self.secrets.value_for(name, None).await?;
            let signature = signature(secret.expose_secret(), &format!("{id}.{second}.{body}"));
            let signature = signature.map_err(Failure::passing)?;
            headers.insert("webhook-signature", signature.parse().map_err(Failure::passing)?);
        }
        self.post(webhook, headers, body.into()).await?;
        Ok(())
    }

    /// Says what an OTLP receiver has rejected of a batch that it took, if anything.
    pub(super) async fn post_batch(
        &self,
        webhook: &Webhook,
        exporter: &Exporter,
        body: Vec<u8>,
    ) -> Result<Option<Rejected>, Failure> {
        let mut headers = self.secret_headers(exporter).await?;
        let is_otlp = exporter.format.otlp_path().is_some();
        let media_type = if is_otlp { "application/x-protobuf" } else { "application/x-ndjson" };
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        let response = self.post(webhook, headers, body).await?;
        if !is_otlp {
            return Ok(None);
        }
        let answer = start_of_body(response).await;
        let answer = answer.or(Err(Failure::passing("its answer broke off")))?;
        Ok(otlp::rejected_in(exporter.format, &answer))
    }

    async fn post(
        &self,
        webhook: &Webhook,
        headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Response, Failure> {
        let url = self.url_of(webhook).await?;
        let url = url.expose_secret();
        let unreachable = |error| Failure::passing(format!("it cannot be reached: {error}"));
        let client = self.policy.active()?.egress.once_only_client(url).map_err(unreachable)?;
        let request = client.http.post(url).timeout(SEND_TIMEOUT).headers(headers).body(body);
        // The error's own text would hold the URL.
        match request.send().await {
            Ok(response) if response.status().is_success() => Ok(response),
            Ok(response) => Err(Failure::of_answer(&response)),
            Err(error) if error.is_connect() => Err(unreachable(client.explain(&error))),
            Err(error) if error.is_timeout() => Err(Failure::passing("it did not answer")),
            Err(_) => Err(Failure::passing("it closed the connection without an answer")),
        }
    }

    /// The vault is read for each request, so that a new value needs no reload.
    pub(super) async fn url_of(&self, webhook: &Webhook) -> Result<SecretString, Failure> {
        let Some(in_vault) = &webhook.url_in_vault else { return Ok(webhook.url.clone().into()) };
        let name = &in_vault.secret;
        let value = self.secrets.value_for(name, None).await?;
        match webhook.kind.endpoint(value.expose_secret(), in_vault.allows_http) {
            Ok(url) => Ok(url.into()),
            Err(expected) => Err(Failure::passing(format!("the secret {name}: {expected}"))),
        }
    }

    pub(super) async fn secret_headers(&self, exporter: &Exporter) -> Result<HeaderMap, Failure> {
        let mut headers = HeaderMap::new();
        for (header, secret) in &exporter.secret_headers {
            let header: HeaderName = header.parse().map_err(Failure::passing)?;
            headers.insert(header, self.header_value(secret).await?);
        }
        Ok(headers)
    }

    async fn header_value(&self, name: &SecretName) -> Result<HeaderValue, Failure> {
        let secret = self.secrets.value_for(name, None).await?;
        let Ok(mut value) = HeaderValue::from_str(secret.expose_secret().trim()) else {
            let message = format!("the secret {name} must be one line of text to go in a header");
            return Err(Failure::passing(message));
        };
        value.set_sensitive(true);
        Ok(value)
    }
}
