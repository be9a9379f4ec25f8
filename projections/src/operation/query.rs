//! Finds and lists operations.

use talon_domain::access::Scope;
use talon_domain::action::{ApprovalStatus, Operation, OperationStatus};
use talon_domain::ids::{ApprovalId, OperationId, OperationRef};
use talon_domain::state::Key;
use talon_engine::{EngineError, Reader, State};

use super::fold::{Named, Operations, approvals_in, operations_in};
use crate::id_index;
use crate::listing::{Selection, StatusList, one_or_all};
use crate::page::Page;
use crate::search::Found;

impl Operations {
    /// The operation with this reference, unless it is out of scope.
    pub fn get(
        reader: &Reader,
        reference: OperationRef,
        scope: &Scope,
    ) -> Result<Option<Operation>, EngineError> {
        let Some(operation) = reader.fold::<State>().get(&Operation::key(reference))? else {
            return Ok(None);
        };
        let owner = &operation.intent.owner;
        Ok(scope.holds(&owner.tenant, &owner.agent).then_some(operation))
    }

    /// The operations in scope that have this reference or this caller's id. It stops at two, which
    /// is enough to show that an id is ambiguous.
    pub fn find(reader: &Reader, id: &str, scope: &Scope) -> Result<Vec<Operation>, EngineError> {
        if let Ok(reference) = id.parse()
            && let Some(operation) = Self::get(reader, reference, scope)?
        {
            return Ok(vec![operation]);
        }
        let Ok(id) = id.parse::<OperationId>() else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for row in reader.fold::<Self>().under(Key::all().text(id)) {
            let Named(reference) = row?;
            found.extend(Self::get(reader, reference, scope)?);
            if found.len() == 2 {
                break;
            }
        }
        Ok(found)
    }

    /// Finds the operations with this reference or approval, and those with a caller's id of which a part
    /// starts with the text. Letter case does not matter, and the best match comes first.
    pub fn find_by_text(
        reader: &Reader,
        text: &str,
        scope: &Scope,
        limit: usize,
    ) -> Result<Found<Operation>, EngineError> {
        let lower_case = text.to_ascii_lowercase();
        let of_approval = lower_case.parse::<ApprovalId>().map(OperationRef::from);
        let named = lower_case.parse().or(of_approval).ok();
        let indexed = id_index::find(reader.fold::<Self>(), text, scope, limit)?;
        let mut items = Vec::new();
        for reference in named.into_iter().chain(indexed.objects.into_iter().map(OperationRef)) {
            items.extend(Self::get(reader, reference, scope)?);
        }
        Ok(Found { items, has_more: indexed.has_more })
    }

    /// A page of the operations in one status, or in any. Plans are left out.
    pub fn list(
        reader: &Reader,
        selection: &Selection,
        status: Option<OperationStatus>,
    ) -> Result<Page<Operation>, EngineError> {
        let statuses = one_or_all(&status, OperationStatus::ALL);
        Self::page(reader, selection, statuses.map(operations_in))
    }

    /// A page of the operations and plans whose approval is in one status, or in any.
    pub fn with_approval(
        reader: &Reader,
        selection: &Selection,
        status: Option<ApprovalStatus>,
    ) -> Result<Page<Operation>, EngineError> {
        let statuses = one_or_all(&status, ApprovalStatus::ALL);
        Self::page(reader, selection, statuses.map(approvals_in))
    }

    fn page(
        reader: &Reader,
        selection: &Selection,
        lists: impl Iterator<Item = StatusList>,
    ) -> Result<Page<Operation>, EngineError> {
        let load = |id| Self::get(reader, OperationRef(id), &selection.scope);
        selection.page(reader.fold::<Self>(), lists, load)
    }
}
