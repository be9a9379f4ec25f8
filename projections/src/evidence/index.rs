//! Finds the records that match a filter, without reading the others.

use serde::{Deserialize, Serialize};
use talon_domain::access::Scope;
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{EngineError, Fold, Reader, RowCache};

use super::filter::Filter;
use super::kind::{id_of, invocation_type, seq_in};
use super::postings::{self, Intersection};
use super::record::Evidence;
use super::{known, terms, whole_call};
use crate::page::{Cursor, Order, Page};

/// This bounds the work of one page. A step passes over a thousand records or more that do not match, or
/// reads one that has no evidence.
const STEPS_MAX: usize = 20_000;

/// The first and last record of a UTC day.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct DaySpan(Seq, Seq);

impl Row for DaySpan {
    const TABLE: u8 = b'd';
}

/// The fold that files each record under its agent, session, type and so on, and the queries that
/// read it.
pub struct Index;

impl Fold for Index {
    const NAME: &'static str = "evidence";
    const VERSION: u32 = 2;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let Some(invocation_type) = invocation_type(&entry.event) else { return };
        let seq = entry.seq;
        let tenant = entry.event.about().owner.map(|(tenant, _)| tenant);
        for term in terms::of(entry, invocation_type) {
            postings::add(rows, &term, seq);
            known::note(rows, &term, tenant);
        }
        whole_call::link_to_first_try(rows, entry);
        let day = Key::all().time(entry.time.day_start());
        rows.upsert(day, || DaySpan(seq, seq), |DaySpan(_, last)| *last = seq);
    }
}

/// A record that belongs to no agent is only in the scope that has no limit.
fn is_in(entry: &Entry, scope: &Scope) -> bool {
    match entry.event.about().owner {
        Some((tenant, agent)) => scope.holds(tenant, agent),
        None => *scope == Scope::default(),
    }
}

impl Filter {
    /// Whether a record that the index has listed belongs in the result. The index is only a cache, so the
    /// record itself must show that it is in scope.
    pub(crate) fn admits(&self, entry: &Entry) -> bool {
        let has_evidence = invocation_type(&entry.event).is_some();
        has_evidence && is_in(entry, &self.scope) && self.days().contains(&entry.time)
    }
}

impl Index {
    /// The evidence with this id, unless it is out of scope. A record that belongs to no agent is
    /// only in the scope that has no limit.
    pub fn get(reader: &Reader, id: &str, scope: &Scope) -> Result<Option<Evidence>, EngineError> {
        Ok(Self::entry_with_id(reader, id, scope)?.as_ref().and_then(Evidence::of))
    }

    /// The id may be in any letter case, and may be the session id that the proxy makes from it.
    pub(super) fn entry_with_id(
        reader: &Reader,
        id: &str,
        scope: &Scope,
    ) -> Result<Option<Entry>, EngineError> {
        let id = id.to_ascii_lowercase();
        let id = id.strip_prefix("sess_").unwrap_or(&id);
        let Some(seq) = seq_in(id) else { return Ok(None) };
        Ok(Self::entry_at(reader, seq, scope)?.filter(|entry| id_of(entry) == id))
    }

    /// The entry with this number, if the log has it and it is in scope.
    pub(crate) fn entry_at(
        reader: &Reader,
        seq: Seq,
        scope: &Scope,
    ) -> Result<Option<Entry>, EngineError> {
        if !(1..=reader.last_seq()?).contains(&seq) {
            return Ok(None);
        }
        let entry = reader.entry(seq)?;
        Ok(is_in(&entry, scope).then_some(entry))
    }

    /// One page of the entries that match. The filter must name a session by its asserted id.
    pub(crate) fn entries(
        reader: &Reader,
        filter: &Filter,
        order: Order,
        cursor: Cursor,
        limit: usize,
    ) -> Result<Page<Entry>, EngineError> {
        let mut walk = Self::walk(reader, filter, order, cursor)?;
        let cursor = walk.left;
        // With no condition every record is read, and a scan is much quicker than a look for each.
        let is_a_scan = walk.conditions.is_empty() && order == Order::Oldest;
        let mut scan = is_a_scan.then(|| reader.entries(cursor.first));
        let mut items = Vec::new();
        let mut steps = 0;
        while let Some(matches) = walk.step()? {
            for seq in order.apply(matches.into_iter()) {
                if items.len() == limit {
                    return Ok(Page { items, next: Some(cursor.continued_at(seq, order)) });
                }
                let entry = match scan.as_mut().and_then(Iterator::next) {
                    Some(scanned) => scanned?,
                    None => reader.entry(seq)?,
                };
                if filter.admits(&entry) {
                    items.push(entry);
                } else {
                    steps += 1;
                }
            }
            steps += 1;
            if steps >= STEPS_MAX && walk.left.first <= walk.left.last {
                return Ok(Page { items, next: Some(walk.left) });
            }
        }
        Ok(Page { items, next: None })
    }

    /// The numbers of the records that may match, the oldest first. This reads no record, so each must
    /// still pass [`Filter::admits`].
    pub(crate) fn candidates<'a>(
        reader: &'a Reader,
        filter: &'a Filter,
    ) -> Result<impl Iterator<Item = Result<Vec<Seq>, EngineError>> + Send + 'a, EngineError> {
        let mut walk = Self::walk(reader, filter, Order::Oldest, Cursor::default())?;
        Ok(std::iter::from_fn(move || walk.step().transpose()))
    }

    fn walk<'a>(
        reader: &'a Reader,
        filter: &'a Filter,
        order: Order,
        mut left: Cursor,
    ) -> Result<Intersection<'a>, EngineError> {
        left.last = left.last.min(reader.last_seq()?);
        if filter.from.is_some() || filter.to.is_some() {
            let DaySpan(first, last) = Self::span_of_days(reader, filter)?;
            left.first = left.first.max(first);
            left.last = left.last.min(last);
        }
        Ok(Intersection {
            index: reader.fold::<Self>(),
            conditions: filter.conditions(reader)?,
            order,
            left,
        })
    }

    /// The first and last record of a filter's days. With no record, the first comes after the
    /// last.
    fn span_of_days(reader: &Reader, filter: &Filter) -> Result<DaySpan, EngineError> {
        let days = filter.days();
        let keys = Key::all().time(days.start)..Key::all().time(days.end);
        let mut first = Seq::MAX;
        let mut last = 0;
        for span in reader.fold::<Self>().range(keys) {
            let DaySpan(day_first, day_last) = span?;
            first = first.min(day_first);
            last = last.max(day_last);
        }
        Ok(DaySpan(first, last))
    }
}
