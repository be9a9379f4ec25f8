//! The evidence of what flow rules made of a request, a reply or an operation.

use talon_domain::action::OperationStatus;
use talon_domain::call::CallDecided;
use talon_domain::flow::{Hold, MisspeltRule, ReplyFlow, TracedCall};

use super::record::Evidence;
use crate::flow::FlowCallView;
use crate::views::views;

views! {
    /// What flow rules saw. It holds the origins of arguments, and never their values.
    #[derive(Default)]
    struct FlowView {
        /// Of a request: it or its session has shown untrusted text, so the rules are on for its reply.
        #[optional]
        rules_on: bool,
        /// Of a request: a ruled tool's schema has none of this rule's arguments.
        #[optional]
        unmatched_rule: Option<MisspeltRule>,
        /// Of a reply: the provider searched, fetched or called an untrusted tool for it.
        #[optional]
        hosted_result: bool,
        #[optional]
        calls: Vec<FlowCallView>,
        /// The reply has more calls of ruled tools than are listed.
        #[optional]
        calls_left_out: bool,
        /// Talon let approved calls through to the agent. It does not know whether they ran.
        #[optional]
        released: bool,
    }
}

impl Evidence {
    pub(super) fn describe_flow_of_request(&mut self, decided: &CallDecided) {
        self.flow = decided.call.flow.as_ref().map(|flow| FlowView {
            rules_on: flow.shows_untrusted || decided.verdict.is_exposed,
            unmatched_rule: flow.misspelt_rule.clone(),
            ..FlowView::default()
        });
    }

    pub(super) fn describe_flow_of_reply(&mut self, flow: &ReplyFlow) {
        self.describe_traced_calls(&flow.calls);
        let view = self.flow.get_or_insert_default();
        view.hosted_result = flow.shows_untrusted;
        view.calls_left_out = flow.has_too_many_calls;
        view.released = flow.hold == Some(Hold::Released);
    }

    pub(super) fn describe_traced_calls(&mut self, calls: &[TracedCall]) {
        self.flow.get_or_insert_default().calls = calls.iter().map(FlowCallView::from).collect();
        if calls.iter().any(TracedCall::has_a_warning) {
            self.gateway_annotations.push("flow_warning".into());
        }
    }

    /// What flow rules saw, in sentences for people.
    pub fn flow_sentences(&self) -> Vec<String> {
        let step = self.action_lifecycle.as_ref();
        if step.is_some_and(|step| step.operation_status == OperationStatus::Released) {
            return vec![
                "Talon has released this call to the agent, and did not see it run.".into(),
            ];
        }
        let Some(flow) = &self.flow else { return Vec::new() };
        let mut sentences = Vec::new();
        if flow.rules_on {
            sentences
                .push("The conversation has held untrusted text, so flow rules are on.".into());
        }
        if flow.hosted_result {
            sentences.push("The provider gave the model untrusted text for this reply.".into());
        }
        sentences.extend(flow.unmatched_rule.as_ref().map(|rule| format!("{rule}.")));
        sentences.extend(flow.calls.iter().flat_map(FlowCallView::sentences));
        if flow.released {
            sentences.push(
                "Talon released the approved calls to the agent, and did not see them run.".into(),
            );
        }
        sentences
    }
}
