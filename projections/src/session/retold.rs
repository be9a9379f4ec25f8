//! Folds one session in memory, for a caller that reads the log without an index.

use std::collections::VecDeque;

use talon_domain::action::{Operation, OperationEvent};
use talon_domain::event::Entry;

use super::row::SessionRow;
use super::view::{DETAILS_MAX, Moment, Session};
use crate::evidence::Evidence;
use crate::operation::OperationView;

/// One session with its details, as the entries so far have left it.
#[derive(Default)]
pub struct Retold {
    row: Option<SessionRow>,
    operations: VecDeque<Operation>,
    timeline: VecDeque<Moment>,
}

impl Retold {
    /// Takes each of the session's entries, in order, and no other session's.
    pub fn apply(&mut self, entry: &Entry) {
        SessionRow::fold(&mut self.row, entry);
        if let Some(record) = Evidence::of(entry) {
            push_keeping_latest(&mut self.timeline, Moment::from(&record));
        }
        if let Some(event) = entry.event.operation()
            && event.intent.plan.is_none()
        {
            self.apply_to_operation(event, entry);
        }
    }

    fn apply_to_operation(&mut self, event: &OperationEvent, entry: &Entry) {
        if event.ordinal == 1 {
            let operation = Operation::new(event.intent.clone(), entry.time);
            push_keeping_latest(&mut self.operations, operation);
        }
        let reference = event.intent.reference;
        let kept =
            self.operations.iter_mut().find(|operation| operation.intent.reference == reference);
        if let Some(operation) = kept {
            operation.fold(event, entry);
        }
    }

    /// The session, or `None` if it has had no entry.
    pub fn into_session(self) -> Option<Session> {
        let operations = self.operations.iter().map(OperationView::from).collect();
        Some(self.row?.into_session(operations, self.timeline.into()))
    }
}

fn push_keeping_latest<T>(items: &mut VecDeque<T>, new: T) {
    if items.len() == DETAILS_MAX {
        items.pop_front();
    }
    items.push_back(new);
}
