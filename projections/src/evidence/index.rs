//! Finds the records that match a filter, without reading the others.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::access::Scope;
use talon_domain::event::{About, Entry, Event};
use talon_domain::ids::{OperationRef, RuntimeRef, Seq};
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Fold, Reader, RowCache};

use super::kind::{id_of, invocation_type, seq_in};
use super::record::Evidence;
use crate::page::{Cursor, Order, Page};

/// One row lists a term's records among this many, so that a busy term costs one write for each
/// flush and not one for each record.
const BUCKET_RECORDS: u64 = 1024;
/// This bounds the work of one page when few of a term's records pass the rest of the filter.
const EXAMINED_RECORDS_MAX: usize = 10_000;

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
    fn records(self) -> Vec<Seq> {
        let (offsets, _) = self.offsets.as_chunks();
        offsets.iter().map(|offset| self.start + u64::from(u16::from_be_bytes(*offset))).collect()
    }
}

/// The first and last record of a UTC day.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct DaySpan(Seq, Seq);

impl Row for DaySpan {
    const TABLE: u8 = b'd';
}

/// One value of one field that records can be found by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Term<'a> {
    Operation(OperationRef),
    Session(&'a str),
    Sandbox(&'a str),
    Denied,
    Agent(&'a str),
    Type(&'a str),
    Tenant(&'a str),
}

impl Term<'_> {
    fn key(self) -> Key<Postings> {
        let table = Key::all();
        match self {
            Self::Operation(reference) => table.bytes("o").bytes(reference),
            Self::Session(name) => table.bytes("s").text(name),
            Self::Sandbox(name) => table.bytes("b").text(name),
            Self::Denied => table.bytes("d").text(""),
            Self::Agent(name) => table.bytes("a").text(name),
            Self::Type(name) => table.bytes("y").text(name),
            Self::Tenant(name) => table.bytes("t").text(name),
        }
    }
}

fn terms(event: &Event) -> impl Iterator<Item = Term<'_>> {
    let About { owner, session, sandbox, denial } = event.about();
    let (tenant, agent) = owner.unzip();
    let terms = [
        event.operation().map(|step| Term::Operation(step.intent.reference)),
        session.map(|(_, asserted)| Term::Session(asserted.as_str())),
        sandbox.map(|sandbox| Term::Sandbox(sandbox.as_str())),
        denial.then_some(Term::Denied),
        agent.map(|agent| Term::Agent(agent.as_str())),
        invocation_type(event).map(Term::Type),
        tenant.map(|tenant| Term::Tenant(tenant.as_str())),
    ];
    terms.into_iter().flatten()
}

/// The fold that files each record under its agent, session, type and so on, and the queries that
/// read it.
pub struct Index;

impl Fold for Index {
    const NAME: &'static str = "evidence";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let seq = entry.seq;
        let offset = seq % BUCKET_RECORDS;
        let start = seq - offset;
        for term in terms(&entry.event) {
            let empty = || Postings { start, offsets: ByteBuf::new() };
            let add = |row: &mut Postings| row.offsets.extend((offset as u16).to_be_bytes());
            rows.upsert_since(start, term.key().number(seq / BUCKET_RECORDS), empty, add);
        }
        let day = Key::all().time(entry.time.day_start());
        rows.upsert(day, || DaySpan(seq, seq), |DaySpan(_, last)| *last = seq);
    }
}

/// Selects evidence. A record must match every part that is set.
#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub scope: Scope,
    pub operation: Option<OperationRef>,
    /// Talon's id for a session, or the asserted one.
    pub session: Option<String>,
    pub sandbox: Option<RuntimeRef>,
    /// A final `*` stands for any ending.
    pub invocation_type: Option<String>,
    pub denials_only: bool,
    /// Any instant in the first UTC day.
    pub from: Option<Timestamp>,
    /// Any instant in the last UTC day.
    pub to: Option<Timestamp>,
}

