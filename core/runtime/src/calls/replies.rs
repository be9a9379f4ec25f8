//! What it takes to read one reply.

use std::sync::Arc;

use bytes::Bytes;
use talon_domain::{AgentName, ProviderName, ReplyFacts, ReplyRules, Route};
use talon_inspect::{Pseudonyms, ReplyReader};

use super::Calls;
use crate::Active;

pub(super) struct Reading {
    /// It holds the agent.
    pub(super) active: Arc<Active>,
    pub(super) agent: AgentName,
    pub(super) provider: Option<ProviderName>,
    pub(super) route: Route,
    pub(super) status: u16,
    pub(super) pseudonyms: Option<Pseudonyms>,
}

impl Reading {
    pub(super) fn rules(&self) -> ReplyRules<'_> {
        let rules = self.active.generation.reply_rules(&self.agent, self.provider.as_ref());
        rules.expect("a reply is read under a generation that has its agent")
    }

    pub(super) fn reader(&self) -> ReplyReader<'_> {
        let detectors = self.active.detectors(&self.agent);
        ReplyReader::new(detectors, self.rules(), self.route, self.status)
            .restoring(self.pseudonyms.as_ref())
    }

    /// The facts, and the body to deliver if it is not the same.
    pub(super) async fn whole(self, calls: &Calls, body: Bytes) -> (ReplyFacts, Option<Vec<u8>>) {
        calls.read(body.len(), move || self.reader().whole(&body)).await
    }
}

pub(super) fn is_type(content_type: &str, wanted: &str) -> bool {
    content_type.split(';').next().is_some_and(|it| it.trim().eq_ignore_ascii_case(wanted))
}

pub(super) fn is_encoded<'h>(mut encodings: impl Iterator<Item = &'h str>) -> bool {
    encodings.any(|it| !it.is_empty() && !it.eq_ignore_ascii_case("identity"))
}

pub(super) const EVENT_STREAM: &str = "text/event-stream";
