//! A model's reply that is fetched after the call that asked for it.

use talon_domain::money::Usage;

use crate::event::Meaning;
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::role::Role;
use crate::work::{BilledReply, ReportedOutcome, ReportedWork, StoredInReply};

/// The statuses of a response or an interaction that will do no more work by itself.
const ENDED: [&str; 7] = [
    "completed",
    "incomplete",
    "failed",
    "cancelled",
    "requires_action",
    "requires_continuation",
    "budget_exceeded",
];

/// It is judged like the reply to that call. Its counts are that call's too, and not the fetch's.
pub(in crate::providers) struct Fetched {
    pub(in crate::providers) format: &'static dyn ReplyFormat,
    /// The key under which an event of a stream holds the whole reply.
    pub(in crate::providers) event_key: &'static str,
}

impl ReplyFormat for Fetched {
    fn whole(&self) -> Role {
        self.format.whole()
    }

    fn event(&self) -> Role {
        self.format.event()
    }

    fn interpret<'d>(&self, event: Value<'d>, meaning: &mut Meaning<'d>) {
        self.format.interpret(event, meaning);
        meaning.shows_work = None;
    }

    fn usage(&self, _reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        None
    }

    fn work<'d>(&self, _reply: Value<'d>) -> ReportedWork<'d> {
        ReportedWork::default()
    }

    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let mut stored = self.format.stored(reply);
        let reply = reply.get(self.event_key).unwrap_or(reply);
        if ENDED.contains(&reply.string("status")) {
            let replies = vec![BilledReply { format: self.format, reply }];
            stored.finished.push(ReportedOutcome { replies, ..ReportedOutcome::default() });
        }
        stored
    }

    fn error_event(&self, status: u16, code: &str, message: &str) -> String {
        self.format.error_event(status, code, message)
    }
}
