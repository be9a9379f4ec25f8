//! What a draft policy would have made of recorded facts. Where the facts do not say, neither does it.

use std::collections::BTreeSet;
use std::fmt;

use crate::action::{ConditionResults, Governed};
use crate::call::{Body, CallDecided, CallSettled, RULES_VERSION, Rewrite, decide_call_for};
use crate::choices::choices;
use crate::content::Recognizer;
use crate::denial::{Denial, IdentityFailure};
use crate::ids::{AgentName, Label, ToolName};
use crate::policy::{Generation, PiiAction};
use crate::state::Rows;
use crate::time::Timestamp;

choices! {
    /// Why a verdict cannot be determined.
    Doubt {
        /// The log holds no text to run it on.
        #[default]
        NewRecognizer = "new_recognizer",
        ExemptionsChanged = "pii_allow_changed",
        /// The call was refused before its body was read.
        BodyNotInspected = "body_not_inspected",
        ArgumentsUnavailable = "arguments_unavailable",
        /// A limit is reached only if earlier calls count, whose own verdicts are in doubt.
        EarlierCalls = "earlier_calls_undeterminable",
    }
}

/// What a caller would notice of a verdict.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Effects {
    pub denial: Option<&'static str>,
    pub redacted: BTreeSet<Label>,
    pub filtered: Vec<ToolName>,
}

impl fmt::Display for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.denial.unwrap_or("allowed"))?;
        self.redacted.iter().try_for_each(|entity| write!(f, ", {entity} redacted"))?;
        self.filtered.iter().try_for_each(|tool| write!(f, ", {tool} removed"))
    }
}

impl Effects {
    fn denied(denial: &Denial) -> Self {
        Self { denial: Some(denial.code()), ..Self::default() }
    }

    pub fn of_call(CallDecided { call, verdict, .. }: &CallDecided) -> Self {
        match (verdict.denials.first(), call.body.content()) {
            (None, Some(content)) => {
                let redacted = verdict.findings(content).filter(|(_, it)| *it == PiiAction::Redact);
                let redacted = redacted.map(|(it, _)| it.entity.clone()).collect();
                Self {
                    denial: None,
                    redacted,
                    filtered: verdict.forbidden_tools(content).cloned().collect(),
                }
            }
            (denial, _) => denial.map(Self::denied).unwrap_or_default(),
        }
    }

    pub fn of_reply(
        CallSettled { reservation, reply, .. }: &CallSettled,
        generation: &Generation,
    ) -> Self {
        let Some(rules) =
            generation.reply_rules(&reservation.owner.agent, Some(&reservation.provider))
        else {
            return Self::default();
        };
        let redacted =
            reply.findings.iter().filter(|(it, _)| rules.action(it) == PiiAction::Redact);
        let allowed = Self {
            redacted: redacted.map(|(it, _)| it.entity.clone()).collect(),
            ..Self::default()
        };
        rules
            .judge(reply, reservation.via.can_rewrite(reply))
            .as_ref()
            .map_or(allowed, Self::denied)
    }
}

impl Generation {
    fn recognizers(&self, agent: Option<&AgentName>) -> Vec<&Recognizer> {
        let own =
            agent.and_then(|it| self.agent(it)).into_iter().flat_map(|it| &it.rules.recognizers);
        self.policy().organization.rules.recognizers.iter().chain(own).collect()
    }

    /// `self` is the draft, and `then` the generation that decided.
    pub fn decide_instead(
        &self,
        then: &Self,
        (recorded, at): (&CallDecided, Timestamp),
        state: &mut impl Rows,
    ) -> Result<CallDecided, Doubt> {
        let (agent, mut call) = (recorded.agent_under(self, state), recorded.call.clone());
        let old = then.recognizers(recorded.caller.as_ref().map(|it| &it.agent));
        let new = self.recognizers(agent.as_ref().map(|(name, _)| name));
        let mut has_findings = false;
        if let Body::Read { content, digest } = &mut call.body {
            content
                .findings
                .retain(|found| old.iter().all(|it| it.name != found.rule || new.contains(it)));
            has_findings = !content.findings.is_empty();
            // Whether a rewrite would have passed its second inspection is no matter of policy.
            call.rewrite.get_or_insert(Rewrite {
                bytes: call.body_bytes,
                digest: *digest,
                clean: true,
            });
        }
        let base_path = |it: &Self| it.provider_of(&call).ok().map(|(_, it)| it.base_path.clone());
        let is_route_known = base_path(self) == base_path(then);
        let is_keyless =
            call.delegation().is_none() && agent.iter().any(|(it, _)| self.agent(it).is_none());
        let mut decided = decide_call_for((self, RULES_VERSION), agent, call, at, state);
        if is_keyless {
            decided.verdict.denials = vec![Denial::Identity(IdentityFailure::AgentKey)];
        }

        let exemptions = [then, self].map(|it| it.policy().organization.exemptions);
        let exempts_less = exemptions[0].is_some() && exemptions[0] != exemptions[1];
        let exempts_more = exemptions[1].is_some() && exemptions[0] != exemptions[1];
        let is_read = decided.call.body.content().is_some();
        match decided.verdict.denials.first() {
            Some(Denial::RouteUnknown) if decided.call.route.is_some() || !is_route_known => {
                Err(Doubt::BodyNotInspected)
            }
            _ if exempts_more && has_findings => Err(Doubt::ExemptionsChanged),
            // More findings would not have let it pass.
            Some(_) => Ok(decided),
            None if is_read && new.iter().any(|it| !old.contains(it)) => Err(Doubt::NewRecognizer),
            None if exempts_less => Err(Doubt::ExemptionsChanged),
            None => Ok(decided),
        }
    }
}

impl Governed<'_> {
    /// The results of these rules' conditions, if the recorded ones say it all.
    pub fn results_from(
        self,
        then: Governed<'_>,
        recorded: &ConditionResults,
    ) -> Option<ConditionResults> {
        let conditioned = self.rules().filter(|(_, rule)| rule.condition.is_some());
        let results = conditioned.map(|(id, rule)| {
            let (old, _) = then.rules().find(|(_, old)| old.condition == rule.condition)?;
            Some((id.to_string(), *recorded.get(&old.to_string())?))
        });
        results
            .collect::<Option<_>>()
            .filter(|_| self.action.definition.schema == then.action.definition.schema)
    }
}
