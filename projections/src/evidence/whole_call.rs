//! Puts together the records of one model call: its request, each further try, and its reply.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::call::{CostBasis, Ending};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::Seq;
use talon_domain::limits::Tallies;
use talon_domain::money::Money;
use talon_domain::state::{Key, Row};
use talon_engine::{EngineError, Reader, RowCache};

use super::causes::{explain_failure, failure_code, has_failed};
use super::index::Index;
use super::record::Evidence;
use crate::CurrencyTotal;
use crate::views::views;

/// One row serves the calls that began among this many records, so that a call costs no write of its own.
const BUCKET_RECORDS: u64 = 256;

/// The later records of the calls that began in one bucket, the oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct LaterRecords(Vec<LaterRecord>);

/// The first try's record, and a later one of the same call.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct LaterRecord(Seq, Seq);

impl Row for LaterRecords {
    const TABLE: u8 = b'c';
}

fn bucket_start(first_try: Seq) -> Seq {
    first_try - first_try % BUCKET_RECORDS
}

/// The record of the decision on the call's first try, if the entry is about a model call.
fn first_try_of(entry: &Entry) -> Option<Seq> {
    match &entry.event {
        Event::CallDecided(decided) => {
            Some(decided.call.later().map_or(entry.seq, |later| later.first))
        }
        Event::CallSettled(settled) => Some(settled.reservation.first_try()),
        Event::CallFailed(failed) => Some(failed.reservation.first_try()),
        _ => None,
    }
}

pub(super) fn link_to_first_try(rows: &mut RowCache, entry: &Entry) {
    let Some(first_try) = first_try_of(entry).filter(|first| *first != entry.seq) else { return };
    let start = bucket_start(first_try);
    rows.upsert_since(start, Key::all().number(start), LaterRecords::default, |later| {
        later.0.push(LaterRecord(first_try, entry.seq));
    });
}

/// How a call has ended, as far as Talon saw.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    /// Talon refused the request.
    Denied,
    /// Talon allowed the request, and is not shown its reply.
    Allowed,
    /// The reply is not known yet.
    Open,
    Completed,
    /// Talon refused the reply.
    Blocked,
    Failed,
    /// The caller went away.
    Cancelled,
    /// No reply was shown to Talon in time.
    Unknown,
}

impl fmt::Display for CallOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

views! {
    /// All that the log holds of one model call.
    struct WholeCall {
        outcome: CallOutcome,
        /// Why it failed, and what to do about that.
        #[optional]
        failure: String,
        /// How many tries Talon allowed.
        tries: u32,
        /// How many of them never left, since no connection was made or the caller had gone.
        #[optional]
        unsent_tries: u32,
        /// What all of its tries count against the budgets.
        costs: Vec<CurrencyTotal>,
        /// The oldest first. There is at least the decision on the request.
        records: Vec<Evidence>,
    }
}

impl WholeCall {
    /// The call that the record with this id belongs to. The result is `None` if the record is about no
    /// model call, or is out of scope.
    pub fn of_record(
        reader: &Reader,
        id: &str,
        scope: &Scope,
    ) -> Result<Option<Self>, EngineError> {
        let named = Index::entry_with_id(reader, id, scope)?;
        let Some(first_try) = named.as_ref().and_then(first_try_of) else { return Ok(None) };
        let key = Key::all().number(bucket_start(first_try));
        let LaterRecords(in_bucket) = reader.fold::<Index>().get(&key)?.unwrap_or_default();
        let mut entries = vec![reader.entry(first_try)?];
        for LaterRecord(first, later) in in_bucket {
            if first == first_try {
                entries.push(reader.entry(later)?);
            }
        }
        Ok(Some(Self::of_entries(&entries)))
    }

    /// Whether Talon allowed the request, and yet none of it left.
    pub fn never_left(&self) -> bool {
        self.tries > 0 && self.unsent_tries == self.tries
    }

    fn of_entries(entries: &[Entry]) -> Self {
        let mut call = Self {
            outcome: CallOutcome::Denied,
            failure: String::new(),
            tries: 0,
            unsent_tries: 0,
            costs: Vec::new(),
            records: entries.iter().filter_map(Evidence::of).collect(),
        };
        let mut spent = Tallies::default();
        for entry in entries {
            match &entry.event {
                // A later try that is denied leaves the call as the try before it ended.
                Event::CallDecided(decided) if decided.verdict.allowed() => {
                    spent.book(&decided.verdict);
                    call.tries += 1;
                    call.failure.clear();
                    let sees_reply = decided.verdict.reserved_price().is_some();
                    call.outcome =
                        if sees_reply { CallOutcome::Open } else { CallOutcome::Allowed };
                }
                Event::CallSettled(settled) => {
                    spent.settle(settled);
                    let reply = &settled.reply;
                    call.unsent_tries +=
                        u32::from(matches!(reply.ending, Ending::NotSent | Ending::Withdrawn));
                    call.outcome = match reply.ending {
                        _ if reply.denial.is_some() => CallOutcome::Blocked,
                        _ if has_failed(reply) => CallOutcome::Failed,
                        Ending::Withdrawn | Ending::CallerLeft => CallOutcome::Cancelled,
                        Ending::Overdue => CallOutcome::Unknown,
                        _ if settled.basis == CostBasis::Deferred => CallOutcome::Open,
                        _ => CallOutcome::Completed,
                    };
                    if call.outcome == CallOutcome::Failed {
                        call.failure =
                            explain_failure(&failure_code(reply.ending, reply.meant_status()));
                    }
                }
                _ => {}
            }
        }
        let booked = spent.iter().filter(|(_, tally)| tally.cost > Money::ZERO);
        call.costs = booked.map(|(currency, tally)| CurrencyTotal::of(currency, tally)).collect();
        call
    }
}
