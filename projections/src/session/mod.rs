//! Sessions: the calls and operations that a client groups under one id. A session has two
//! statuses, and what needs attention is a fact beside them.

mod past;
mod runs;
mod search;

use std::collections::BTreeMap;
use std::fmt;
use talon_domain::Operation;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{
    ActionName, AgentName, CallDecided, CallSettled, Change, Claims, DEFAULT_CURRENCY, Denial,
    Entry, Event, Key, Money, OperationEvent, OperationStatus, RefusalCounts, Row, Rows, Run,
    RunChange, RunStatus, Seq, SessionId, SessionSource, Tally, TenantId, Timestamp, Token,
};
use talon_engine::{EngineError, Fold, Reader, RowCache};

pub use self::past::Retold;
use self::past::Snapshot;
use crate::evidence::{Evidence, Filter, Index, Tokens};
use crate::listing::{Item, Shelf};
use crate::operation::{OperationView, Operations};
use crate::run::RunView;
use crate::{Cursor, Order, Page, Scope, Selection, views};

const UNKNOWN_MANAGER: &str = "unknown";
const DETAILS_MAX: usize = 100;
const NEEDING_ATTENTION: Shelf = Shelf(1, 0);

fn of_runs(status: RunStatus) -> Shelf {
    Shelf(2, status as u8)
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Open,
    Completed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(if *self == Self::Open { "open" } else { "completed" })
    }
}

views! {
    struct Session {
        id: SessionId,
        /// The id that the caller asserted.
        external_session_id: Token,
        tenant_id: TenantId,
        agent_id: AgentName,
        status: Status,
        source: SessionSource,
        /// The first client that named itself. It is attribution, and grants nothing.
        managed_by: String,
        created_at: Timestamp,
        updated_at: Timestamp,
        last_activity_at: Timestamp,
        #[optional]
        completed_at: Option<Timestamp>,
        /// An approval is pending, an operation is failed or unknown, or a call or the run failed for good.
        attention_required: bool,
        pending_approvals: u64,
        /// The actions of those approvals.
        waiting_on: Vec<ActionName>,
        unknown_operations: u64,
        failed_operations: u64,
        /// Model calls that a retry or a fallback saved, and those that none did.
        recovered_failures: u64,
        unrecovered_failures: u64,
        /// The latest failure. A denial is none.
        last_issue: Option<String>,
        /// Model calls, allowed and denied. A retry is not one more.
        requests: u64,
        denials: u64,
        /// The reason code of the latest denial.
        #[optional]
        last_denial: String,
        total_cost: Money,
        /// The part of it that no provider reported, and the part of that which open calls hold.
        estimated_cost: Money,
        reserved_cost: Money,
        currency: String,
        /// As providers reported them. An estimate adds none.
        total_tokens: u64,
        tokens: Tokens,
        /// The record that opened it.
        first_sequence: Seq,
        /// How many records it has.
        events: u64,
        /// The native run that it belongs to. Lists leave it out.
        #[optional] run: Option<RunView>,
        /// The latest 100, the oldest first. Lists leave them out.
        #[optional]
        operations: Vec<OperationView>,
        #[optional]
        timeline: Vec<Moment>,
    }
    struct Moment {
        sequence: Seq,
        time: Timestamp,
        kind: String,
        summary: String,
        evidence_id: String,
    }
}

