//! The events of custody. The serialised names are the stored format, so none may be renamed.

use serde::{Deserialize, Serialize};

use super::{ErasureRequest, ErasureSummary, ErasureTargets};
use crate::clock::ClockJump;
use crate::encoding::is_default;
use crate::ids::Seq;
use crate::note_key::WitnessKey;
use crate::time::Timestamp;

/// Something that happened to the log or to the sealed content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum CustodyEvent {
    /// A server's own verification found damage, at this record if it could tell.
    DamageFound {
        #[serde(default, skip_serializing_if = "is_default")]
        record: Option<Seq>,
    },
    LogRepaired(Repair),
    WitnessRefused(WitnessRefusal),
    ClockJumped {
        jump: ClockJump,
        /// It is the time between the last record and a server's start, so it may have truly passed.
        #[serde(default, skip_serializing_if = "is_default")]
        while_stopped: bool,
    },
    /// These targets are about to be destroyed. A large erasure has several such records.
    ErasureBegun {
        request: ErasureRequest,
        targets: ErasureTargets,
    },
    ErasureFinished(ErasureSummary),
}

impl CustodyEvent {
    /// Whether someone must look into it.
    pub fn is_an_alarm(&self) -> bool {
        match self {
            Self::DamageFound { .. } | Self::WitnessRefused(_) => true,
            Self::ClockJumped { jump, while_stopped } => jump.is_backwards() || !while_stopped,
            Self::LogRepaired(_) | Self::ErasureBegun { .. } | Self::ErasureFinished(_) => false,
        }
    }

    /// The event's name, as evidence and webhooks give it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::DamageFound { .. } => "damage_found",
            Self::LogRepaired(_) => "log_repaired",
            Self::WitnessRefused(_) => "witness_refused",
            Self::ClockJumped { .. } => "clock_jumped",
            Self::ErasureBegun { .. } => "erasure_begun",
            Self::ErasureFinished(_) => "erasure_finished",
        }
    }

    /// What it is about, in a few words. Evidence holds these, so they can never change.
    pub fn subject(&self) -> String {
        match self {
            Self::DamageFound { record: Some(record) } => format!("record {record}"),
            Self::DamageFound { record: None } => "the store".into(),
            Self::LogRepaired(Repair { copied, records, has_torn_end, .. }) => {
                let end = if *has_torn_end { "; an unreadable last one left out" } else { "" };
                format!("{copied} of {records} records taken from a copy{end}")
            }
            Self::WitnessRefused(WitnessRefusal { witness, size, witness_size }) => format!(
                "{} has seen {witness_size} records that these {size} do not continue",
                witness.name()
            ),
            Self::ClockJumped { jump, while_stopped: false } => jump.to_string(),
            Self::ClockJumped { jump, while_stopped: true } => format!("{jump}, while stopped"),
            Self::ErasureBegun { request, .. }
            | Self::ErasureFinished(ErasureSummary { request, .. }) => {
                let ErasureRequest { id, chosen_by, reference } = request;
                match reference {
                    Some(reference) => format!("{id} by {chosen_by}, for {reference}"),
                    None => format!("{id} by {chosen_by}"),
                }
            }
        }
    }
}

/// A store that was built anew, with the same bytes as it had before its damage.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Repair {
    /// When it was built. The event is logged when the log is next opened.
    pub at: Timestamp,
    /// How many records it has.
    pub records: Seq,
    /// How many of them came from another copy. It is 0 if the damage had spared every record.
    pub copied: u64,
    /// The first and the last of those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub span: Option<(Seq, Seq)>,
    /// Whether one more record followed, which could not be read and which no checkpoint signs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_torn_end: bool,
}

/// A witness's answer that the log does not continue what it has cosigned before.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WitnessRefusal {
    pub witness: WitnessKey,
    /// How many records the refused checkpoint signs.
    pub size: u64,
    /// How many records the witness has vouched for.
    pub witness_size: u64,
}
