//! Checks that the sessions and operations in a signed export have no records missing.

use std::collections::BTreeMap;

use talon_domain::action::OperationEvent;
use talon_domain::audit::Lifecycle;
use talon_domain::event::Entry;
use talon_domain::ids::{OperationRef, Seq, SessionId};

use super::chosen::SALVAGED_FROM;
use super::read::Object;

/// The parts of a filter that can leave out any record of a session or an operation.
const PICKING_SINGLE_RECORDS: [&str; 9] = [
    "sandbox_id",
    "invocation_type",
    "violations_only",
    "reason",
    "model",
    "data_kind",
    "handling",
    "person",
    SALVAGED_FROM,
];

/// Whose lifecycle to check, by the caller's id or by Talon's.
#[derive(Clone, Copy)]
pub enum Followed<'a> {
    Session(&'a str),
    Operation(&'a str),
}

/// Something whose events carry ordinals.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Series {
    Session(SessionId),
    Operation(OperationRef),
}

/// How far one series has come in the export.
#[derive(Default)]
struct Progress {
    latest_ordinal: u64,
    /// The first gap after its start or, if it has none, a gap at its start.
    gap: Option<Gap>,
}

#[derive(Clone, Copy)]
struct Gap {
    /// The record that did not follow its predecessor.
    before: Seq,
    is_at_start: bool,
}

/// How many sessions and operations an export has whole, and how many only in part.
#[derive(Default)]
pub(super) struct Coverage {
    pub(super) whole_sessions: u64,
    pub(super) whole_operations: u64,
    pub(super) partial: u64,
}

/// A gap that the export's filter does not explain.
pub(super) struct DroppedRecord {
    pub(super) before: Seq,
    /// `session` or `operation`.
    pub(super) series: &'static str,
}

/// Follows the ordinals of every session and operation, and the whole lifecycle of one of them.
#[derive(Default)]
pub(super) struct Continuity<'a> {
    progress: BTreeMap<Series, Progress>,
    followed: Option<Followed<'a>>,
    lifecycle: Lifecycle,
    /// How many records the lifecycle check has followed.
    pub(super) lifecycle_records: u64,
}

impl<'a> Continuity<'a> {
    pub(super) fn new(followed: Option<Followed<'a>>) -> Self {
        Self { followed, ..Self::default() }
    }

    /// Takes each entry of the export, in order. An error says what is wrong with the entry.
    pub(super) fn take(&mut self, entry: &Entry) -> Result<(), String> {
        if let Some((place, asserted)) = entry.event.about().session {
            let is_followed = match self.followed {
                Some(Followed::Session(id)) => {
                    id == asserted.as_str() || id == place.id.to_string()
                }
                Some(Followed::Operation(_)) | None => false,
            };
            self.advance(Series::Session(place.id), place.ordinal, is_followed, entry)?;
        }
        if let Some(OperationEvent { intent, ordinal, .. }) = entry.event.operation() {
            let is_followed = match self.followed {
                Some(Followed::Operation(id)) => {
                    id == intent.id.as_str() || id == intent.reference.to_string()
                }
                Some(Followed::Session(_)) | None => false,
            };
            self.advance(Series::Operation(intent.reference), *ordinal, is_followed, entry)?;
        }
        Ok(())
    }

    fn advance(
        &mut self,
        series: Series,
        ordinal: u64,
        is_followed: bool,
        entry: &Entry,
    ) -> Result<(), String> {
        let progress = self.progress.entry(series).or_default();
        let expected = progress.latest_ordinal + 1;
        if ordinal != expected {
            if is_followed {
                return Err(format!(
                    "it is step {ordinal}, and step {expected} is not in the export"
                ));
            }
            if progress.gap.is_none_or(|gap| gap.is_at_start) {
                progress.gap = Some(Gap { before: entry.seq, is_at_start: expected == 1 });
            }
        }
        progress.latest_ordinal = ordinal;
        if is_followed {
            self.lifecycle
                .follow(entry)
                .map_err(|why| format!("the lifecycle is impossible: {why}"))?;
            self.lifecycle_records += 1;
        }
        Ok(())
    }

    /// Whether a session or operation was to be followed, and the export had no record of it.
    pub(super) fn missed_followed(&self) -> bool {
        self.followed.is_some() && self.lifecycle_records == 0
    }

    /// Counts the series, given the signed filter. A gap is an error unless that filter explains
    /// it.
    pub(super) fn coverage(&self, filter: &Object) -> Result<Coverage, DroppedRecord> {
        let mut coverage = Coverage::default();
        for (series, progress) in &self.progress {
            match (progress.gap, series) {
                (None, Series::Session(_)) => coverage.whole_sessions += 1,
                (None, Series::Operation(_)) => coverage.whole_operations += 1,
                (Some(gap), _) if explains(filter, *series, gap) => coverage.partial += 1,
                (Some(gap), Series::Session(_)) => {
                    return Err(DroppedRecord { before: gap.before, series: "session" });
                }
                (Some(gap), Series::Operation(_)) => {
                    return Err(DroppedRecord { before: gap.before, series: "operation" });
                }
            }
        }
        Ok(coverage)
    }
}

/// Whether a filter could have left out the records that are missing.
fn explains(filter: &Object, series: Series, gap: Gap) -> bool {
    let has = |name: &str| filter.contains_key(name);
    let picks_single_records = PICKING_SINGLE_RECORDS.into_iter().any(has);
    let picks_part_of_a_session = has("operation_id") && matches!(series, Series::Session(_));
    let cuts_the_start = has("from") && gap.is_at_start;
    picks_single_records || picks_part_of_a_session || cuts_the_start
}