impl From<&Evidence> for Moment {
    fn from(record: &Evidence) -> Self {
        let (kind, summary, evidence_id) =
            (record.kind().into(), record.summary(), record.id.clone());
        Self { sequence: record.log.sequence, time: record.timestamp, kind, summary, evidence_id }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Stored {
    session: Session,
    pending: BTreeMap<ActionName, u64>,
    run: Option<Run>,
}

impl Row for Stored {
    const TABLE: u8 = b's';
}

/// A session under its asserted id, which several agents may share.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Asserted(SessionId);

impl Row for Asserted {
    const TABLE: u8 = b'a';
}

fn claims_in(event: &Event) -> Option<&Claims> {
    match event {
        Event::CallDecided(decided) => Some(&decided.call.claims),
        Event::Operation(event) => match &event.change {
            Change::Established { claims, .. } => Some(claims),
            _ => None,
        },
        _ => None,
    }
}

impl Session {
    fn opened(
        id: SessionId,
        asserted: &Token,
        (tenant, agent): (&TenantId, &AgentName),
        entry: &Entry,
    ) -> Self {
        let source = claims_in(&entry.event).and_then(|claims| Some(claims.session.as_ref()?.1));
        Self {
            id,
            external_session_id: asserted.clone(),
            tenant_id: tenant.clone(),
            agent_id: agent.clone(),
            status: Status::Open,
            source: source.unwrap_or_default(),
            managed_by: UNKNOWN_MANAGER.into(),
            created_at: entry.time,
            updated_at: entry.time,
            last_activity_at: entry.time,
            completed_at: None,
            attention_required: false,
            pending_approvals: 0,
            waiting_on: Vec::new(),
            unknown_operations: 0,
            failed_operations: 0,
            recovered_failures: 0,
            unrecovered_failures: 0,
            last_issue: None,
            requests: 0,
            denials: 0,
            last_denial: String::new(),
            total_cost: Money::ZERO,
            estimated_cost: Money::ZERO,
            reserved_cost: Money::ZERO,
            currency: DEFAULT_CURRENCY.into(),
            total_tokens: 0,
            tokens: Tokens::default(),
            first_sequence: entry.seq,
            events: 0,
            run: None,
            operations: Vec::new(),
            timeline: Vec::new(),
        }
    }

    pub fn filter(&self) -> Filter {
        let (scope, session) = (
            Scope::of(&self.tenant_id, &self.agent_id),
            Some(self.external_session_id.to_string()),
        );
        Filter { scope, session, ..Filter::default() }
    }

    /// The latest, the oldest first.
    fn operations(&self, reader: &Reader, cursor: Cursor) -> Result<Vec<Operation>, EngineError> {
        let (scope, session) = (self.filter().scope, Some(self.id));
        let selection =
            Selection { scope, session, cursor, limit: DETAILS_MAX, order: Order::Newest };
        Ok(Operations::list(reader, &selection, None)?.items.into_iter().rev().collect())
    }

    fn timeline(&self, reader: &Reader, cursor: Cursor) -> Result<Vec<Moment>, EngineError> {
        let records = Index::list(reader, self.filter(), Order::Newest, (cursor, DETAILS_MAX))?;
        Ok(records.items.iter().rev().map(Moment::from).collect())
    }

    fn tally(&mut self, change: impl FnOnce(&mut Tally)) {
        let mut tally = Tally {
            cost: self.total_cost,
            estimated: self.estimated_cost,
            reserved: self.reserved_cost,
        };
        change(&mut tally);
        (self.total_cost, self.estimated_cost, self.reserved_cost) =
            (tally.cost, tally.estimated, tally.reserved);
    }

    fn count_denial(&mut self, denial: Option<&Denial>) {
        if let Some(denial) = denial {
            self.denials += 1;
            denial.code().clone_into(&mut self.last_denial);
        }
    }

    fn count_call(&mut self, CallDecided { call, verdict, .. }: &CallDecided) {
        self.tally(|it| it.book(verdict));
        verdict.currency().clone_into(&mut self.currency);
        if call.later().is_none() {
            self.requests += 1;
            self.count_denial(verdict.denials.first());
        }
    }

    fn count_refusals(&mut self, counts: &RefusalCounts) {
        self.requests += counts.total_calls();
        self.denials += counts.total_calls();
        if let Some(reason) = counts.calls.keys().next() {
            self.last_denial = reason.to_string();
        }
    }

    fn count_reply(&mut self, settled: &CallSettled) {
        self.tally(|it| it.settle(settled));
        settled.reply.usage.iter().for_each(|usage| self.tokens.add(usage));
        self.total_tokens = self.tokens.total();
        self.count_denial(settled.reply.denial.as_ref());
        self.recovered_failures += u64::from(settled.recovers());
        if settled.reply.is_failure() {
            let CallSettled { reservation, reply, .. } = settled;
            let status =
                reply.status.filter(|it| *it >= 300).map(|it| format!(" {it}")).unwrap_or_default();
            self.last_issue =
                Some(format!("Call to {} ended: {}{status}", reservation.provider, reply.ending));
        }
    }
}

impl Stored {
    fn new(session: Session) -> Self {
        Self { session, pending: BTreeMap::new(), run: None }
    }

    fn run_view(&self) -> Option<RunView> {
        self.run.as_ref().map(|run| RunView::of(run, &self.session))
    }

    fn shelves(&self) -> [Option<Shelf>; 3] {
        let Self { session, run, .. } = self;
        [
            Some(Shelf(0, session.status as u8)),
            session.attention_required.then_some(NEEDING_ATTENTION),
            run.as_ref().map(|it| of_runs(it.status)),
        ]
    }

    fn apply(&mut self, entry: &Entry) {
        self.session.events += 1;
        if entry.event.run().is_some() {
            self.run = Run::fold(self.run.take(), entry);
        }

        let client = claims_in(&entry.event).and_then(|claims| claims.client.as_ref());
        if let (UNKNOWN_MANAGER, Some(client)) = (&*self.session.managed_by, client) {
            self.session.managed_by = client.to_string();
        }
        match &entry.event {
            Event::CallDecided(decided) => self.session.count_call(decided),
            Event::CallSettled(settled) => self.session.count_reply(settled),
            Event::AgentRefusalsCounted(counted) => self.session.count_refusals(&counted.counts),
            Event::CallFailed(_) => {
                self.session.unrecovered_failures += 1;
                self.session.last_issue = Some("Provider attempts exhausted".into());
            }
            Event::Operation(event) if event.change == Change::Erased => return,
            Event::Operation(event) => self.count_operation(event),
            Event::Run(event) => match &event.change {
                RunChange::Started { .. } => self.session.managed_by = "talon".into(),
                RunChange::Ended { code, .. }
                    if matches!(event.status, RunStatus::Failed | RunStatus::TimedOut) =>
                {
                    self.session.last_issue = Some(format!("Run {}: {code}", event.status));
                }
                RunChange::Erased => return,
                _ => {}
            },
            Event::SessionCompleted { .. } => {
                (self.session.status, self.session.completed_at) =
                    (Status::Completed, Some(entry.time));
            }
            _ => {}
        }
        let session = &mut self.session;
        (session.updated_at, session.last_activity_at) = (entry.time, entry.time);
        let open =
            [session.pending_approvals, session.unknown_operations, session.failed_operations];
        let run_failed = self
            .run
            .as_ref()
            .is_some_and(|it| matches!(it.status, RunStatus::Failed | RunStatus::TimedOut));
        session.attention_required =
            open != [0; 3] || session.unrecovered_failures > 0 || run_failed;
    }

    fn count_operation(&mut self, event: &OperationEvent) {
        let (session, action) = (&mut self.session, &event.intent.action);
        event.recount(OperationStatus::AwaitingApproval, &mut session.pending_approvals);
        event.recount(
            OperationStatus::AwaitingApproval,
            self.pending.entry(action.clone()).or_default(),
        );
        self.pending.retain(|_, count| *count > 0);
        session.waiting_on = self.pending.keys().cloned().collect();
        event.recount(OperationStatus::Unknown, &mut session.unknown_operations);
        event.recount(OperationStatus::Failed, &mut session.failed_operations);
        if let (
            Change::AttemptCompleted { outcome, .. },
            OperationStatus::Unknown | OperationStatus::Failed,
        ) = (&event.change, event.status)
        {
            session.last_issue =
                Some(format!("Outcome of {action} {}: {}", outcome.status, outcome.code));
        }
    }
}

pub struct Sessions;

impl Fold for Sessions {
    const NAME: &'static str = "sessions";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        let about = entry.event.about();
        let Some(((place, asserted), owner)) = about.session.zip(about.owner) else { return };
        let opened = || Stored::new(Session::opened(place.id, asserted, owner, entry));
        let mut snapshot = None;
        let (mut before, mut after, mut seq) = ([None; 3], [None; 3], entry.seq);
        rows.upsert(Key::all().bytes(place.id), opened, |stored| {
            before = stored.shelves().map(|it| it.filter(|_| place.ordinal > 1));
            stored.apply(entry);
            snapshot = Snapshot::if_due(stored, entry);
            (after, seq) = (stored.shelves(), stored.session.first_sequence);
        });
        snapshot.into_iter().for_each(|it| rows.insert(Snapshot::key(place.id, place.ordinal), it));
        let item = Item { id: &place.id.0, seq, owner, session: None };
        before.into_iter().zip(after).for_each(|(from, to)| item.refile(rows, from, to));
        if place.ordinal == 1 {
            rows.put(Key::all().text(asserted).bytes(place.id), Asserted(place.id));
        }
    }
}

impl Sessions {
    fn get(reader: &Reader, id: SessionId, scope: &Scope) -> Result<Option<Session>, EngineError> {
        let stored = reader.fold::<Self>().get::<Stored>(&Key::all().bytes(id))?;
        Ok(stored.map(|it| it.session).filter(|it| scope.holds(&it.tenant_id, &it.agent_id)))
    }

