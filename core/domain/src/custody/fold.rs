//! The rows that the events of custody leave in the state.

use serde::{Deserialize, Serialize};

use super::{CustodyEvent, ErasureRequest, ErasureTargets, Repair};
use crate::access::Administrator;
use crate::clock::{ClockJump, LogClock};
use crate::event::Entry;
use crate::ids::{ErasureId, Seq};
use crate::note_key::WitnessKey;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// An erasure that has begun, and may not have reached all of its targets.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenErasure {
    pub request: ErasureRequest,
    pub by: Administrator,
    pub begun_at: Timestamp,
    pub targets: ErasureTargets,
}

impl Row for OpenErasure {
    const TABLE: u8 = b'B';
}

impl OpenErasure {
    pub(super) fn key(id: ErasureId) -> Key<Self> {
        Key::all().bytes(id)
    }
}

/// The records that say that one erasure began and finished.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ErasureRecords {
    pub records: Vec<Seq>,
    pub is_finished: bool,
}

impl Row for ErasureRecords {
    const TABLE: u8 = b'F';
}

impl ErasureRecords {
    /// The key of one erasure's row.
    pub fn key(id: ErasureId) -> Key<Self> {
        Key::all().bytes(id)
    }
}

/// The record of a witness's latest refusal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedAt(pub Seq);

impl Row for RefusedAt {
    const TABLE: u8 = b'V';
}

impl RefusedAt {
    /// The key of one witness's row.
    pub fn key(witness: &WitnessKey) -> Key<Self> {
        Key::all().text(witness.to_string())
    }

    /// A refusal ends only when the witness cosigns a checkpoint that holds the refusal's own record.
    pub fn still_stands(self, cosigned_size: u64) -> bool {
        cosigned_size < self.0
    }
}

/// The latest jump of the clock that a server has recorded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LatestJump {
    pub jump: ClockJump,
    pub while_stopped: bool,
}

impl Row for LatestJump {
    const TABLE: u8 = b'Y';
}

impl LatestJump {
    /// The key of the one row.
    pub fn key() -> Key<Self> {
        Key::all()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct LatestRepair(pub(super) Repair);

impl Row for LatestRepair {
    const TABLE: u8 = b'M';
}

impl LatestRepair {
    pub(super) fn key() -> Key<Self> {
        Key::all()
    }
}

pub(crate) fn apply_custody(state: &mut impl Rows, event: &CustodyEvent, entry: &Entry) {
    match event {
        CustodyEvent::DamageFound { .. } => {}
        CustodyEvent::LogRepaired(repair) => state.put(LatestRepair::key(), LatestRepair(*repair)),
        CustodyEvent::WitnessRefused(refusal) => {
            state.put(RefusedAt::key(&refusal.witness), RefusedAt(entry.seq));
        }
        &CustodyEvent::ClockJumped { jump, while_stopped } => {
            state.put(LatestJump::key(), LatestJump { jump, while_stopped });
            if !while_stopped {
                state.upsert(LogClock::key(), LogClock::default, |clock| clock.note_jump(jump));
            }
        }
        CustodyEvent::ErasureBegun { request, targets } => {
            let opened = || OpenErasure {
                request: request.clone(),
                by: entry.by.unwrap_or(Administrator::Talon),
                begun_at: entry.time,
                targets: ErasureTargets::default(),
            };
            state.upsert(OpenErasure::key(request.id), opened, |open| open.targets.add(targets));
            note_erasure_record(state, request.id, entry.seq, false);
        }
        CustodyEvent::ErasureFinished(summary) => {
            state.remove(OpenErasure::key(summary.request.id));
            note_erasure_record(state, summary.request.id, entry.seq, true);
        }
    }
}

fn note_erasure_record(state: &mut impl Rows, id: ErasureId, seq: Seq, is_finished: bool) {
    state.upsert(ErasureRecords::key(id), ErasureRecords::default, |row| {
        row.records.push(seq);
        row.is_finished = is_finished;
    });
}
