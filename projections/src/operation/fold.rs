//! The fold that files operations and approvals by status, and operations by their callers' ids.

use serde::{Deserialize, Serialize};
use talon_domain::action::{ApprovalStatus, Change, OperationEvent, OperationStatus};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{OperationRef, Seq};
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{Fold, RowCache};

use super::waiting::{self, WaitingPlace};
use crate::id_index;
use crate::listing::{ListedObject, StatusList};

/// Where an operation is filed.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Filed {
    seq: Seq,
    approval: Option<ApprovalStatus>,
    waiting: WaitingPlace,
}

impl Row for Filed {
    const TABLE: u8 = b'f';
}

/// An operation under its caller's id, which several agents may share.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(super) struct Named(pub(super) OperationRef);

impl Row for Named {
    const TABLE: u8 = b'n';
}

/// The fold that keeps the lists of operations and approvals, and the queries that read them.
pub struct Operations;

impl Fold for Operations {
    const NAME: &'static str = "operations";
    const VERSION: u32 = 2;

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn apply(rows: &mut RowCache, entry: &Entry) {
        match &entry.event {
            Event::Operation(event) => file(rows, event, entry),
            Event::LogContinued(_) => waiting::note_restore(rows, entry),
            Event::LogCreated { .. }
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
            | Event::CallDecided(_)
            | Event::CallSettled(_)
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::SessionCompleted { .. }
            | Event::BudgetThresholdCrossed(_)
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

pub(super) fn operations_in(status: OperationStatus) -> StatusList {
    StatusList { kind: 0, status: status as u8 }
}

pub(super) fn approvals_in(status: ApprovalStatus) -> StatusList {
    StatusList { kind: 1, status: status as u8 }
}

fn file(rows: &mut RowCache, event: &OperationEvent, entry: &Entry) {
    let intent = &event.intent;
    let key = Key::all().bytes(intent.reference);
    let new = || Filed { seq: entry.seq, approval: None, waiting: WaitingPlace::default() };
    let before = rows.get(&key).unwrap_or_else(new);
    let mut after =
        Filed { approval: event.approval_status().or(before.approval), ..before.clone() };
    waiting::refile(rows, &mut after.waiting, event, entry);
    let listed = ListedObject {
        id: &intent.reference.0,
        seq: before.seq,
        tenant: &intent.owner.tenant,
        agent: &intent.owner.agent,
        session: intent.session_id(),
    };
    // A plan is listed among the approvals alone.
    if intent.plan.is_none() {
        listed.refile(rows, event.was.map(operations_in), Some(operations_in(event.status)));
    }
    listed.refile(rows, before.approval.map(approvals_in), after.approval.map(approvals_in));
    rows.put(key, after);
    if event.ordinal == 1 {
        rows.put(Key::all().text(&intent.id).bytes(intent.reference), Named(intent.reference));
        listed.note_owner(rows);
        id_index::add(rows, &listed, intent.id.as_str());
    }
    if let Change::Joined(call) = &event.change {
        rows.put(Key::all().text(&call.id).bytes(intent.reference), Named(intent.reference));
        id_index::add(rows, &listed, call.id.as_str());
    }
}
