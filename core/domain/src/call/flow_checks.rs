//! What flow rules say of a request, before there is a reply to judge.

use super::{Call, Verdict};
use crate::content::Content;
use crate::denial::Denial;
use crate::flow::{FlowDenial, FlowRules, Reader};
use crate::ids::Owner;
use crate::route::{Route, RouteGroup};
use crate::state::Rows;

/// The checks on one request of an agent that has a flow policy.
pub(super) struct FlowChecks<'a> {
    pub(super) rules: FlowRules<'a>,
    pub(super) call: &'a Call,
    pub(super) route: Route,
    pub(super) content: &'a Content,
    pub(super) owner: &'a Owner,
}

impl FlowChecks<'_> {
    pub(super) fn add_to(&self, verdict: &mut Verdict, state: &mut impl Rows) {
        verdict.is_exposed = self.is_exposed(state);
        if let Some(denial) = self.against_unheld_tools(verdict).or_else(|| self.against_thread()) {
            verdict.denials.push(Denial::Flow(denial.into()));
        }
    }

    /// A call that names no session answers only for its own conversation.
    fn is_exposed(&self, state: &mut impl Rows) -> bool {
        if self.call.flow.as_ref().is_some_and(|flow| flow.shows_untrusted) {
            return true;
        }
        let session = self.call.claims.asserted_session();
        let reader = Reader { owner: self.owner, session, sandbox: None };
        session.is_some() && reader.exposure(state).untrusted
    }

    fn against_unheld_tools(&self, verdict: &Verdict) -> Option<FlowDenial> {
        let flow = self.call.flow.as_ref();
        let hosted = flow.and_then(|flow| flow.hosted_tool.as_ref());
        let namespaced = flow.and_then(|flow| flow.namespaced_tool.as_ref());
        let can_hold = self.can_hold_the_reply();
        let offered = self.content.tools.iter().chain(namespaced).filter(|_| !can_hold);
        let is_left_in =
            |tool: &_| verdict.forbidden_tools(self.content).all(|taken| taken != tool);
        let mut unheld = offered.chain(hosted).filter(|tool| is_left_in(tool));
        unheld.find_map(|tool| self.rules.against_unheld(tool))
    }

    /// Anthropic's tool runner uses a thread by default, and goes on without one if it is told so. A sandbox
    /// would be shown only the code, which does not tell it that.
    fn against_thread(&self) -> Option<FlowDenial> {
        if !self.call.flow.as_ref()?.starts_a_thread || self.call.delegation().is_some() {
            return None;
        }
        self.content.tools.iter().find_map(|tool| {
            let rule = self.rules.enforced_on(tool.as_str())?;
            Some(FlowDenial::StartsThread { tool: tool.clone(), rule })
        })
    }

    fn can_hold_the_reply(&self) -> bool {
        let content = self.content;
        let comes_later =
            !content.batch.is_empty() || content.route_groups.contains(&RouteGroup::Background);
        if comes_later {
            return false;
        }
        if self.route.counts_tokens() || self.route.manages_objects() {
            return true;
        }
        if content.stream { self.call.can_rewrite_a_stream() } else { self.call.settles() }
    }
}
