//! Counts the refusals, failures and warnings of the last two days, by agent and by cause.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{Owner, ProviderName};
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, RowCache};

use super::fold::{Fleet, key_of};
use crate::evidence::causes::{Cause, CauseKind};

pub(super) const DAY_MICROS: i64 = 86_400_000_000;

/// The troubles of one agent, or those of requests that belong to none.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Troubles(Vec<Trouble>);

impl Row for Troubles {
    const TABLE: u8 = b'T';
}

impl Troubles {
    fn key(owner: Option<&Owner>) -> Key<Self> {
        owner.map_or(Key::all(), key_of)
    }
}

/// The requests that had one cause.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Trouble {
    pub(super) kind: CauseKind,
    pub(super) code: String,
    /// The providers that the calls went to, each with the time of its latest.
    pub(super) providers: BTreeMap<ProviderName, Timestamp>,
    /// It has one for each UTC day that had any. Evidence is filtered by whole days, so it is counted so too.
    days: Vec<DayCount>,
    pub(super) last_at: Timestamp,
    /// How many there have been since a request last succeeded.
    pub(super) in_a_row: u64,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct DayCount {
    first_at: Timestamp,
    count: u64,
}

impl Trouble {
    pub(super) fn count(&self) -> u64 {
        self.days.iter().map(|day| day.count).sum()
    }

    pub(super) fn first_at(&self) -> Option<Timestamp> {
        self.days.first().map(|day| day.first_at)
    }

    fn add(&mut self, count: u64, at: Timestamp) {
        match self.days.last_mut() {
            Some(day) if day.first_at.day_start() >= at.day_start() => day.count += count,
            _ => self.days.push(DayCount { first_at: at, count }),
        }
        self.last_at = at;
        self.in_a_row += count;
    }
}

/// Keeps the troubles of the last 24 hours, with their counts of yesterday and today.
fn keep_recent(troubles: &mut Vec<Trouble>, now: Timestamp) {
    let a_day_ago = now.plus_micros(-DAY_MICROS);
    troubles.retain(|trouble| trouble.last_at > a_day_ago);
    for trouble in troubles {
        trouble.days.retain(|day| day.first_at >= a_day_ago.day_start());
        trouble.providers.retain(|_, last_at| *last_at >= a_day_ago.day_start());
    }
}

pub(super) fn note_cause(
    rows: &mut RowCache,
    owner: Option<&Owner>,
    cause: &Cause<'_>,
    entry: &Entry,
) {
    let provider = match &entry.event {
        Event::CallSettled(settled) => Some(&settled.reservation.provider),
        Event::CallFailed(failed) => Some(&failed.reservation.provider),
        _ => None,
    };
    rows.upsert(Troubles::key(owner), Troubles::default, |Troubles(troubles)| {
        keep_recent(troubles, entry.time);
        let known = troubles.iter().position(|trouble| trouble.code == cause.code);
        let index = known.unwrap_or(troubles.len());
        if known.is_none() {
            troubles.push(Trouble {
                kind: cause.kind,
                code: cause.code.to_string(),
                providers: BTreeMap::new(),
                days: Vec::new(),
                last_at: entry.time,
                in_a_row: 0,
            });
        }
        troubles[index].providers.extend(provider.map(|provider| (provider.clone(), entry.time)));
        troubles[index].add(cause.count, entry.time);
    });
}

pub(super) fn note_success(rows: &mut RowCache, owner: &Owner) {
    rows.upsert(Troubles::key(Some(owner)), Troubles::default, |Troubles(troubles)| {
        for trouble in troubles {
            trouble.in_a_row = 0;
        }
    });
}

/// The troubles that have occurred in the 24 hours before `now`.
pub(super) fn recent(
    reader: &Reader,
    owner: Option<&Owner>,
    now: Timestamp,
) -> Result<Vec<Trouble>, EngineError> {
    let Troubles(mut troubles) =
        reader.fold::<Fleet>().get(&Troubles::key(owner))?.unwrap_or_default();
    keep_recent(&mut troubles, now);
    Ok(troubles)
}
