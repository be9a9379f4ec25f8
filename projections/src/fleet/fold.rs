//! The fold that counts what each agent has done.

use talon_domain::action::{OperationEvent, OperationStatus};
use talon_domain::call::{CallDecided, CallFailed, CallSettled, Ending, InSession};
use talon_domain::denial::Denial;
use talon_domain::event::{Entry, Event};
use talon_domain::flow::MisspeltRule;
use talon_domain::ids::{Digest, Owner};
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{Fold, RowCache};

use super::creations::{note_binding_by_command, note_interception};
use super::shared_budgets::note_threshold;
use super::{providers, troubles, unbound};
use crate::evidence::causes::{
    self, Cause, CauseKind, FLOW_WARNING, IGNORED_HEADER, UNATTRIBUTED_CALL, UNPRICED_MODEL,
};
use crate::rings::apply_to_rings;
use crate::views::views;

views! {
    /// What one agent has done for one tenant.
    #[derive(Default)]
    struct Activity {
        requests: u64,
        denials: u64,
        /// Requests for an action or an MCP tool that were refused. They are no part of the two above.
        #[optional]
        refused_operations: u64,
        pending_approvals: u64,
        unknown_operations: u64,
        #[optional]
        last_activity_at: Option<Timestamp>,
        /// When a model call last succeeded, or a request for an action or a tool was last accepted.
        #[optional]
        last_success_at: Option<Timestamp>,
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

impl Activity {
    /// All that Talon has refused: calls, replies and operations.
    pub fn all_denials(&self) -> u64 {
        self.denials + self.refused_operations
    }
}

/// An agent that has an [`Activity`], with the tenant that it had then.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub(super) struct ActiveOwner(pub(super) Owner);

impl Row for ActiveOwner {
    const TABLE: u8 = b'o';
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
    const VERSION: u32 = 4;

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn apply(rows: &mut RowCache, entry: &Entry) {
        apply_to_rings(rows, entry);
        note_outcome(rows, entry);
        match &entry.event {
            Event::CallDecided(decided) => note_call(rows, decided, entry.time),
            Event::CallSettled(settled) => note_settlement(rows, settled, entry),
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
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
    }
}

fn change_activity(rows: &mut RowCache, owner: &Owner, change: impl FnOnce(&mut Activity)) {
    let mut is_new = false;
    let new = || {
        is_new = true;
        Activity::default()
    };
    rows.upsert(key_of(owner), new, change);
    if is_new {
        rows.insert(key_of(owner), ActiveOwner(owner.clone()));
    }
}

/// Notes what has gone wrong in an event of any kind, or that it is a success.
fn note_outcome(rows: &mut RowCache, entry: &Entry) {
    let owner = entry.event.about().owner;
    let owner = owner.map(|(tenant, agent)| Owner { tenant: tenant.clone(), agent: agent.clone() });
    for cause in causes::of(&entry.event) {
        if cause.code == Denial::Unbound.code() {
            unbound::note_refusal(rows, entry);
        } else if cause.kind != CauseKind::Remark {
            troubles::note_cause(rows, owner.as_ref(), &cause, entry);
        }
        if let Some(owner) = owner.as_ref().filter(|_| cause.kind == CauseKind::Warning) {
            change_activity(rows, owner, |activity| note_warning(activity, &cause, entry));
        }
    }
    let Some(owner) = &owner else { return };
    let refused = causes::refused_operations(&entry.event);
    if refused > 0 {
        change_activity(rows, owner, |activity| activity.refused_operations += refused);
    }
    if is_a_success(&entry.event) {
        change_activity(rows, owner, |activity| activity.last_success_at = Some(entry.time));
        troubles::note_success(rows, owner);
    }
}

fn is_a_success(event: &Event) -> bool {
    match event {
        // Talon will be shown no reply to such a call.
        Event::CallDecided(decided) => {
            decided.verdict.allowed() && decided.verdict.reserved_price().is_none()
        }
        Event::CallSettled(settled) => {
            settled.reply.ending == Ending::Completed && settled.reply.finished.is_empty()
        }
        Event::Operation(step) => step.ordinal == 1 && step.refusal().is_none(),
        Event::McpDecided(decided) => decided.verdict.denials.is_empty(),
        _ => false,
    }
}

fn note_warning(activity: &mut Activity, cause: &Cause<'_>, entry: &Entry) {
    let at = Some(entry.time);
    match (&*cause.code, &entry.event) {
        (UNPRICED_MODEL, Event::CallSettled(settled)) => {
            activity.last_unpriced_at = activity.last_unpriced_at.max(Some(settled.reservation.at));
        }
        (UNPRICED_MODEL, _) => activity.last_unpriced_at = at,
        (IGNORED_HEADER, _) => activity.last_ignored_header_at = at,
        (UNATTRIBUTED_CALL, _) => activity.last_unattributed_at = at,
        (FLOW_WARNING, _) => activity.last_flow_warning_at = at,
        _ => {}
    }
}

fn note_call(rows: &mut RowCache, decided: &CallDecided, at: Timestamp) {
    let Some(caller) = &decided.caller else { return };
    change_activity(rows, &caller.owner(), |activity| {
        if decided.call.later().is_none() {
            activity.requests += 1;
            activity.denials += u64::from(!decided.verdict.allowed());
        }
        activity.last_activity_at = Some(at);
        if let Some(rule) = decided.call.flow.as_ref().and_then(|flow| flow.misspelt_rule.clone()) {
            let generation = decided.generation;
            activity.last_unmatched_flow_rule = Some(UnmatchedFlowRule { at, generation, rule });
        }
    });
}

fn note_settlement(rows: &mut RowCache, settled: &CallSettled, entry: &Entry) {
    providers::note_try(rows, settled, entry);
    if settled.reply.denial.is_some() {
        change_activity(rows, &settled.reservation.owner, |activity| activity.denials += 1);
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
    });
}
