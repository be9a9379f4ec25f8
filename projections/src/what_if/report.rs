//! Collects where a draft's verdicts and spend differ from the recorded ones.

use std::collections::BTreeMap;

use talon_domain::audit::Doubt;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::AgentName;
use talon_domain::limits::Tallies;
use talon_domain::money::Money;
use talon_domain::time::Timestamp;

use crate::CurrencyTotal;
use crate::evidence::id_of;
use crate::text::or_empty;
use crate::views::views;

/// The most examples that one reason lists.
const EXAMPLES_MAX: usize = 3;

views! {
    /// What a draft policy would have changed, in all and for each agent.
    #[derive(Default)]
    struct Report {
        unchanged: u64,
        changed: u64,
        undeterminable: u64,
        spend: Spend,
        /// The currency of the draft's prices.
        currency: String,
        /// The currency of the latest prices that were recorded.
        recorded_currency: String,
        agents: BTreeMap<String, OfAgent>,
    }
    /// What a draft policy would have changed for one agent.
    #[derive(Default)]
    struct OfAgent {
        unchanged: u64,
        changed: u64,
        undeterminable: u64,
        spend: Spend,
        reasons: Vec<Reason>,
    }
    /// What was spent, and what would have been.
    #[derive(Default)]
    struct Spend {
        recorded: Money,
        /// What was recorded in another currency than the report's `recorded_currency`.
        #[optional]
        recorded_in_other_currencies: Vec<CurrencyTotal>,
        /// An undeterminable call counts as it was recorded.
        draft: Money,
        /// The part of `draft` that no provider reported.
        estimated: Money,
        /// What undeterminable calls were recorded at, if that was in another currency than the draft's.
        #[optional]
        draft_in_other_currencies: Vec<CurrencyTotal>,
    }
    /// The calls or operations whose verdicts differ in one and the same way.
    struct Reason {
        /// `changed` or `undeterminable`.
        result: String,
        was: String,
        /// The draft's verdict, or why there is none.
        reason: String,
        count: u64,
        examples: Vec<Example>,
    }
    /// One record that a reason applies to.
    struct Example {
        evidence_id: String,
        time: Timestamp,
        /// The model, or the action.
        subject: String,
    }
}

impl Spend {
    fn add(&mut self, other: Self) {
        self.recorded += other.recorded;
        self.draft += other.draft;
        self.estimated += other.estimated;
        for total in other.recorded_in_other_currencies {
            total.add_to(&mut self.recorded_in_other_currencies);
        }
        for total in other.draft_in_other_currencies {
            total.add_to(&mut self.draft_in_other_currencies);
        }
    }
}

/// A report in the making.
#[derive(Default)]
pub(super) struct Differences {
    agents: BTreeMap<String, OfAgent>,
    recorded_spend: BTreeMap<AgentName, Tallies>,
    draft_spend: BTreeMap<AgentName, Tallies>,
}

impl Differences {
    pub(super) fn add_recorded_spend(&mut self, event: &Event) {
        add_spend(&mut self.recorded_spend, event);
    }

    pub(super) fn add_draft_spend(&mut self, event: &Event) {
        add_spend(&mut self.draft_spend, event);
    }

    /// Counts the `requests` that one entry stands for, by how the draft's verdict compares with
    /// what it `was`.
    pub(super) fn count(
        &mut self,
        entry: &Entry,
        requests: u64,
        subject: &str,
        was: String,
        verdict: Result<String, Doubt>,
    ) {
        let name = or_empty(entry.event.about().owner.map(|(_, agent)| agent));
        let agent = self.agents.entry(name).or_default();
        let reason = match verdict {
            Ok(same) if same == was => {
                agent.unchanged += requests;
                return;
            }
            Ok(other) => {
                agent.changed += requests;
                agent.reason("changed", was, other)
            }
            Err(doubt) => {
                agent.undeterminable += requests;
                agent.reason("undeterminable", was, doubt.to_string())
            }
        };
        reason.count += requests;
        if reason.examples.len() < EXAMPLES_MAX {
            reason.examples.push(Example {
                evidence_id: id_of(entry),
                time: entry.time,
                subject: subject.into(),
            });
        }
    }

    /// Forgets one call that was counted as unchanged, so that it can be counted again.
    pub(super) fn take_back_unchanged(&mut self, agent: &AgentName) {
        self.agents.entry(agent.to_string()).or_default().unchanged -= 1;
    }

    pub(super) fn into_report(mut self, currency: String, recorded_currency: String) -> Report {
        for (name, tallies) in self.recorded_spend {
            let spend = &mut self.agents.entry(name.to_string()).or_default().spend;
            spend.recorded = tallies.of(&recorded_currency).cost;
            spend.recorded_in_other_currencies =
                CurrencyTotal::besides(&recorded_currency, &tallies);
        }
        for (name, tallies) in self.draft_spend {
            let spend = &mut self.agents.entry(name.to_string()).or_default().spend;
            spend.draft = tallies.of(&currency).cost;
            spend.estimated = tallies.of(&currency).estimated;
            spend.draft_in_other_currencies = CurrencyTotal::besides(&currency, &tallies);
        }
        let mut report =
            Report { currency, recorded_currency, agents: self.agents, ..Report::default() };
        for agent in report.agents.values() {
            report.unchanged += agent.unchanged;
            report.changed += agent.changed;
            report.undeterminable += agent.undeterminable;
            report.spend.add(agent.spend.clone());
        }
        report
    }
}

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn add_spend(tallies: &mut BTreeMap<AgentName, Tallies>, event: &Event) {
    let Some((_, agent)) = event.about().owner else { return };
    match event {
        Event::CallDecided(decided) => {
            tallies.entry(agent.clone()).or_default().book(&decided.verdict)
        }
        Event::CallSettled(settled) => tallies.entry(agent.clone()).or_default().settle(settled),
        Event::LogCreated { .. }
        | Event::LogContinued(_)
        | Event::KeysRotated(_)
        | Event::CheckpointPublished { .. }
        | Event::GenerationPart { .. }
        | Event::GenerationActivated { .. }
        | Event::GenerationRejected(_)
        | Event::AgentDisabled { .. }
        | Event::AgentEnabled { .. }
        | Event::SubjectBound { .. }
        | Event::SubjectUnbound { .. }
        | Event::FileBindingEnded { .. }
        | Event::ExternalDenied { .. }
        | Event::SecretSet(_)
        | Event::SecretDeleted { .. }
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::Operation(_)
        | Event::Run(_)
        | Event::ToolCallRefused(_)
        | Event::SelfCallDecided(_)
        | Event::Intercepted(_)
        | Event::McpDecided(_)
        | Event::McpReplied(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::Custody(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookSkipped { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => {}
    }
}

impl OfAgent {
    /// Finds the reason with these words, or adds it so that the list stays sorted.
    fn reason(&mut self, result: &str, was: String, reason: String) -> &mut Reason {
        let wanted = [result, &was, &reason];
        let found = self
            .reasons
            .binary_search_by_key(&wanted, |known| [&known.result, &known.was, &known.reason]);
        let index = found.unwrap_or_else(|index| {
            let new = Reason { result: result.into(), was, reason, count: 0, examples: Vec::new() };
            self.reasons.insert(index, new);
            index
        });
        &mut self.reasons[index]
    }
}
