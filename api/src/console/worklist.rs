//! The lists of operations that the inbox shows. An approver's hold only what is theirs to decide.

use talon_domain::action::{ApprovalStatus, Operation, OperationStatus};
use talon_engine::{EngineError, Reader};
use talon_projections::operation::Operations;
use talon_projections::{Cursor, Order, Page, Selection};
use talon_runtime::{ApproverPermit, ReadPermit};

use super::viewer::Viewer;
use crate::error::ApiError;

/// This bounds the work of passing over what is for other groups.
const PAGES_EXAMINED_MAX: usize = 50;

#[derive(Clone, Copy)]
pub(super) enum Worklist {
    /// The operations that wait for an approval.
    Pending,
    /// The operations whose outcome someone has to reconcile.
    Unknown,
    /// All operations.
    Latest,
}

impl Worklist {
    /// Gives about `limit` operations in the scope of `permit`, which is the viewer's or a narrower one.
    pub(super) async fn page(
        self,
        viewer: &Viewer,
        permit: &ReadPermit,
        order: Order,
        cursor: Cursor,
        limit: usize,
    ) -> Result<Page<Operation>, ApiError> {
        let is_approver = viewer.other_permit::<ApproverPermit>().is_some();
        let reviewer = permit.clone();
        let is_shown =
            move |operation: &Operation| !is_approver || reviewer.may_review(&operation.intent);
        let found = viewer.app.talon.views().read(permit, move |reader, scope| {
            let mut selection =
                Selection { scope: scope.clone(), session: None, order, cursor, limit };
            let mut found = Page::default();
            for _ in 0..PAGES_EXAMINED_MAX {
                let examined = self.unfiltered(reader, &selection)?;
                found.items.extend(examined.items.into_iter().filter(&is_shown));
                found.next = examined.next;
                match examined.next {
                    Some(next) if found.items.len() < limit => selection.cursor = next,
                    _ => break,
                }
            }
            Ok(found)
        });
        Ok(found.await?)
    }

    fn unfiltered(
        self,
        reader: &Reader,
        selection: &Selection,
    ) -> Result<Page<Operation>, EngineError> {
        match self {
            Self::Pending => {
                Operations::with_approval(reader, selection, Some(ApprovalStatus::Pending))
            }
            Self::Unknown => Operations::list(reader, selection, Some(OperationStatus::Unknown)),
            Self::Latest => Operations::list(reader, selection, None),
        }
    }
}

/// Counts what waits for the viewer. It stops counting each list once it has reached `limit`.
pub(super) async fn count_waiting(viewer: &Viewer, limit: usize) -> Result<usize, ApiError> {
    let mut waiting = 0;
    for list in [Worklist::Pending, Worklist::Unknown] {
        let page =
            list.page(viewer, &viewer.permit, Order::Newest, Cursor::default(), limit).await?;
        waiting += page.items.len();
    }
    Ok(waiting)
}
