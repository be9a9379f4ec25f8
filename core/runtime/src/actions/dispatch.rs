//! What a dispatch starts from and ends with, whatever protocol its destination speaks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::action::{Arguments, Attempt, Intent, Outcome};

use super::reply::{Dispatched, Reply, screen_text};
use crate::admission::share::Share;
use crate::destinations::service::{DestinationCredential, Destinations};
use crate::detection::pass::Inspected;
use crate::policy::active::Active;
use crate::policy::pins::Pins;
use crate::storage::keyring::{DigestOf, Keyring};
use crate::support::connect_error::ConnectError;

/// An attempt whose claim is on disk. Nothing is dispatched without one.
pub(super) struct Claimed {
    pub(super) intent: Intent,
    pub(super) attempt: Attempt,
    pub(super) arguments: Arguments,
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
    pub(super) credential: Option<DestinationCredential>,
}

/// Sends an attempt's one request, and says no more about it than was seen. It cannot reach the log.
pub(crate) struct Dispatcher {
    pub(super) destinations: Arc<Destinations>,
    pub(super) pins: Arc<Pins>,
    keyring: Arc<Keyring>,
}

impl Dispatcher {
    pub(crate) fn new(
        destinations: Arc<Destinations>,
        pins: Arc<Pins>,
        keyring: Arc<Keyring>,
    ) -> Self {
        Self { destinations, pins, keyring }
    }

    /// Gives the reply its body, as policy lets the agent see it.
    pub(super) async fn screen(
        &self,
        claimed: &Claimed,
        share: &Share,
        Unscreened { mut outcome, mut reply, bytes, credential }: Unscreened,
    ) -> Dispatched {
        outcome.reply = Some(self.keyring.digest(DigestOf::Body, &bytes));
        let without_credential = move |text: &str| match &credential {
            Some(credential) => credential.mask_in(text),
            None => text.to_owned(),
        };
        reply.content_type = without_credential(&reply.content_type);
        let withheld = Dispatched { outcome: outcome.clone(), reply: Some(reply.clone()) };
        let active = claimed.active.clone();
        let agent = claimed.intent.owner.agent.clone();
        let pass = active.detection_pass(Some(&agent), Inspected::ToolReply);
        let screened = pass.inspect(share, bytes.len(), move |pass| {
            let text = without_credential(&String::from_utf8_lossy(&bytes));
            let mut outcome = outcome.clone();
            let body = screen_text(&active, &agent, &text, pass, &mut outcome);
            Dispatched { outcome, reply: Some(Reply { body, ..reply.clone() }) }
        });
        // The outcome stands even if the reply gets no turn at inspection.
        screened.await.unwrap_or(withheld)
    }
}
