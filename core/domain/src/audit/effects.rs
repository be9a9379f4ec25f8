//! Reduces a verdict to what a caller would notice, so that two policies can be compared.

use std::collections::BTreeSet;
use std::fmt;

use crate::call::{CallDecided, CallSettled, ReplyFacts};
use crate::content::Finding;
use crate::denial::Denial;
use crate::flow::{FlowDenial, FlowEffect};
use crate::ids::{Label, ToolName};
use crate::policy::{Generation, PiiAction};

/// What a caller would notice of a verdict.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effects {
    /// The code of the first denial.
    pub denial: Option<&'static str>,
    /// The entity types that are redacted.
    pub redacted: BTreeSet<Label>,
    /// The tools that are taken out of the request.
    pub filtered: Vec<ToolName>,
    /// A tool call in the reply needs approval, whatever people then made of it.
    pub is_held: bool,
}

impl Effects {
    fn denied(denial: &Denial) -> Self {
        Self { denial: Some(denial.code()), ..Self::default() }
    }

    /// The effects of a decision on a request.
    pub fn of_call(decided: &CallDecided) -> Self {
        let verdict = &decided.verdict;
        if let Some(denial) = verdict.denials.first() {
            return Self::denied(denial);
        }
        let Some(content) = decided.call.body.content() else { return Self::default() };
        let redacted = verdict.findings(content).filter(|(_, action)| *action == PiiAction::Redact);
        Self {
            denial: None,
            redacted: redacted.map(|(finding, _)| finding.entity.clone()).collect(),
            filtered: verdict.forbidden_tools(content).cloned().collect(),
            is_held: false,
        }
    }

    /// The effects that `generation` would have had on a recorded reply.
    pub fn of_reply(settled: &CallSettled, generation: &Generation) -> Self {
        let CallSettled { reservation, reply, .. } = settled;
        let rules = generation.reply_rules(&reservation.owner.agent, Some(&reservation.provider));
        let Some(rules) = rules else { return Self::default() };
        let denial = rules.judge(reply, reservation.via.can_rewrite(reply));
        let findings = reply.findings.iter().map(|(finding, _)| (finding, rules.action(finding)));
        Self::of_judged_reply(reply, denial.as_ref(), findings)
    }

    /// The effects that a reply had.
    pub fn of_recorded_reply(reply: &ReplyFacts) -> Self {
        let findings = reply.findings.iter().map(|(finding, action)| (finding, *action));
        Self::of_judged_reply(reply, reply.denial.as_ref(), findings)
    }

    fn of_judged_reply<'a>(
        reply: &ReplyFacts,
        denial: Option<&Denial>,
        findings: impl Iterator<Item = (&'a Finding, PiiAction)>,
    ) -> Self {
        let effect = reply.flow.as_ref().and_then(|flow| flow.effect());
        let is_held = effect == Some(FlowEffect::RequireApproval);
        match denial {
            Some(Denial::Flow(denial)) if matches!(**denial, FlowDenial::Held { .. }) => {}
            Some(denial) => return Self::denied(denial),
            None => {}
        }
        let redacted = findings.filter(|(_, action)| *action == PiiAction::Redact);
        let redacted = redacted.map(|(finding, _)| finding.entity.clone()).collect();
        Self { redacted, is_held, ..Self::default() }
    }
}

impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let undenied = if self.is_held { "held for approval" } else { "allowed" };
        f.write_str(self.denial.unwrap_or(undenied))?;
        for entity in &self.redacted {
            write!(f, ", {entity} redacted")?;
        }
        for tool in &self.filtered {
            write!(f, ", {tool} removed")?;
        }
        Ok(())
    }
}