impl Filter {
    /// The terms that a record must have, the most selective first.
    fn terms(&self) -> Vec<Term<'_>> {
        let terms = [
            self.operation.map(Term::Operation),
            self.session.as_deref().map(Term::Session),
            self.sandbox.as_ref().map(|sandbox| Term::Sandbox(sandbox.as_str())),
            self.denials_only.then_some(Term::Denied),
            self.scope.agent.as_ref().map(|agent| Term::Agent(agent.as_str())),
            self.invocation_type.as_deref().filter(|name| !name.ends_with('*')).map(Term::Type),
            self.scope.tenant.as_ref().map(|tenant| Term::Tenant(tenant.as_str())),
        ];
        terms.into_iter().flatten().collect()
    }

    fn days(&self) -> std::ops::Range<Timestamp> {
        let from = self.from.unwrap_or_default().day_start();
        let until = self.to.map_or(Timestamp::from_micros(i64::MAX), Timestamp::next_day);
        from..until.max(from)
    }

    /// Whether an entry has evidence and matches. `wanted` holds this filter's terms.
    fn matches(&self, wanted: &[Term<'_>], entry: &Entry) -> bool {
        let Some(entry_type) = invocation_type(&entry.event) else { return false };
        if let Some(pattern) = &self.invocation_type
            && let Some(stem) = pattern.strip_suffix('*')
            && !entry_type.starts_with(stem)
        {
            return false;
        }
        let has = |wanted: &Term<'_>| terms(&entry.event).any(|term| term == *wanted);
        self.days().contains(&entry.time) && wanted.iter().all(has)
    }
}

type Candidates = Box<dyn DoubleEndedIterator<Item = Result<Seq, EngineError>>>;

impl Index {
    /// The evidence with this id, unless it is out of scope. A record that belongs to no agent is
    /// only in the scope that has no limit.
    pub fn get(reader: &Reader, id: &str, scope: &Scope) -> Result<Option<Evidence>, EngineError> {
        let last = reader.last_seq()?;
        let Some(seq) = seq_in(id).filter(|seq| (1..=last).contains(seq)) else { return Ok(None) };
        let entry = reader.entry(seq)?;
        let is_in_scope = match entry.event.about().owner {
            Some((tenant, agent)) => scope.holds(tenant, agent),
            None => *scope == Scope::default(),
        };
        if !is_in_scope || id_of(&entry) != id {
            return Ok(None);
        }
        Ok(Evidence::of(&entry))
    }

    /// One page of the entries that match. The filter must name a session by its asserted id.
    pub(crate) fn entries(
        reader: &Reader,
        filter: &Filter,
        order: Order,
        mut cursor: Cursor,
        limit: usize,
    ) -> Result<Page<Entry>, EngineError> {
        cursor.last = cursor.last.min(reader.last_seq()?);
        if filter.from.is_some() || filter.to.is_some() {
            let DaySpan(first, last) = Self::span_of_days(reader, filter)?;
            cursor.first = cursor.first.max(first);
            cursor.last = cursor.last.min(last);
        }

        let wanted = filter.terms();
        let candidates = Self::candidates(reader, wanted.first().copied(), cursor);
        // With no term every record is a candidate, and a scan is much quicker than a look for each.
        let is_a_scan = wanted.is_empty() && order == Order::Oldest;
        let mut scan = is_a_scan.then(|| reader.entries(cursor.first));
        let mut items = Vec::new();
        for (examined, seq) in order.apply(candidates).enumerate() {
            let seq = seq?;
            if items.len() == limit || examined == EXAMINED_RECORDS_MAX {
                return Ok(Page { items, next: Some(cursor.continued_at(seq, order)) });
            }
            let entry = match scan.as_mut().and_then(Iterator::next) {
                Some(scanned) => scanned?,
                None => reader.entry(seq)?,
            };
            if filter.matches(&wanted, &entry) {
                items.push(entry);
            }
        }
        Ok(Page { items, next: None })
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

    /// The records within a cursor that have a term or, without one, all of them.
    fn candidates(reader: &Reader, term: Option<Term<'_>>, cursor: Cursor) -> Candidates {
        let Cursor { first, last } = cursor;
        let term = match term {
            Some(term) if first <= last => term,
            _ => return Box::new((first..=last).map(Ok)),
        };
        let first_bucket = term.key().number(first / BUCKET_RECORDS);
        let after_last_bucket = term.key().number(last / BUCKET_RECORDS + 1);
        let buckets = reader.fold::<Self>().range(first_bucket..after_last_bucket);
        Box::new(buckets.flat_map(move |bucket| match bucket {
            Ok(postings) => {
                let records = postings.records().into_iter();
                records.filter(|seq| (first..=last).contains(seq)).map(Ok).collect()
            }
            Err(error) => vec![Err(error)],
        }))
    }
}
