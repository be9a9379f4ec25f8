//! The fold that counts what each agent has done.

use talon_domain::action::{OperationEvent, OperationStatus};
use talon_domain::call::{CallDecided, CallFailed, CallSettled, InSession, LabelsLeftOut};
use talon_domain::event::{Entry, Event};
use talon_domain::flow::{MisspeltRule, TracedCall};
use talon_domain::ids::{Digest, Owner};
use talon_domain::money::PricingBasis;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{Fold, RowCache};

use super::creations::{note_binding_by_command, note_interception};
use super::shared_budgets::note_threshold;
use crate::rings::apply_to_rings;
use crate::views::views;

views! {
    /// What one agent has done for one tenant.
    #[derive(Default)]
    struct Activity {
        requests: u64,
        denials: u64,
        pending_approvals: u64,
        unknown_operations: u64,
        #[optional]
        last_activity_at: Option<Timestamp>,
        /// When a model call last failed for good.
        #[optional]
        last_failure_at: Option<Timestamp>,
        /// When a model with no price was last charged at its provider's highest.
        #[optional]
        last_unpriced_at: Option<Timestamp>,
        /// When a malformed session or client header was last left out.
        #[optional]
        last_ignored_header_at: Option<Timestamp>,
        /// When an allowed call's end user or a tag of it was last left out, for being malformed or one too many.
        #[optional]
        last_unattributed_at: Option<Timestamp>,
        /// When a tool call last broke a flow rule that only warns.
        #[optional]
        last_flow_warning_at: Option<Timestamp>,
        #[optional]
        last_unmatched_flow_rule: Option<UnmatchedFlowRule>,
    }
    /// A request declared a ruled tool whose schema has none of the rule's arguments.
    struct UnmatchedFlowRule {
        at: Timestamp,
        /// The generation of policy then. Any change of policy may have mended the rule.
        generation: Digest,
        rule: MisspeltRule,
    }
}

impl Row for Activity {
    const TABLE: u8 = b'a';
}

/// One row for each session, under its agent and the time of its latest unrecovered failure.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct LastFailure;

impl Row for LastFailure {
    const TABLE: u8 = b'f';
}

/// The time under which a session's `LastFailure` is kept.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
struct FailedAt(Timestamp);

impl Row for FailedAt {
    const TABLE: u8 = b's';
}

/// The start of the keys of one agent's rows. An agent that moves leaves them with its old tenant.
pub(super) fn key_of<R: Row>(owner: &Owner) -> Key<R> {
    Key::all().text(&owner.agent).text(&owner.tenant)
}

/// The fold that keeps each agent's [`Activity`], its recent failures and its trend.
pub struct Fleet;

impl Fold for Fleet {
    const NAME: &'static str = "fleet";
    const VERSION: u32 = 3;

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn apply(rows: &mut RowCache, entry: &Entry) {
        apply_to_rings(rows, entry);
        match &entry.event {
            Event::CallDecided(decided) => note_call(rows, decided, entry.time),
            Event::CallSettled(settled) => note_settlement(rows, settled, entry.time),
            Event::CallFailed(failed) => note_failure(rows, failed, entry.time),
            Event::BudgetThresholdCrossed(crossed) => note_threshold(rows, crossed, entry.time),
            Event::Operation(event) => note_operation(rows, event, entry.time),
            Event::Intercepted(interception) => note_interception(rows, interception, entry.time),
            Event::SubjectBound { owner, by_label: false, .. } => {
                note_binding_by_command(rows, owner, entry.time);
            }
            Event::AgentRefusalsCounted(counted) => {
                change_activity(rows, &counted.owner, |activity| {
                    activity.requests += counted.counts.total_calls();
                    activity.denials += counted.counts.total_calls();
                    activity.last_activity_at = Some(entry.time);
                });
            }
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { by_label: true, .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::SessionCompleted { .. }
            | Event::Run(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
    }
}

fn change_activity(rows: &mut RowCache, owner: &Owner, change: impl FnOnce(&mut Activity)) {
    rows.upsert(key_of(owner), Activity::default, change);
}

fn note_call(rows: &mut RowCache, decided: &CallDecided, at: Timestamp) {
    let Some(caller) = &decided.caller else { return };
    let verdict = &decided.verdict;
    let unpriced =
        verdict.estimate.is_some_and(|estimate| estimate.basis == PricingBasis::HighestListed);
    change_activity(rows, &caller.owner(), |activity| {
        if decided.call.later().is_none() {
            activity.requests += 1;
            activity.denials += u64::from(!verdict.allowed());
        }
        activity.last_activity_at = Some(at);
        if decided.call.claims.dropped {
            activity.last_ignored_header_at = Some(at);
        }
        let left_out = decided.call.claims.labels.left_out;
        if verdict.allowed() && left_out.is_some_and(|why| why != LabelsLeftOut::NotAccepted) {
            activity.last_unattributed_at = Some(at);
        }
        if let Some(rule) = decided.call.flow.as_ref().and_then(|flow| flow.misspelt_rule.clone()) {
            let generation = decided.generation;
            activity.last_unmatched_flow_rule = Some(UnmatchedFlowRule { at, generation, rule });
        }
        // A reply may yet name a model that has a price.
        if unpriced && verdict.allowed() && verdict.reserved_price().is_none() {
            activity.last_unpriced_at = Some(at);
        }
    });
}

fn note_settlement(rows: &mut RowCache, settled: &CallSettled, at: Timestamp) {
    let reservation = &settled.reservation;
    let mut ruled_calls = settled.reply.flow.iter().flat_map(|flow| &flow.calls);
    if ruled_calls.any(TracedCall::has_a_warning) {
        change_activity(rows, &reservation.owner, |activity| {
            activity.last_flow_warning_at = Some(at)
        });
    }
    if settled.reply.denial.is_some() {
        change_activity(rows, &reservation.owner, |activity| activity.denials += 1);
    }
    if settled.pricing_basis() == PricingBasis::HighestListed {
        change_activity(rows, &reservation.owner, |activity| {
            activity.last_unpriced_at = activity.last_unpriced_at.max(Some(reservation.at));
        });
    }
}

fn note_failure(rows: &mut RowCache, failed: &CallFailed, at: Timestamp) {
    let owner = &failed.reservation.owner;
    change_activity(rows, owner, |activity| activity.last_failure_at = Some(at));
    let Some(InSession { id, .. }) = failed.session else { return };
    if let Some(FailedAt(before)) = rows.get(&Key::all().bytes(id)) {
        rows.remove::<LastFailure>(key_of(owner).time(before).bytes(id));
    }
    rows.put(Key::all().bytes(id), FailedAt(at));
    rows.put(key_of(owner).time(at).bytes(id), LastFailure);
}

fn note_operation(rows: &mut RowCache, event: &OperationEvent, at: Timestamp) {
    change_activity(rows, &event.intent.owner, |activity| {
        event.recount(OperationStatus::AwaitingApproval, &mut activity.pending_approvals);
        event.recount(OperationStatus::Unknown, &mut activity.unknown_operations);
        if event.change.judged().is_some() {
            activity.last_activity_at = Some(at);
        }
        if event.ordinal == 1
            && event.intent.flow.as_ref().is_some_and(|flow| flow.call.has_a_warning())
        {
            activity.last_flow_warning_at = Some(at);
        }
    });
}
