//! Sends an attempt's one request, and says no more about it than was seen.

use reqwest::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use reqwest::{RequestBuilder, Response};
use secrecy::{ExposeSecret, SecretString};
use talon_domain::{
    ActionName, AttemptStatus, Auth, Finding, HttpTarget, Outcome, Owner, PiiAction, Provenance,
};
use talon_inspect::{SecretMask, inspect_text};

use super::attempt::Claimed;
use crate::keyring::Purpose;
use crate::{Active, Lease, Overloaded, Share, Talon};

const REPLY_BYTES_MAX: usize = 1024 * 1024;
/// So much of a reply counts against no share, and is kept whatever its agent holds.
const UNCOUNTED_REPLY_BYTES: usize = 64 * 1024;

/// What the destination answered. It goes to the claimant, and is never stored.
#[derive(Debug, Clone)]
pub struct Reply {
    pub http_status: u16,
    pub content_type: String,
    /// `None` if policy withholds it.
    pub body: Option<String>,
    pub truncated: bool,
    /// The body is an MCP tool's result.
    pub is_tool_result: bool,
}

/// An answer whose bytes policy has not yet seen.
pub(super) struct Unscreened {
    pub(super) outcome: Outcome,
    /// It has no body yet.
    pub(super) reply: Reply,
    pub(super) bytes: Vec<u8>,
}

/// A destination's key, and the header that carries it.
pub(super) struct Key {
    pub(super) header: (HeaderName, HeaderValue),
    secret: SecretString,
}

impl Active {
    pub(super) fn with_query(&self, url: &str, owner: &Owner, action: &ActionName) -> String {
        let query = self.settings.queries.get(&owner.agent).and_then(|it| it.get(action));
        query.map_or_else(|| url.into(), |query| format!("{url}?{query}"))
    }
}

impl Talon {
    pub(super) async fn dispatch(
        &self,
        claimed: &Claimed,
        target: &HttpTarget,
        memory: &mut Lease,
    ) -> (Outcome, Option<Reply>) {
        let (request, key) = match self.request(claimed, target).await {
            Ok(_) if !claimed.ends_in_time(target.timeout) => {
                return (Outcome::not_dispatched("dispatch_too_late"), None);
            }
            Ok(prepared) => prepared,
            Err(code) => return (Outcome::not_dispatched(code), None),
        };
        let response = match request.send().await {
            Ok(response) => response,
            // The connection is new and the request is never sent twice, so nothing has left.
            Err(error) if error.is_connect() || error.is_builder() => {
                return (Outcome::not_dispatched("dispatch_transport_error"), None);
            }
            Err(error) if error.is_timeout() => {
                return (Outcome::unknown("dispatch_timeout_after_send"), None);
            }
            Err(_) => return (Outcome::unknown("dispatch_response_lost"), None),
        };
        let http_status = response.status().as_u16();
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
        let content_type =
            content_type.and_then(|it| it.split(';').next()).unwrap_or_default().to_owned();
        let seen =
            |code: &str| Outcome { http_status: Some(http_status), ..Outcome::unknown(code) };
        let Ok((bytes, truncated)) = read(response, memory).await else {
            return (seen("dispatch_response_truncated"), None);
        };

        let mut outcome = match http_status {
            300..400 => seen("dispatch_redirect_refused"),
            _ => seen(&format!("http_{http_status}")),
        };
        if target.success.contains(&http_status) {
            (outcome.status, outcome.provenance) = (AttemptStatus::Succeeded, Provenance::Observed);
        }
        let reply =
            Reply { http_status, content_type, body: None, truncated, is_tool_result: false };
        self.screen(claimed, key, memory.share(), Unscreened { outcome, reply, bytes }).await
    }

