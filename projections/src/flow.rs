//! A traced tool call as evidence and reviews show it. It holds no value of any argument.

use talon_domain::flow::{FlowEffect, Origin, Trace, TracedCall, Violation};
use talon_domain::ids::{ApprovalId, ToolName};

use crate::views::views;

views! {
    /// A model's call of a tool that a flow rule covers.
    struct FlowCallView {
        tool: ToolName,
        /// The conversation or its session had shown untrusted text. Otherwise no rule applies.
        rules_on: bool,
        #[optional]
        origins: Vec<OriginView>,
        #[optional]
        violations: Vec<ViolationView>,
        #[optional]
        approval_id: Option<ApprovalId>,
    }
    /// Where the least trusted value of one argument came from.
    struct OriginView {
        /// Absent for the links in all arguments.
        #[optional]
        argument: String,
        origin: Origin,
        /// The tool whose result holds the value.
        #[optional]
        source_tool: Option<ToolName>,
    }
    /// A flow rule that a call breaks.
    struct ViolationView {
        rule_id: String,
        effect: FlowEffect,
        /// Such as "its `recipient` comes from an untrusted result of read_inbox".
        reason: String,
    }
}

impl From<&TracedCall> for FlowCallView {
    fn from(call: &TracedCall) -> Self {
        Self {
            tool: call.tool.clone(),
            rules_on: call.is_exposed,
            origins: call.traces.iter().map(origin_view).collect(),
            violations: call.violations.iter().map(violation_view).collect(),
            approval_id: call.approval,
        }
    }
}

fn origin_view(trace: &Trace) -> OriginView {
    OriginView {
        argument: trace.key.argument.as_deref().unwrap_or_default().into(),
        origin: trace.origin,
        source_tool: trace.source.clone(),
    }
}

fn violation_view(violation: &Violation) -> ViolationView {
    ViolationView {
        rule_id: violation.rule.to_string(),
        effect: violation.effect,
        reason: violation.to_string(),
    }
}

impl FlowCallView {
    /// A sentence for each rule that the call breaks.
    pub fn violations_in_words(&self) -> impl Iterator<Item = String> {
        self.violations.iter().map(|ViolationView { rule_id, effect, reason }| {
            format!("The model calls {}, and {reason} (rule {rule_id}: {effect}).", self.tool)
        })
    }

    /// Says which rules the call breaks, or else where its values came from, and names its approval.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let mut sentences: Vec<_> = self.violations_in_words().collect();
        if sentences.is_empty() && !self.origins.is_empty() {
            let origins: Vec<_> = self.origins.iter().map(OriginView::in_words).collect();
            let origins = origins.join("; ");
            sentences.push(format!(
                "The model calls {}, and breaks no flow rule ({origins}).",
                self.tool
            ));
        }
        sentences.extend(self.approval_id.map(|id| format!("That call's approval is {id}.")));
        sentences
    }
}

impl OriginView {
    /// Such as "to: trusted_result of search_contacts".
    fn in_words(&self) -> String {
        let argument = if self.argument.is_empty() { "links" } else { &self.argument };
        match &self.source_tool {
            Some(tool) => format!("{argument}: {} of {tool}", self.origin),
            None => format!("{argument}: {}", self.origin),
        }
    }
}
