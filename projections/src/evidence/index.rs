//! Finds the records that match a filter, without reading the others.

use std::ops::ControlFlow;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::{
    About, Entry, Event, Key, OperationRef, Row, Rows, RuntimeRef, Seq, SessionId, Timestamp,
};
use talon_engine::{EngineError, Fold, Reader, RowCache};

use super::{Evidence, id_of, invocation_type, seq_in};
use crate::session::Sessions;
use crate::{Cursor, Order, Page, Scope};

/// One row lists a term's records among this many, so that a busy term costs one write for each
/// flush and not one for each record.
const BUCKET_RECORDS: u64 = 1024;
/// Bounds the work of one page when few of a term's records pass the rest of the filter.
const EXAMINED_RECORDS_MAX: usize = 10_000;

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Postings {
    start: Seq,
    /// Two bytes each, from `start`.
    offsets: ByteBuf,
}

impl Row for Postings {
    const TABLE: u8 = b'p';
}

impl Postings {
    fn records(self) -> Vec<Seq> {
        let offsets = self.offsets.as_chunks().0.iter();
        offsets.map(|offset| self.start + u64::from(u16::from_be_bytes(*offset))).collect()
    }
}

/// The first and last record of a UTC day.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct DaySpan(Seq, Seq);

impl Row for DaySpan {
    const TABLE: u8 = b'd';
}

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
        let (kind, name) = match self {
            Self::Operation(reference) => return Key::all().bytes("o").bytes(reference),
            Self::Session(name) => ("s", name),
            Self::Sandbox(name) => ("b", name),
            Self::Denied => ("d", ""),
            Self::Agent(name) => ("a", name),
            Self::Type(name) => ("y", name),
            Self::Tenant(name) => ("t", name),
        };
        Key::all().bytes(kind).text(name)
    }
}

fn terms(event: &Event) -> impl Iterator<Item = Term<'_>> {
    let About { owner, session, sandbox, denial } = event.about();
    let (tenant, agent) = owner.unzip();
    let operation =
        if let Event::Operation(event) = event { Some(event.intent.reference) } else { None };
    let terms = [
        operation.map(Term::Operation),
        session.map(|(_, asserted)| Term::Session(asserted.as_str())),
        sandbox.map(|sandbox| Term::Sandbox(sandbox.as_str())),
        denial.then_some(Term::Denied),
        agent.map(|agent| Term::Agent(agent.as_str())),
        invocation_type(event).map(Term::Type),
        tenant.map(|tenant| Term::Tenant(tenant.as_str())),
    ];
    terms.into_iter().flatten()
}

pub struct Index;

impl Fold for Index {
    const NAME: &'static str = "evidence";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let (seq, offset) = (entry.seq, entry.seq % BUCKET_RECORDS);
        for term in terms(&entry.event) {
            let empty = || Postings { start: seq - offset, offsets: ByteBuf::new() };
            let add = |row: &mut Postings| row.offsets.extend((offset as u16).to_be_bytes());
            rows.upsert(term.key().number(seq / BUCKET_RECORDS), empty, add);
        }
        rows.upsert(
            Key::all().time(entry.time.day_start()),
            || DaySpan(seq, seq),
            |span| span.1 = seq,
        );
    }
}

#[derive(Debug, Clone, Default)]
pub struct Filter {
    pub scope: Scope,
    pub operation: Option<OperationRef>,
    /// Talon's id or the asserted one.
    pub session: Option<String>,
    pub sandbox: Option<RuntimeRef>,
    /// A final `*` stands for any ending.
    pub invocation_type: Option<String>,
    pub denials_only: bool,
    /// Any instants in the first and the last UTC day.
    pub from: Option<Timestamp>,
    pub to: Option<Timestamp>,
}

impl Filter {
    /// The most selective first.
    fn terms(&self) -> Vec<Term<'_>> {
        let terms = [
            self.operation.map(Term::Operation),
            self.session.as_deref().map(Term::Session),
            self.sandbox.as_ref().map(|sandbox| Term::Sandbox(sandbox.as_str())),
            self.denials_only.then_some(Term::Denied),
            self.scope.agent.as_ref().map(|agent| Term::Agent(agent.as_str())),
            self.invocation_type.as_deref().filter(|it| !it.ends_with('*')).map(Term::Type),
            self.scope.tenant.as_ref().map(|tenant| Term::Tenant(tenant.as_str())),
        ];
        terms.into_iter().flatten().collect()
    }

    fn days(&self) -> std::ops::Range<Timestamp> {
        let from = self.from.unwrap_or_default().day_start();
        from..self.to.map_or(Timestamp::from_micros(i64::MAX), Timestamp::next_day).max(from)
    }

    /// The index knows a session by its asserted id.
    fn with_asserted_session(mut self, reader: &Reader) -> Result<Self, EngineError> {
        if let Some(id) = self.session.as_deref().filter(|id| id.parse::<SessionId>().is_ok())
            && let [session] = &Sessions::find(reader, id, &self.scope)?[..]
        {
            self.session = Some(session.external_session_id.to_string());
            self.scope = Scope::of(&session.tenant_id, &session.agent_id);
        }
        Ok(self)
    }
}