    /// Gives the reply its body, as policy lets the agent see it.
    pub(super) async fn screen(
        &self,
        claimed: &Claimed,
        key: Option<Key>,
        share: &Share,
        Unscreened { mut outcome, mut reply, bytes }: Unscreened,
    ) -> (Outcome, Option<Reply>) {
        outcome.reply = Some(self.keyring.digest(Purpose::Body, &bytes));
        let (active, agent) = (claimed.active.clone(), claimed.intent.owner.agent.clone());
        // A destination may echo its credential, which the agent must never hold.
        let masked = move |text: &str| match &key {
            Some(key) => {
                SecretMask::new(key.secret.expose_secret()).apply_to_text(text).into_owned()
            }
            None => text.to_owned(),
        };
        reply.content_type = masked(&reply.content_type);
        let withheld = (outcome.clone(), Some(reply.clone()));
        let screened = share.inspect(bytes.len(), move || {
            let text = masked(&String::from_utf8_lossy(&bytes));
            let policy = active.generation.policy();
            let action =
                |it: &Finding| policy.organization.response_action(&policy.agents[&agent], it);
            let body = inspect_text(active.detectors(&agent), &text).ok().and_then(|inspection| {
                for finding in &inspection.content().findings {
                    let strictest =
                        outcome.reply_findings.entry(finding.entity.clone()).or_default();
                    *strictest = action(finding).max(*strictest);
                }
                let redacted =
                    inspection.rewrite(|it| action(it) == PiiAction::Redact, Default::default());
                let is_blocked = outcome.reply_findings.values().any(|it| *it == PiiAction::Block);
                redacted
                    .map_or(Some(text.clone()), |it| String::from_utf8(it).ok())
                    .filter(|_| !is_blocked)
            });
            (outcome, Some(Reply { body, ..reply }))
        });
        // The outcome stands even if the reply gets no turn at inspection.
        screened.await.unwrap_or(withheld)
    }

    /// Fails with the code of an attempt that could not be sent.
    async fn request(
        &self,
        claimed: &Claimed,
        target: &HttpTarget,
    ) -> Result<(RequestBuilder, Option<Key>), &'static str> {
        let Claimed { intent, attempt, arguments, active, .. } = claimed;
        let url = active.with_query(&target.url, &intent.owner, &intent.action);
        let client = self.once_only.client(&url).ok().zip(target.method.parse().ok());
        let (client, method) = client.ok_or("dispatch_transport_error")?;
        let request = client
            .request(method, url)
            .timeout(target.timeout)
            .header(CONTENT_TYPE, "application/json")
            .header("idempotency-key", intent.idempotency_key())
            .header("x-talon-operation-ref", intent.reference.to_string())
            .header("x-talon-attempt-id", intent.attempt_id(attempt.ordinal))
            .body(arguments.as_str().to_owned());
        let key = self.key(target.auth.as_ref(), &intent.owner).await?;
        Ok((request.headers(key.iter().map(|it| it.header.clone()).collect()), key))
    }

    pub(super) async fn key(
        &self,
        auth: Option<&Auth>,
        owner: &Owner,
    ) -> Result<Option<Key>, &'static str> {
        let Some(auth) = auth else { return Ok(None) };
        let secret = self.secret(&auth.secret, Some(owner)).await.or(Err("secret_unavailable"))?;
        let value = format!("{} {}", auth.scheme, secret.expose_secret());
        let header = auth.header.parse().ok().zip(HeaderValue::try_from(value.trim_start()).ok());
        let mut header = header.ok_or("secret_unavailable")?;
        header.1.set_sensitive(true);
        Ok(Some(Key { header, secret }))
    }
}

/// How much may be kept of a reply of this length. The attempt has been made, so a reply for which its
/// agent's share has no room is cut short instead of refused.
pub(super) fn room_for(length: usize, memory: &mut Lease) -> usize {
    let wanted = length.min(REPLY_BYTES_MAX);
    match memory.grow_to(wanted.saturating_sub(UNCOUNTED_REPLY_BYTES)) {
        Ok(()) => wanted,
        Err(Overloaded) => UNCOUNTED_REPLY_BYTES + memory.amount(),
    }
}

/// The start of the body, and whether there was more.
async fn read(mut response: Response, memory: &mut Lease) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        let room = room_for(body.len(), memory);
        if body.len() > room {
            body.truncate(room);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}
