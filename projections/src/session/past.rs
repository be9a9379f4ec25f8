//! One session as it stood at any moment, from its own records and with the live fold.

use crate::Cursor;
use crate::evidence::Filter;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::ops::ControlFlow;
use talon_domain::{Key, Row, Seq, SessionId, Timestamp};

use talon_domain::{Entry, Event, Operation};
use talon_engine::{EngineError, Reader};

use super::{DETAILS_MAX, Moment, Session, Sessions, Stored};
use crate::Until;
use crate::evidence::{Evidence, Index};
use crate::operation::OperationView;

#[derive(Default)]
pub struct Retold {
    stored: Option<Stored>,
    operations: VecDeque<Operation>,
    timeline: VecDeque<Moment>,
}

fn keep_latest<T>(items: &mut VecDeque<T>, new: Option<T>) {
    items.extend(new);
    items.drain(..items.len().saturating_sub(DETAILS_MAX));
}

impl Retold {
    /// Takes each of the session's entries, in order.
    pub fn apply(&mut self, entry: &Entry) {
        Stored::fold(&mut self.stored, entry);
        keep_latest(&mut self.timeline, Evidence::of(entry).as_ref().map(Moment::from));
        if let Event::Operation(event) = &entry.event
            && event.intent.plan.is_none()
        {
            keep_latest(
                &mut self.operations,
                (event.ordinal == 1).then(|| Operation::new(event.intent.clone(), entry.time)),
            );
            let same =
                self.operations.iter_mut().find(|it| it.intent.reference == event.intent.reference);
            same.into_iter().for_each(|it| it.fold(event, entry));
        }
    }

    pub fn into_session(self) -> Option<Session> {
        let operations = self.operations.iter().map(OperationView::from).collect();
        let stored = self.stored?;
        Some(Session {
            operations,
            run: stored.run_view(),
            timeline: self.timeline.into(),
            ..stored.session
        })
    }
}

/// Bounds the records that are folded again for one moment, however long the session is.
const EVENTS_BETWEEN_SNAPSHOTS: u64 = 128;

/// A session after this record.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Snapshot(Seq, Timestamp, Stored);

impl Row for Snapshot {
    const TABLE: u8 = b'p';
}

impl Snapshot {
    pub(super) fn key(id: SessionId, ordinal: u64) -> Key<Self> {
        Key::all().bytes(id).number(ordinal / EVENTS_BETWEEN_SNAPSHOTS)
    }

    pub(super) fn if_due(stored: &Stored, entry: &Entry) -> Option<Self> {
        let is_due = stored.session.events.is_multiple_of(EVENTS_BETWEEN_SNAPSHOTS);
        is_due.then(|| Self(entry.seq, entry.time, stored.clone()))
    }
}

impl Sessions {
    /// `None` if it had not begun.
    pub fn as_of(
        reader: &Reader,
        session: &Session,
        until: Until,
    ) -> Result<Option<Session>, EngineError> {
        let (mut latest, mut from, mut to) = (None, 0, session.events + 1);
        while to - from > 1 {
            let middle = from.midpoint(to);
            match reader.fold::<Self>().get(&Snapshot::key(session.id, middle))? {
                Some(Snapshot(seq, time, _)) if !until.reaches(seq, time) => to = middle,
                earlier => (latest, from) = (earlier, middle),
            }
        }
        session.rewound(reader, latest, |entry| until.includes(entry))
    }

    /// As it stood after so many of its own events.
    pub fn after_event(
        reader: &Reader,
        session: &Session,
        ordinal: u64,
    ) -> Result<Option<Session>, EngineError> {
        let from =
            reader.fold::<Self>().get(&Snapshot::key(session.id, ordinal.min(session.events)))?;
        session.rewound(reader, from, |entry| {
            entry.event.about().session.is_some_and(|it| it.0.ordinal <= ordinal)
        })
    }
}

impl Session {
    fn rewound(
        &self,
        reader: &Reader,
        from: Option<Snapshot>,
        includes: impl Fn(&Entry) -> bool,
    ) -> Result<Option<Self>, EngineError> {
        let (mut last, mut stored) = from.map_or((0, None), |Snapshot(seq, _, it)| (seq, Some(it)));
        fold_while(reader, (&self.filter(), Cursor::after(last)), includes, |entry| {
            Stored::fold(&mut stored, entry);
            last = entry.seq;
        })?;
        let Some(stored) = stored else { return Ok(None) };
        let as_it_was = |mut it: Operation| {
            if it.record.is_some_and(|(_, seq)| seq > last) {
                let filter = Filter { operation: Some(it.intent.reference), ..Filter::default() };
                it = Operation::new(it.intent, it.created_at);
                fold_while(
                    reader,
                    (&filter, Cursor::through(last)),
                    |_| true,
                    |entry| {
                        if let Event::Operation(event) = &entry.event {
                            it.fold(event, entry);
                        }
                    },
                )?;
            }
            Ok(OperationView::from(&it))
        };
        let operations = self.operations(reader, Cursor::through(last))?.into_iter().map(as_it_was);
        let (operations, timeline) = (
            operations.collect::<Result<_, EngineError>>()?,
            self.timeline(reader, Cursor::through(last))?,
        );
        Ok(Some(Self { operations, timeline, run: stored.run_view(), ..stored.session }))
    }
}

impl Stored {
    fn fold(stored: &mut Option<Self>, entry: &Entry) {
        let about = entry.event.about();
        let Some(((place, asserted), owner)) = about.session.zip(about.owner) else { return };
        let opened = || Self::new(Session::opened(place.id, asserted, owner, entry));
        stored.get_or_insert_with(opened).apply(entry);
    }
}

fn fold_while(
    reader: &Reader,
    records: (&Filter, Cursor),
    includes: impl Fn(&Entry) -> bool,
    mut fold: impl FnMut(&Entry),
) -> Result<(), EngineError> {
    Index::each(reader, records, |entry| {
        Ok(includes(entry)
            .then(|| fold(entry))
            .map_or(ControlFlow::Break(()), ControlFlow::Continue))
    })
}
