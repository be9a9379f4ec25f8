//! What a dispatch starts from and ends with, whatever protocol its destination speaks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::action::{Arguments, Attempt, Intent, Outcome};
use talon_domain::ids::Digest;
use talon_inspect::Echoes;

use super::media::Media;
use super::reply::{Dispatched, Reply, screen_text};
use crate::admission::share::{Overloaded, Share};
use crate::destinations::mcp::pool::McpSessions;
use crate::destinations::service::{Destinations, SentSecrets};
use crate::detection::pass::Inspected;
use crate::foundation::Foundation;
use crate::policy::active::Active;
use crate::policy::pins::service::Pins;
use crate::storage::keyring::{DigestOf, Keyring};
use crate::storage::pseudonyms::{PseudonymStore, ShownValues, ValueScope};
use crate::support::blocking;
use crate::support::connect_error::ConnectError;

/// An attempt whose claim is on disk. Nothing is dispatched without one.
pub(super) struct Claimed {
    pub(super) intent: Intent,
    pub(super) attempt: Attempt,
    pub(super) arguments: Arguments,
    /// Identical calls share this digest, if they may join or need approval.
    pub(super) call_digest: Option<Digest>,
    /// The values that stand in the arguments for the agent's pseudonyms.
    pub(super) echoes: Option<Arc<Echoes>>,
    /// This is the generation that the claim was judged under.
    pub(super) active: Arc<Active>,
    /// This was taken before the claim was asked for.
    pub(super) asked_at: Instant,
}

impl Claimed {
    /// A process that was paused must not send what others may already have called unknown.
    pub(super) fn ends_in_time(&self, timeout: Duration) -> bool {
        self.attempt.started_at + (self.asked_at.elapsed() + timeout) < self.attempt.deadline
    }

    /// The outcome of an attempt that made no connection. The operator is told the fix.
    pub(super) fn not_connected(&self, code: &str, error: &ConnectError) -> Outcome {
        let Intent { action, owner, .. } = &self.intent;
        error.warn(format_args!("the destination of action {action} of agent {}", owner.agent));
        Outcome { connect_failure: Some(error.failure), ..Outcome::not_dispatched(code) }
    }

    pub(super) fn url_with_query(&self, url: &str) -> String {
        self.active.url_with_query(url, &self.intent.owner, &self.intent.action)
    }
}

/// An answer whose bytes policy has not yet seen.
pub(super) struct Unscreened {
    pub(super) outcome: Outcome,
    /// The reply has no body yet.
    pub(super) reply: Reply,
    pub(super) bytes: Vec<u8>,
    /// These were taken out of the bytes, and go back in once those are screened.
    pub(super) media: Media,
    pub(super) secrets: SentSecrets,
}

/// A reply's text once policy has seen it.
struct Screened {
    outcome: Outcome,
    /// There is none if policy withholds it.
    body: Option<String>,
    /// There is none unless pseudonyms are on.
    shown: Option<ShownValues>,
}

/// Sends an attempt's one request, and says no more about it than was seen. It cannot reach the log.
pub(crate) struct Dispatcher {
    pub(super) destinations: Arc<Destinations>,
    pub(super) sessions: Arc<McpSessions>,
    pub(super) pins: Arc<Pins>,
    keyring: Arc<Keyring>,
    pseudonyms: PseudonymStore,
}

impl Dispatcher {
    pub(crate) fn new(
        foundation: &Foundation,
        destinations: Arc<Destinations>,
        sessions: Arc<McpSessions>,
        pins: Arc<Pins>,
    ) -> Self {
        let keyring = foundation.keyring.clone();
        Self { destinations, sessions, pins, keyring, pseudonyms: foundation.pseudonyms.clone() }
    }

    /// Gives the reply its body, as policy lets the agent see it.
    pub(super) async fn screen(
        &self,
        claimed: &Claimed,
        share: &Share,
        unscreened: Unscreened,
    ) -> Dispatched {
        let Unscreened { mut outcome, mut reply, bytes, media, secrets } = unscreened;
        outcome.reply = Some(self.keyring.digest(DigestOf::Body, &media.appended_to(&bytes)));
        outcome.not_inspected = media.kinds();
        reply.content_type = secrets.mask_in(&reply.content_type);
        let screened = self.screen_bytes(claimed, share, outcome.clone(), bytes, secrets).await;
        let Ok(Screened { outcome, body, shown }) = screened else {
            // The outcome stands even if the reply gets no turn at inspection.
            return Dispatched { outcome, reply: Some(reply) };
        };
        if let Some(issued) = shown.filter(|issued| !issued.is_empty()) {
            self.keep_values(claimed, issued).await;
        }
        reply.body = body.map(|body| media.put_back(body));
        Dispatched { outcome, reply: Some(reply) }
    }

    async fn screen_bytes(
        &self,
        claimed: &Claimed,
        share: &Share,
        outcome: Outcome,
        bytes: Vec<u8>,
        secrets: SentSecrets,
    ) -> Result<Screened, Overloaded> {
        let active = claimed.active.clone();
        let owner = claimed.intent.owner.clone();
        let store = self.pseudonyms.clone();
        let echoes = claimed.echoes.clone();
        let pass = active.detection_pass(Some(&owner.agent), Inspected::ToolReply);
        let screened = pass.inspect(share, bytes.len(), move |pass| {
            let text = secrets.mask_in(&String::from_utf8_lossy(&bytes));
            let mut outcome = outcome.clone();
            let mut shown = active.uses_pseudonyms(&owner.agent).then(|| ShownValues {
                literals: active.detectors(&owner.agent).plain_placeholders_in(&text),
                ..store.empty_set_for(&owner)
            });
            let pseudonyms = shown.as_mut().map(|shown| &mut shown.pseudonyms);
            let mut body =
                screen_text(&active, &owner.agent, &text, pass, &mut outcome, pseudonyms);
            if let Some(echoes) = &echoes {
                body = body.map(|body| echoes.hide_in(body));
            }
            Screened { outcome, body, shown }
        });
        screened.await
    }

    /// The reply goes out even if this fails. A call that names one of its pseudonyms is then refused.
    async fn keep_values(&self, claimed: &Claimed, issued: ShownValues) {
        let scope = ValueScope::of(&claimed.intent);
        let retention = claimed.active.generation.policy().organization.retention;
        let store = self.pseudonyms.clone();
        let kept = blocking(move || store.keep(&scope, issued, retention));
        if let Err(fault) = kept.await {
            tracing::error!("cannot keep the values behind a reply's pseudonyms: {fault}");
        }
    }
}