type Candidates = Box<dyn DoubleEndedIterator<Item = Result<Seq, EngineError>>>;

impl Index {
    pub fn get(reader: &Reader, id: &str, scope: &Scope) -> Result<Option<Evidence>, EngineError> {
        let last = reader.last_seq()?;
        let entry = seq_in(id).filter(|seq| (1..=last).contains(seq)).map(|seq| reader.entry(seq));
        let in_scope = |entry: &Entry| match entry.event.about().owner {
            Some((tenant, agent)) => scope.holds(tenant, agent),
            None => *scope == Scope::default(),
        };
        Ok(entry
            .transpose()?
            .filter(|entry| id_of(entry) == id && in_scope(entry))
            .as_ref()
            .and_then(Evidence::of))
    }

    /// The pages of one listing end where the log ended at the first.
    pub fn list(
        reader: &Reader,
        filter: Filter,
        order: Order,
        page: (Cursor, usize),
    ) -> Result<Page<Evidence>, EngineError> {
        Ok(Self::entries(reader, filter, order, page)?.filter_map(|it| Evidence::of(&it)))
    }

    /// Every entry that has evidence and matches, the oldest first, until `take` breaks.
    pub(crate) fn each<E: From<EngineError>>(
        reader: &Reader,
        (filter, from): (&Filter, Cursor),
        mut take: impl FnMut(&Entry) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let mut next = Some(from);
        while let Some(cursor) = next {
            let page = Self::entries(reader, filter.clone(), Order::Oldest, (cursor, 128))?;
            for entry in &page.items {
                if take(entry)?.is_break() {
                    return Ok(());
                }
            }
            next = page.next;
        }
        Ok(())
    }

    fn entries(
        reader: &Reader,
        filter: Filter,
        order: Order,
        (cursor, limit): (Cursor, usize),
    ) -> Result<Page<Entry>, EngineError> {
        let filter = filter.with_asserted_session(reader)?;
        let (wanted, days) = (filter.terms(), filter.days());
        let mut cursor = Cursor { last: cursor.last.min(reader.last_seq()?), ..cursor };
        if filter.from.is_some() || filter.to.is_some() {
            let (mut first, mut last) = (Seq::MAX, 0);
            for span in
                reader.fold::<Self>().range(Key::all().time(days.start)..Key::all().time(days.end))
            {
                let DaySpan(day_first, day_last) = span?;
                (first, last) = (first.min(day_first), last.max(day_last));
            }
            cursor = Cursor { first: cursor.first.max(first), last: cursor.last.min(last) };
        }

        let candidates = order.apply(Self::candidates(reader, wanted.first().copied(), cursor));
        let mut items = Vec::new();
        for (examined, seq) in candidates.enumerate() {
            let seq = seq?;
            if items.len() == limit || examined == EXAMINED_RECORDS_MAX {
                return Ok(Page { items, next: Some(cursor.from(seq, order)) });
            }
            let entry = reader.entry(seq)?;
            let has = |wanted: &Term<'_>| terms(&entry.event).any(|term| term == *wanted);
            let starts =
                |stem| invocation_type(&entry.event).is_some_and(|it| it.starts_with(stem));
            let stem = filter.invocation_type.as_deref().and_then(|it| it.strip_suffix('*'));
            if days.contains(&entry.time) && wanted.iter().all(has) && stem.is_none_or(starts) {
                items.extend(invocation_type(&entry.event).map(|_| entry));
            }
        }
        Ok(Page { items, next: None })
    }

    fn candidates(
        reader: &Reader,
        term: Option<Term<'_>>,
        Cursor { first, last }: Cursor,
    ) -> Candidates {
        let Some(term) = term.filter(|_| first <= last) else {
            return Box::new((first..=last).map(Ok));
        };
        let buckets =
            term.key().number(first / BUCKET_RECORDS)..term.key().number(last / BUCKET_RECORDS + 1);
        Box::new(reader.fold::<Self>().range(buckets).flat_map(move |row| {
            match row {
                Ok(row) => row
                    .records()
                    .into_iter()
                    .filter(|seq| (first..=last).contains(seq))
                    .map(Ok)
                    .collect(),
                Err(error) => vec![Err(error)],
            }
        }))
    }
}
