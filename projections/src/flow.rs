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
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.violations.iter().map(|ViolationView { rule_id, effect, reason }| {
            format!("The model calls {}, and {reason} (rule {rule_id}: {effect}).", self.tool)
        })
    }
}
