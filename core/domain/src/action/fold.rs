//! Keeps an operation's row in the state, and the rows by which timers and reloads find it.

use serde::{Deserialize, Serialize};

use super::repeats::remember_call;
use super::{Change, JoinedId, Operation, OperationEvent, OperationStatus};
use crate::event::Entry;
use crate::ids::OperationRef;
use crate::limits::draw_on_rate_limits;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// The next moment at which an operation needs the timer, in the order of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Due {
    pub at: Timestamp,
    pub operation: OperationRef,
}

impl Row for Due {
    const TABLE: u8 = b'd';
}

impl Due {
    fn key(self) -> Key<Self> {
        Key::all().time(self.at).bytes(self.operation)
    }
}

/// An operation that a reload or a restart may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InFlight(pub OperationRef);

impl Row for InFlight {
    const TABLE: u8 = b'i';
}

impl InFlight {
    /// The prefix of the rows in one status. Only operations that await approval or are executing
    /// have one.
    pub fn with(status: OperationStatus) -> Key<Self> {
        Key::all().bytes([status as u8])
    }
}

impl Operation {
    fn due(&self) -> Option<Due> {
        Some(Due { at: self.lapses_at().or(self.erase_at)?, operation: self.intent.reference })
    }

    fn in_flight_key(&self) -> Option<Key<InFlight>> {
        let is_in_flight =
            matches!(self.status, OperationStatus::AwaitingApproval | OperationStatus::Executing);
        is_in_flight.then(|| InFlight::with(self.status).bytes(self.intent.reference))
    }
}

pub(crate) fn apply_to_operation(state: &mut impl Rows, event: &OperationEvent, entry: &Entry) {
    let intent = &event.intent;
    if let Change::Established { pace, facts, .. } = event.change {
        draw_on_rate_limits(state, &intent.owner.agent, pace, entry.time);
        if let Some(call) = facts.call {
            remember_call(state, call, intent);
        }
        if let Some(round) = intent.flow.as_ref().and_then(|flow| flow.round) {
            round.remember(state);
        }
    }
    if let Change::Joined(call) = &event.change {
        draw_on_rate_limits(state, &intent.owner.agent, call.pace, entry.time);
        let as_written = call.facts.as_written;
        let joined = JoinedId { operation: intent.reference, digest: call.digest, as_written };
        state.put(JoinedId::key(call.reference), joined);
    }
    let key = Operation::key(event.intent.reference);
    let mut operation = match state.get(&key) {
        Some(operation) => {
            remove_from_indexes(state, &operation);
            operation
        }
        None => Operation::new(event.intent.clone(), entry.time),
    };
    operation.fold(event, entry);
    add_to_indexes(state, &operation);
    state.put(key, operation);
}

fn remove_from_indexes(state: &mut impl Rows, operation: &Operation) {
    if let Some(due) = operation.due() {
        state.remove(due.key());
    }
    if let Some(key) = operation.in_flight_key() {
        state.remove(key);
    }
}

fn add_to_indexes(state: &mut impl Rows, operation: &Operation) {
    if let Some(due) = operation.due() {
        state.put(due.key(), due);
    }
    if let Some(key) = operation.in_flight_key() {
        state.put(key, InFlight(operation.intent.reference));
    }
}
