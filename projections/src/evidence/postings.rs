//! Keeps the list of each term's records, and finds those that several lists have in common. It reads no
//! record, and skips every stretch of the log in which one of the lists has nothing.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::ids::Seq;
use talon_domain::state::{Key, Row};
use talon_engine::{EngineError, FoldView, RowCache};

use super::terms::Term;
use crate::page::{Cursor, Order};

/// One row lists a term's records among this many, so that a busy term costs one write for each
/// flush and not one for each record.
const BUCKET_RECORDS: u64 = 1024;

/// The records in one bucket that have one term.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Postings {
    start: Seq,
    /// Each record's distance from `start`, in two bytes.
    offsets: ByteBuf,
}

impl Row for Postings {
    const TABLE: u8 = b'p';
}

impl Postings {
    fn key(term: &Term<'_>, start: Seq) -> Key<Self> {
        Key::all().bytes([term.field as u8]).text(&term.value).number(start)
    }

    fn records(&self) -> impl Iterator<Item = Seq> {
        let (offsets, _) = self.offsets.as_chunks();
        offsets.iter().map(|offset| self.start + u64::from(u16::from_be_bytes(*offset)))
    }
}

fn bucket_start(seq: Seq) -> Seq {
    seq - seq % BUCKET_RECORDS
}

/// Adds a record to a term's list.
pub(super) fn add(rows: &mut RowCache, term: &Term<'_>, seq: Seq) {
    let start = bucket_start(seq);
    let offset = (seq - start) as u16;
    let empty = || Postings { start, offsets: ByteBuf::new() };
    let add_offset = |row: &mut Postings| row.offsets.extend(offset.to_be_bytes());
    rows.upsert_since(start, Postings::key(term, start), empty, add_offset);
}

/// A record meets it if it has any of these terms.
pub(super) type Condition<'a> = Vec<Term<'a>>;

/// The records of one bucket that meet some conditions, the oldest first.
struct Bucket {
    start: Seq,
    records: Vec<Seq>,
}

/// A walk through the records that meet every one of some conditions.
pub(super) struct Intersection<'a> {
    pub(super) index: FoldView<'a>,
    pub(super) conditions: Vec<Condition<'a>>,
    pub(super) order: Order,
    /// The records that the walk has yet to pass. It must end within the log.
    pub(super) left: Cursor,
}

impl Intersection<'_> {
    /// Moves on by at least one bucket, and gives the matches that it passed, the oldest first. There may
    /// be none. The result is `None` once no later step could find any.
    pub(super) fn step(&mut self) -> Result<Option<Vec<Seq>>, EngineError> {
        if self.left.first > self.left.last {
            return Ok(None);
        }
        let mut common: Option<Bucket> = None;
        for condition in &self.conditions {
            let Some(nearest) = self.nearest_bucket(condition)? else { return Ok(None) };
            self.left = self.left_from(nearest.start);
            match &mut common {
                None => common = Some(nearest),
                Some(common) if common.start == nearest.start => {
                    common.records.retain(|seq| nearest.records.binary_search(seq).is_ok());
                }
                Some(_) => return Ok(Some(Vec::new())),
            }
        }
        let Bucket { start, mut records } = common.unwrap_or_else(|| self.whole_bucket());
        records.retain(|seq| (self.left.first..=self.left.last).contains(seq));
        let next = match self.order {
            Order::Oldest => start + BUCKET_RECORDS,
            Order::Newest => start.saturating_sub(1),
        };
        self.left = self.left.continued_at(next, self.order);
        Ok(Some(records))
    }

    /// What is left once all before this bucket has been passed.
    fn left_from(&self, start: Seq) -> Cursor {
        let next = match self.order {
            Order::Oldest => self.left.first.max(start),
            Order::Newest => self.left.last.min(start + BUCKET_RECORDS - 1),
        };
        self.left.continued_at(next, self.order)
    }

    /// The next bucket with all of its records, for a walk that has no condition.
    fn whole_bucket(&self) -> Bucket {
        let start = bucket_start(match self.order {
            Order::Oldest => self.left.first,
            Order::Newest => self.left.last,
        });
        Bucket { start, records: (start..start + BUCKET_RECORDS).collect() }
    }

    /// The next bucket in which any record meets a condition.
    fn nearest_bucket(&self, condition: &Condition<'_>) -> Result<Option<Bucket>, EngineError> {
        let mut nearest_of_each = Vec::new();
        for term in condition {
            let from = Postings::key(term, bucket_start(self.left.first));
            let until = Postings::key(term, self.left.last + 1);
            nearest_of_each
                .extend(self.order.apply(self.index.range(from..until)).next().transpose()?);
        }
        nearest_of_each.sort_by_key(|postings| postings.start);
        let Some(&Postings { start, .. }) = self.order.apply(nearest_of_each.iter()).next() else {
            return Ok(None);
        };
        let in_bucket = nearest_of_each.iter().filter(|postings| postings.start == start);
        let mut records: Vec<_> = in_bucket.flat_map(Postings::records).collect();
        records.sort_unstable();
        records.dedup();
        Ok(Some(Bucket { start, records }))
    }
}
