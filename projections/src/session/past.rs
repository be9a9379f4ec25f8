//! One session as it stood at any moment, from its own records and with the live fold.

use std::collections::VecDeque;
use std::ops::ControlFlow;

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
        let about = entry.event.about();
        let Some(((place, asserted), owner)) = about.session.zip(about.owner) else { return };
        let opened = || Stored::new(Session::opened(place.id, asserted, owner, entry));
        self.stored.get_or_insert_with(opened).apply(entry);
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

impl Sessions {
    /// `None` if it had not begun.
    pub fn as_of(
        reader: &Reader,
        session: &Session,
        until: Until,
    ) -> Result<Option<Session>, EngineError> {
        let mut retold = Retold::default();
        Index::each(reader, &session.filter(), |entry| {
            let applied = until.includes(entry).then(|| retold.apply(entry));
            Ok::<_, EngineError>(applied.map_or(ControlFlow::Break(()), ControlFlow::Continue))
        })?;
        Ok(retold.into_session())
    }
}