    /// The sessions in scope that have this id, Talon's or the asserted one. It stops at two.
    pub fn find(reader: &Reader, id: &str, scope: &Scope) -> Result<Vec<Session>, EngineError> {
        let get = |id| Self::get(reader, id, scope);
        if let Some(session) = id.parse().ok().map(get).transpose()?.flatten() {
            return Ok(vec![session]);
        }
        let Ok(asserted) = id.parse::<Token>() else { return Ok(Vec::new()) };
        let named = reader.fold::<Self>().under(Key::<Asserted>::all().text(asserted));
        named.filter_map(|row| row.and_then(|Asserted(id)| get(id)).transpose()).take(2).collect()
    }

    /// Adds the session's operations and timeline.
    pub fn in_detail(reader: &Reader, mut session: Session) -> Result<Session, EngineError> {
        session.run = reader
            .fold::<Self>()
            .get::<Stored>(&Key::all().bytes(session.id))?
            .and_then(|it| it.run_view());
        let operations = session.operations(reader, Cursor::default())?;
        session.operations = operations.iter().map(OperationView::from).collect();
        session.timeline = session.timeline(reader, Cursor::default())?;
        Ok(session)
    }

    pub fn list(
        reader: &Reader,
        selection: &Selection,
        status: Option<Status>,
        attention_only: bool,
    ) -> Result<Page<Session>, EngineError> {
        let has_status = |it: Status| status.is_none_or(|wanted| wanted == it);
        let shelves = match attention_only {
            true => vec![NEEDING_ATTENTION],
            false => [Status::Open, Status::Completed]
                .into_iter()
                .filter(|it| has_status(*it))
                .map(|it| Shelf(0, it as u8))
                .collect(),
        };
        let load = |id| {
            Ok(Self::get(reader, SessionId(id), &selection.scope)?
                .filter(|it| has_status(it.status)))
        };
        selection.page(reader.fold::<Self>(), shelves.into_iter(), load)
    }
}
