//! One session with its operations and timeline, as it stands or as it stood at any moment.

use std::ops::ControlFlow;

use talon_domain::access::Scope;
use talon_domain::action::Operation;
use talon_domain::clock::JUMP_MIN;
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use crate::cut::Cut;
use crate::evidence::{Filter, Index};
use crate::listing::Selection;
use crate::operation::{OperationView, Operations};
use crate::page::{Cursor, Order};
use crate::session::{DETAILS_MAX, Moment, Session, SessionRow, Sessions, Snapshot};
use crate::until::Until;

impl Sessions {
    /// Adds a session's run, its latest operations and the end of its timeline.
    pub fn in_detail(reader: &Reader, mut session: Session) -> Result<Session, EngineError> {
        let row = reader.fold::<Self>().get(&SessionRow::key(session.id))?;
        session.run = row.and_then(|row| row.run_view());
        let operations = latest_operations(reader, &session, Cursor::default())?;
        session.operations = operations.iter().map(OperationView::from).collect();
        session.timeline = latest_moments(reader, &session, Cursor::default())?;
        Ok(session)
    }

    /// The session in detail as it stood at a moment, or `None` if it had not begun.
    pub fn as_of(
        reader: &Reader,
        session: &Session,
        until: Until,
    ) -> Result<Option<Session>, EngineError> {
        let snapshot = latest_snapshot(reader, session, until)?;
        rewind(reader, session, snapshot, |entry| until.includes(entry))
    }

    /// Works as [`as_of`](Self::as_of), and also allows for records that a wrong clock has dated. `present`
    /// is the time now.
    pub fn as_of_time(
        reader: &Reader,
        session: &Session,
        until: Timestamp,
        present: Timestamp,
    ) -> Result<Option<Session>, EngineError> {
        let row = reader.fold::<Self>().get(&SessionRow::key(session.id))?;
        if !row.is_some_and(|row| row.has_misdated_records || row.latest_time > present + JUMP_MIN)
        {
            return Self::as_of(reader, session, Until::Time(until));
        }
        let mut cut = Cut::new(until, present);
        Index::each::<EngineError>(reader, &session.filter(), Cursor::default(), |entry| {
            cut.moves_to(entry);
            Ok(ControlFlow::Continue(()))
        })?;
        let then = Self::as_of(reader, session, Until::Record(cut.last()))?;
        Ok(then.map(|then| Session { warning: cut.warning().unwrap_or_default(), ..then }))
    }

    /// The session in detail as it stood after so many of its own events.
    pub fn after_event(
        reader: &Reader,
        session: &Session,
        ordinal: u64,
    ) -> Result<Option<Session>, EngineError> {
        let key = Snapshot::key(session.id, ordinal.min(session.events));
        let snapshot = reader.fold::<Self>().get(&key)?;
        rewind(reader, session, snapshot, |entry| {
            entry.event.about().session.is_some_and(|(place, _)| place.ordinal <= ordinal)
        })
    }
}

/// The latest operations that were established within a cursor, the oldest first.
fn latest_operations(
    reader: &Reader,
    session: &Session,
    cursor: Cursor,
) -> Result<Vec<Operation>, EngineError> {
    let selection = Selection {
        scope: Scope::of(&session.tenant_id, &session.agent_id),
        session: Some(session.id),
        order: Order::Newest,
        cursor,
        limit: DETAILS_MAX,
    };
    let mut operations = Operations::list(reader, &selection, None)?.items;
    operations.reverse();
    Ok(operations)
}

/// The latest moments within a cursor, the oldest first.
fn latest_moments(
    reader: &Reader,
    session: &Session,
    cursor: Cursor,
) -> Result<Vec<Moment>, EngineError> {
    let records = Index::page(reader, session.filter(), Order::Newest, cursor, DETAILS_MAX)?;
    Ok(records.items.iter().rev().map(Moment::from).collect())
}

/// Finds the last snapshot that was taken by a moment, with a binary search over the ordinals.
fn latest_snapshot(
    reader: &Reader,
    session: &Session,
    until: Until,
) -> Result<Option<Snapshot>, EngineError> {
    let mut latest = None;
    let mut early_enough = 0;
    let mut too_late = session.events + 1;
    while too_late - early_enough > 1 {
        let middle = early_enough.midpoint(too_late);
        match reader.fold::<Sessions>().get(&Snapshot::key(session.id, middle))? {
            Some(Snapshot(seq, time, _)) if !until.reaches(seq, time) => too_late = middle,
            earlier => {
                latest = earlier;
                early_enough = middle;
            }
        }
    }
    Ok(latest)
}

/// Folds a session again, from a snapshot or its start, for as long as `includes` takes its
/// entries.
fn rewind(
    reader: &Reader,
    session: &Session,
    from: Option<Snapshot>,
    includes: impl Fn(&Entry) -> bool,
) -> Result<Option<Session>, EngineError> {
    let mut last_seq = from.as_ref().map_or(0, |Snapshot(seq, ..)| *seq);
    let mut row = from.map(|Snapshot(.., row)| row);
    Index::each::<EngineError>(reader, &session.filter(), Cursor::after(last_seq), |entry| {
        if !includes(entry) {
            return Ok(ControlFlow::Break(()));
        }
        SessionRow::fold(&mut row, entry);
        last_seq = entry.seq;
        Ok(ControlFlow::Continue(()))
    })?;
    let Some(row) = row else { return Ok(None) };

    let mut operations = Vec::new();
    for operation in latest_operations(reader, session, Cursor::through(last_seq))? {
        operations.push(OperationView::from(&operation_as_of(reader, operation, last_seq)?));
    }
    let timeline = latest_moments(reader, session, Cursor::through(last_seq))?;
    Ok(Some(row.into_session(operations, timeline)))
}

/// An operation as it stood after a record. It is folded again only if it has changed since.
fn operation_as_of(
    reader: &Reader,
    current: Operation,
    last_seq: Seq,
) -> Result<Operation, EngineError> {
    if current.record.is_none_or(|(_, seq)| seq <= last_seq) {
        return Ok(current);
    }
    let filter = Filter { operation: Some(current.intent.reference), ..Filter::default() };
    let mut earlier = Operation::new(current.intent, current.created_at);
    Index::each::<EngineError>(reader, &filter, Cursor::through(last_seq), |entry| {
        if let Some(event) = entry.event.operation() {
            earlier.fold(event, entry);
        }
        Ok(ControlFlow::Continue(()))
    })?;
    Ok(earlier)
}
