//! What a draft's flow rules would have made of recorded tool calls.

use std::collections::BTreeSet;

use super::Doubt;
use crate::action::{Governed, Intent};
use crate::call::ReplyFacts;
use crate::flow::{FlowRules, TracedCall};
use crate::ids::AgentName;
use crate::policy::Generation;

/// One agent's flow rules as they were, and as the draft has them.
pub struct FlowComparison<'a> {
    original: Option<FlowRules<'a>>,
    draft: Option<FlowRules<'a>>,
}

impl<'a> FlowComparison<'a> {
    /// Compares the rules that two generations have for an agent.
    pub fn new(original: &'a Generation, draft: &'a Generation, agent: &AgentName) -> Self {
        Self { original: original.flow_rules(agent), draft: draft.flow_rules(agent) }
    }

    /// Gives a reply's calls the draft's verdict. No one has been asked about any of them.
    pub fn apply_to_reply(&self, reply: &mut ReplyFacts) -> Result<(), Doubt> {
        let Some(draft) = self.draft else {
            reply.flow = None;
            return Ok(());
        };
        let traced = reply.flow.as_ref().map_or(&[][..], |flow| &flow.calls);
        for tool in &reply.tools {
            // A traced call has its namespace before its tool's name.
            let after_namespace = format!("__{tool}");
            let calls = traced.iter().filter(|call| {
                call.tool == *tool || call.tool.as_str().ends_with(&after_namespace)
            });
            self.check_calls(tool.as_str(), calls.collect())?;
        }
        for call in traced {
            self.check_calls(call.tool.as_str(), vec![call])?;
        }
        if let Some(flow) = &mut reply.flow {
            draft.judge_calls(flow);
            flow.hold = None;
        }
        Ok(())
    }

    /// Checks that the log says enough for the draft to rule on an operation, which it sees as `governed`.
    pub fn check_operation(&self, intent: &Intent, governed: Governed<'_>) -> Result<(), Doubt> {
        let asks_about_untrusted = governed.rules().any(|(_, rule)| rule.after_reading.untrusted);
        if asks_about_untrusted && !self.has_same_untrusted_tools() {
            return Err(Doubt::FlowNotTraced);
        }
        if intent.run.is_none() || intent.plan.is_some() {
            return Ok(());
        }
        let calls = intent.flow.iter().map(|flow| &flow.call);
        self.check_calls(intent.action.as_str(), calls.collect())
    }

    /// `calls` are those of this tool that were traced.
    fn check_calls(&self, tool: &str, calls: Vec<&TracedCall>) -> Result<(), Doubt> {
        let Some(draft) = self.draft.filter(|draft| draft.is_ruled(tool)) else { return Ok(()) };
        let is_known = !calls.is_empty()
            && self.has_same_untrusted_tools()
            && calls.iter().all(|call| draft.can_judge(call));
        if is_known { Ok(()) } else { Err(Doubt::FlowNotTraced) }
    }

    fn has_same_untrusted_tools(&self) -> bool {
        let tools_of = |rules: Option<FlowRules<'a>>| -> Option<BTreeSet<&str>> {
            rules.map(FlowRules::untrusted_tools)
        };
        tools_of(self.original) == tools_of(self.draft)
    }
}
