//! Operations and approvals. The rows are those that decisions read, so only lists are kept here.

mod view;

use serde::{Deserialize, Serialize};
use talon_domain::{
    ApprovalStatus, Entry, Event, Key, Operation, OperationId, OperationRef, OperationStatus, Row,
    Rows, Seq,
};
use talon_engine::{EngineError, Fold, Reader, RowCache, State};
pub use view::*;

use crate::listing::{Item, Shelf};
use crate::{Page, Scope, Selection};

/// Where an operation is filed.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Filed {
    seq: Seq,
    approval: Option<ApprovalStatus>,
}

impl Row for Filed {
    const TABLE: u8 = b'f';
}

/// An operation under its caller's id, which several agents may share.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Named(OperationRef);

impl Row for Named {
    const TABLE: u8 = b'n';
}

fn of_operations(status: OperationStatus) -> Shelf {
    Shelf(0, status as u8)
}

fn of_approvals(status: ApprovalStatus) -> Shelf {
    Shelf(1, status as u8)
}

pub struct Operations;

impl Fold for Operations {
    const NAME: &'static str = "operations";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let Event::Operation(event) = &entry.event else { return };
        let (intent, key) = (&event.intent, Key::all().bytes(event.intent.reference));
        let Filed { seq, approval: was } =
            rows.get(&key).unwrap_or(Filed { seq: entry.seq, approval: None });
        let approval = event.approval_status().or(was);
        let (owner, session) = ((&intent.owner.tenant, &intent.owner.agent), intent.session_id());
        let item = Item { id: &intent.reference.0, seq, owner, session };
        // A plan is listed among the approvals alone.
        if intent.plan.is_none() {
            item.refile(rows, event.was.map(of_operations), Some(of_operations(event.status)));
        }
        item.refile(rows, was.map(of_approvals), approval.map(of_approvals));
        rows.put(key, Filed { seq, approval });
        if event.ordinal == 1 {
            rows.put(Key::all().text(&intent.id).bytes(intent.reference), Named(intent.reference));
        }
    }
}

impl Operations {
    pub fn get(
        reader: &Reader,
        reference: OperationRef,
        scope: &Scope,
    ) -> Result<Option<Operation>, EngineError> {
        let operation = reader.fold::<State>().get(&Operation::key(reference))?;
        Ok(operation.filter(|it| scope.holds(&it.intent.owner.tenant, &it.intent.owner.agent)))
    }

    /// The operations in scope that have this reference or this caller's id. It stops at two.
    pub fn find(reader: &Reader, id: &str, scope: &Scope) -> Result<Vec<Operation>, EngineError> {
        let get = |reference| Self::get(reader, reference, scope);
        if let Some(operation) = id.parse().ok().map(get).transpose()?.flatten() {
            return Ok(vec![operation]);
        }
        let Ok(id) = id.parse::<OperationId>() else { return Ok(Vec::new()) };
        let named = reader.fold::<Self>().under(Key::<Named>::all().text(id));
        named.filter_map(|row| row.and_then(|Named(it)| get(it)).transpose()).take(2).collect()
    }

    fn page(
        reader: &Reader,
        selection: &Selection,
        shelves: impl Iterator<Item = Shelf>,
    ) -> Result<Page<Operation>, EngineError> {
        selection.page(reader.fold::<Self>(), shelves, |id| {
            Self::get(reader, OperationRef(id), &selection.scope)
        })
    }

    pub fn list(
        reader: &Reader,
        selection: &Selection,
        status: Option<OperationStatus>,
    ) -> Result<Page<Operation>, EngineError> {
        let statuses = OperationStatus::ALL
            .iter()
            .copied()
            .filter(|it| status.is_none_or(|wanted| wanted == *it));
        Self::page(reader, selection, statuses.map(of_operations))
    }

    pub fn with_approval(
        reader: &Reader,
        selection: &Selection,
        status: Option<ApprovalStatus>,
    ) -> Result<Page<Operation>, EngineError> {
        let statuses = ApprovalStatus::ALL
            .iter()
            .copied()
            .filter(|it| status.is_none_or(|wanted| wanted == *it));
        Self::page(reader, selection, statuses.map(of_approvals))
    }
}
