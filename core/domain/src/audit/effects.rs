//! Reduces a verdict to what a caller would notice, so that two policies can be compared.

use std::collections::BTreeSet;
use std::fmt;

use crate::call::{CallDecided, CallSettled};
use crate::denial::Denial;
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
        }
    }

    /// The effects that `generation` would have had on a recorded reply.
    pub fn of_reply(settled: &CallSettled, generation: &Generation) -> Self {
        let CallSettled { reservation, reply, .. } = settled;
        let rules = generation.reply_rules(&reservation.owner.agent, Some(&reservation.provider));
        let Some(rules) = rules else { return Self::default() };
        if let Some(denial) = rules.judge(reply, reservation.via.can_rewrite(reply)) {
            return Self::denied(&denial);
        }
        let mut effects = Self::default();
        for (finding, _) in &reply.findings {
            if rules.action(finding) == PiiAction::Redact {
                effects.redacted.insert(finding.entity.clone());
            }
        }
        effects
    }
}

impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.denial.unwrap_or("allowed"))?;
        for entity in &self.redacted {
            write!(f, ", {entity} redacted")?;
        }
        for tool in &self.filtered {
            write!(f, ", {tool} removed")?;
        }
        Ok(())
    }
}
