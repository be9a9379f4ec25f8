//! Numbers and collects the events that one command adds to an operation.

use super::{
    Change, Judged, Operation, OperationEvent, OperationRefusal, OperationStatus, Reviewer,
};
use crate::call::InSession;
use crate::event::Event;
use crate::policy::Generation;
use crate::state::Rows;
use crate::time::Timestamp;

/// An operation as the events of the current command have left it so far. The rules on each step
/// are methods of this type, in `steps.rs`, `review.rs` and `attempt.rs`.
pub(super) struct OperationRecorder<'a, S> {
    pub(super) operation: Operation,
    pub(super) generation: &'a Generation,
    pub(super) now: Timestamp,
    pub(super) state: &'a mut S,
    /// How many events the operation's session has, those of this command included.
    session_events: u64,
    events: &'a mut Vec<Event>,
}

impl<'a, S: Rows> OperationRecorder<'a, S> {
    pub(super) fn new(
        operation: Operation,
        generation: &'a Generation,
        now: Timestamp,
        state: &'a mut S,
        events: &'a mut Vec<Event>,
    ) -> Self {
        let session = operation.intent.session_state(state);
        // The same command may have ended its run, or released another call of its reply.
        let id = operation.intent.session_id();
        let is_in_the_session =
            |event: &&Event| event.about().session.map(|(place, _)| place.id) == id;
        let earlier = events.iter().filter(is_in_the_session).count() as u64;
        let session_events = session.map_or(0, |session| session.events) + earlier;
        Self { operation, generation, now, state, session_events, events }
    }

    /// Records a change that leaves the operation in `status`.
    pub(super) fn record(&mut self, change: Change, status: OperationStatus) {
        self.session_events += 1;
        let intent = &self.operation.intent;
        let event = OperationEvent {
            intent: intent.clone(),
            ordinal: self.operation.version + 1,
            session: intent.session_id().map(|id| InSession { id, ordinal: self.session_events }),
            was: self.operation.recorded_status(),
            status,
            change,
        };
        self.operation.apply(&event, self.now);
        self.events.push(Event::Operation(Box::new(event)));
    }

    /// Records a change that leaves the operation's status as it is.
    pub(super) fn note(&mut self, change: Change) {
        self.record(change, self.operation.status);
    }

    /// Records a refusal that an auditor should see, and hands it back for the caller.
    pub(super) fn refuse(
        &mut self,
        refusal: OperationRefusal,
        by: Option<Reviewer>,
        judged: Option<Judged>,
    ) -> OperationRefusal {
        self.note(Change::Refused { refusal, by, judged });
        refusal
    }
}
