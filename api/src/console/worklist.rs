//! What waits for the viewer. An approver's list holds only what is theirs to decide.

use talon_domain::access::Scope;
use talon_domain::ids::{CredentialId, Seq};
use talon_engine::{EngineError, Reader};
use talon_projections::operation::{Operations, Waiting, WaitsFor};
use talon_runtime::{ApproverPermit, ReadPermit, StateRows};

use super::text::grouped;
use super::viewer::Viewer;
use crate::error::ApiError;

/// In each list, those that have waited longest come first.
#[derive(Default)]
pub(super) struct Worklist {
    /// The unknown outcomes, and then what a restore holds.
    pub(super) to_reconcile: Vec<Waiting>,
    /// It lacks those that the viewer has approved.
    pub(super) to_approve: Vec<Waiting>,
    /// More wait than can be read at once.
    pub(super) is_partial: bool,
}

impl Worklist {
    /// Reads what waits in the scope of `permit`, which is the viewer's or a narrower one.
    pub(super) async fn read(viewer: &Viewer, permit: &ReadPermit) -> Result<Self, ApiError> {
        let approver =
            viewer.other_permit::<ApproverPermit>().map(|approver| approver.credential().id);
        let reviewer = permit.clone();
        let list = viewer.app.talon.views().read(permit, move |reader, scope| {
            let mut list = Self::default();
            for waits_for in
                [WaitsFor::Reconciliation, WaitsFor::ReleaseFromHold, WaitsFor::Approval]
            {
                let waiting = Operations::waiting(reader, scope, waits_for)?;
                list.is_partial |= waiting.len() == Operations::WAITING_MAX;
                for operation in waiting {
                    if !reviewer.has_in_inbox(&operation.owner, &operation.groups) {
                        continue;
                    }
                    if waits_for != WaitsFor::Approval {
                        list.to_reconcile.push(operation);
                    } else if !has_standing_approval(reader, &operation, approver)? {
                        list.to_approve.push(operation);
                    }
                }
            }
            Ok(list)
        });
        Ok(list.await?)
    }

    fn all(&self) -> impl Iterator<Item = &Waiting> {
        self.to_reconcile.iter().chain(&self.to_approve)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.all().next().is_none()
    }

    pub(super) fn count_in_words(&self) -> String {
        let or_more = if self.is_partial { "+" } else { "" };
        format!("{}{or_more}", grouped(self.all().count() as u64))
    }

    /// The record at which the latest of them began to wait.
    pub(super) fn latest_arrival(&self) -> Seq {
        self.all().map(|operation| operation.seq).max().unwrap_or(0)
    }

    pub(super) fn count_arrivals_after(&self, seen: Seq) -> u64 {
        self.all().filter(|operation| operation.seq > seen).count() as u64
    }

    pub(super) fn retain(&mut self, is_wanted: impl Fn(&Waiting) -> bool) {
        self.to_reconcile.retain(&is_wanted);
        self.to_approve.retain(&is_wanted);
    }
}

/// An approval stops counting when its approver leaves the group, so the operation then waits for them again.
fn has_standing_approval(
    reader: &Reader,
    waiting: &Waiting,
    approver: Option<CredentialId>,
) -> Result<bool, EngineError> {
    let Some(approver) = approver.filter(|id| waiting.approved_by.contains(id)) else {
        return Ok(false);
    };
    let Some(operation) = Operations::get(reader, waiting.reference, &Scope::default())? else {
        return Ok(false);
    };
    let standing = StateRows::look_up(reader, |state| operation.standing_approvers(state))?;
    Ok(standing.iter().any(|reviewer| reviewer.credential == approver))
}
