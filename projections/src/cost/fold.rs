//! The fold that adds up what allowed calls have booked, by day and by all that a report can group by.

use serde::{Deserialize, Serialize};
use talon_domain::access::{Scope, UsedKey};
use talon_domain::call::{CallDecided, CallSettled, CostBasis};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{ModelName, Owner, PersonId, ProviderName, TagId};
use talon_domain::limits::Tally;
use talon_domain::money::PricingBasis;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{Fold, RowCache};

use super::Grouping;

/// What the calls of one UTC day have booked that agree in all of `line`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct DayCost {
    pub(super) line: CostLine,
    pub(super) requests: u64,
    pub(super) unpriced_requests: u64,
    pub(super) tally: Tally,
}

impl Row for DayCost {
    const TABLE: u8 = b'c';
}

impl DayCost {
    pub(super) fn is_in(&self, scope: &Scope) -> bool {
        scope.holds(&self.line.owner.tenant, &self.line.owner.agent)
    }
}

/// The values that select one [`DayCost`] row.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct CostLine {
    pub(super) day: Timestamp,
    pub(super) owner: Owner,
    pub(super) team: String,
    pub(super) key: Option<UsedKey>,
    pub(super) provider: ProviderName,
    pub(super) model: Option<ModelName>,
    pub(super) currency: String,
    pub(super) end_user: Option<PersonId>,
    pub(super) tags: Vec<TagId>,
}

/// An app can have many end users. A call that has labels is therefore in two rows, so that a report which
/// does not ask about them need not read a row for each.
#[derive(Clone, Copy)]
pub(super) enum Detail {
    /// The calls that have neither an end user nor a tag.
    Unlabelled,
    /// The other calls, summed over their labels.
    LabelsSummed,
    /// The other calls again, with a row for each end user and set of tags.
    ByLabels,
}

impl Detail {
    /// The kinds of row that hold each call once, and in enough detail for these groupings.
    pub(super) fn needed_for(by: &[Grouping]) -> [Self; 2] {
        if by.contains(&Grouping::EndUser) || by.contains(&Grouping::Tag) {
            return [Self::Unlabelled, Self::ByLabels];
        }
        [Self::Unlabelled, Self::LabelsSummed]
    }

    /// The start of the keys of one day's rows of this kind.
    pub(super) fn key(self, day: Timestamp) -> Key<DayCost> {
        Key::all().bytes([self as u8]).time(day)
    }
}

/// The fold that adds up what calls cost. A call counts on the day of its decision, whenever it is
/// settled.
pub struct Costs;

impl Fold for Costs {
    const NAME: &'static str = "costs";
    const VERSION: u32 = 2;

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn apply(rows: &mut RowCache, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(decided) => book(rows, decided, entry.time),
            Event::CallSettled(settled) => settle(rows, settled),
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
}

fn book(rows: &mut RowCache, decided: &CallDecided, at: Timestamp) {
    let verdict = &decided.verdict;
    if !verdict.allowed() {
        return;
    }
    let Some(caller) = &decided.caller else { return };
    let Some(destination) = &verdict.destination else { return };
    let Some(estimate) = verdict.estimate else { return };
    let labels = &decided.call.claims.labels;
    let line = CostLine {
        day: at.day_start(),
        owner: caller.owner(),
        team: caller.team.to_string(),
        key: caller.key,
        provider: destination.provider.clone(),
        model: decided.model().cloned(),
        currency: verdict.currency().into(),
        end_user: labels.end_user,
        tags: labels.tags.clone(),
    };
    line.change(rows, |row| {
        row.requests += 1;
        row.unpriced_requests += u64::from(estimate.basis == PricingBasis::HighestListed);
        row.tally.book(verdict);
    });
}

fn settle(rows: &mut RowCache, settled: &CallSettled) {
    if settled.is_deferred() {
        return;
    }
    let reservation = &settled.reservation;
    let line = CostLine {
        day: reservation.at.day_start(),
        owner: reservation.owner.clone(),
        team: reservation.team.to_string(),
        key: reservation.key,
        provider: reservation.provider.clone(),
        model: reservation.model.clone(),
        currency: reservation.currency.to_string(),
        end_user: reservation.labels.end_user,
        tags: reservation.labels.tags.clone(),
    };
    let was_unpriced = reservation.estimate.basis == PricingBasis::HighestListed;
    let is_unpriced = settled.pricing_basis() == PricingBasis::HighestListed;
    line.change(rows, |row| {
        row.unpriced_requests -= u64::from(was_unpriced);
        if settled.basis == CostBasis::Released {
            row.requests -= 1;
        } else {
            row.unpriced_requests += u64::from(is_unpriced);
        }
        row.tally.settle(settled);
    });
}

impl CostLine {
    fn change(self, rows: &mut RowCache, change: impl Fn(&mut DayCost)) {
        if self.end_user.is_none() && self.tags.is_empty() {
            return self.change_row(rows, Detail::Unlabelled, change);
        }
        let summed = Self { end_user: None, tags: Vec::new(), ..self.clone() };
        summed.change_row(rows, Detail::LabelsSummed, &change);
        self.change_row(rows, Detail::ByLabels, change);
    }

    fn change_row(self, rows: &mut RowCache, detail: Detail, change: impl Fn(&mut DayCost)) {
        let key = self.key(detail);
        let empty =
            || DayCost { line: self, requests: 0, unpriced_requests: 0, tally: Tally::default() };
        rows.upsert(key, empty, change);
    }

    fn key(&self, detail: Detail) -> Key<DayCost> {
        let mut key = detail
            .key(self.day)
            .text(&self.owner.tenant)
            .text(&self.owner.agent)
            .text(&self.team)
            .text(&self.provider)
            .text(self.model.as_ref().map_or("", ModelName::as_str))
            .text(&self.currency);
        // Each kind of id has one length, so a letter before each keeps the parts apart.
        if let Some(used) = self.key {
            key = key.bytes("k").bytes(used.id);
        }
        if let Some(holder) = self.key.and_then(|used| used.holder) {
            key = key.bytes("h").bytes(holder);
        }
        if let Some(end_user) = self.end_user {
            key = key.bytes("u").bytes(end_user);
        }
        for tag in &self.tags {
            key = key.bytes("t").bytes(tag);
        }
        key
    }
}
