//! Dispatches an attempt to an HTTP destination.

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, RequestBuilder, Response};
use talon_domain::action::{AttemptStatus, HttpTarget, Outcome, Provenance};

use super::dispatch::{Claimed, Dispatcher, Unscreened};
use super::media::Media;
use super::reply::{Dispatched, KeptBody, Reply, room_for};
use crate::admission::lease::Lease;
use crate::destinations::service::SentSecrets;

const TRANSPORT_ERROR: &str = "dispatch_transport_error";

impl Dispatcher {
    pub(super) async fn send_http(
        &self,
        claimed: &Claimed,
        target: &HttpTarget,
        memory: &mut Lease,
    ) -> Dispatched {
        let url = claimed.url_with_query(&target.url);
        let client = match self.destinations.client(&url) {
            Ok(client) => client,
            Err(error) => return claimed.not_connected(TRANSPORT_ERROR, &error).into(),
        };
        let Some(mut request) = http_request(&client.http, url, claimed, target) else {
            return Outcome::not_dispatched(TRANSPORT_ERROR).into();
        };
        let credential = self.destinations.credential(target.auth.as_ref(), &claimed.intent.owner);
        let Ok(credential) = credential.await else {
            return Outcome::not_dispatched("secret_unavailable").into();
        };
        if let Some(credential) = &credential {
            let header = (credential.header.clone(), credential.value.clone());
            request = request.headers([header].into_iter().collect());
        }
        if !claimed.ends_in_time(target.timeout) {
            return Outcome::not_dispatched("dispatch_too_late").into();
        }
        let response = match request.send().await {
            Ok(response) => response,
            // The connection is new and the request is never sent twice, so nothing has left. A
            // proxy gets the request only after it has opened its tunnel.
            Err(error) if error.is_connect() => {
                return claimed.not_connected(TRANSPORT_ERROR, &client.explain(&error)).into();
            }
            Err(error) => return outcome_without_response(&error).into(),
        };
        let http_status = response.status().as_u16();
        let content_type = media_type_of(&response).unwrap_or_default().to_owned();
        let Ok(KeptBody { bytes, truncated }) = read_start(response, memory).await else {
            return unknown_after(http_status, "dispatch_response_truncated").into();
        };
        let unscreened = Unscreened {
            outcome: outcome_of_status(target, http_status),
            reply: Reply {
                http_status,
                content_type,
                body: None,
                truncated,
                is_tool_result: false,
            },
            bytes,
            media: Media::default(),
            secrets: SentSecrets::of(credential.as_ref()),
        };
        self.screen(claimed, memory.share(), unscreened).await
    }
}

/// Gives `None` if the method is not one.
fn http_request(
    client: &Client,
    url: String,
    claimed: &Claimed,
    target: &HttpTarget,
) -> Option<RequestBuilder> {
    let Claimed { intent, attempt, arguments, .. } = claimed;
    let request = client
        .request(target.method.parse().ok()?, url)
        .timeout(target.timeout)
        .header(CONTENT_TYPE, "application/json")
        .header("idempotency-key", intent.idempotency_key())
        .header("x-talon-operation-ref", intent.reference.to_string())
        .header("x-talon-attempt-id", intent.attempt_id(attempt.ordinal))
        .body(arguments.as_str().to_owned());
    Some(request)
}

fn outcome_without_response(error: &reqwest::Error) -> Outcome {
    if error.is_builder() {
        Outcome::not_dispatched(TRANSPORT_ERROR)
    } else if error.is_timeout() {
        Outcome::unknown("dispatch_timeout_after_send")
    } else {
        Outcome::unknown("dispatch_response_lost")
    }
}

/// Only a status that the action lists as a success proves anything.
fn outcome_of_status(target: &HttpTarget, http_status: u16) -> Outcome {
    let mut outcome = match http_status {
        300..400 => unknown_after(http_status, "dispatch_redirect_refused"),
        _ => unknown_after(http_status, &format!("http_{http_status}")),
    };
    if target.success.contains(&http_status) {
        outcome.status = AttemptStatus::Succeeded;
        outcome.provenance = Provenance::Observed;
    }
    outcome
}

fn unknown_after(http_status: u16, code: &str) -> Outcome {
    Outcome { http_status: Some(http_status), ..Outcome::unknown(code) }
}

fn media_type_of(response: &Response) -> Option<&str> {
    response.headers().get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()
}

/// A library's limited reader fails past its limit, and this must keep the start instead.
async fn read_start(mut response: Response, memory: &mut Lease) -> reqwest::Result<KeptBody> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        bytes.extend_from_slice(&chunk);
        let room = room_for(bytes.len(), memory);
        if bytes.len() > room {
            bytes.truncate(room);
            return Ok(KeptBody { bytes, truncated: true });
        }
    }
    Ok(KeptBody { bytes, truncated: false })
}
