//! Finds out where the arguments of a tool call came from.
//!
//! `history` says who wrote each part of a request, and `conversation` looks a value up in those parts, in
//! the spellings that `value` gives it. `trace` does that for all that the rules ask of one call.
//!
//! Only a reply that calls a ruled tool has any text searched. Every other request costs one look at the
//! structure of its history.

mod allow;
mod boundaries;
mod codes;
mod conversation;
mod corpus;
mod declarations;
mod history;
mod hosted;
mod link;
mod link_search;
mod spellings;
mod trace;
mod value;

pub use allow::AllowList;
pub(crate) use history::{ARGUMENT_KEYS, call_id, first_of, namespaced_name};
pub(crate) use hosted::reply_shows_untrusted;
use talon_domain::flow::{FlowRules, RequestFlow};
use talon_domain::route::Route;
pub use trace::{RuledCall, Tracer};

use crate::{Detectors, Inspection};

impl Inspection<'_> {
    /// What flow rules need to know of this request, which is on this route.
    pub fn flow(&self, route: Route, rules: FlowRules<'_>, detectors: &Detectors) -> RequestFlow {
        let Some(document) = self.document() else {
            // The conversation behind a stored reply is with the provider.
            return RequestFlow { shows_untrusted: route.fetches_a_reply(), ..Default::default() };
        };
        let request = document.root();
        RequestFlow {
            shows_untrusted: history::shows_untrusted(request, rules),
            starts_a_thread: request
                .get("thread")
                .is_some_and(|thread| thread.get("previous_message_id").is_none()),
            hosted_tool: declarations::hosted_ruled_tool(request, rules, detectors),
            namespaced_tool: declarations::namespaced_ruled_tool(request, rules, detectors),
            misspelt_rule: declarations::misspelt_rule(request, rules, detectors),
        }
    }
}
