//! Sessions: the calls that a client groups under one id.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::{
    AgentName, CallDecided, Entry, Event, Key, Money, Row, Rows, Seq, SessionId, SessionSource,
    TenantId, Timestamp, Token,
};
use talon_engine::{EngineError, Fold, Reader, RowCache};

use crate::{Cursor, Page, views};

const UNKNOWN_MANAGER: &str = "unknown";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Status {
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
        /// Allowed and denied.
        requests: u64,
        denials: u64,
        /// The reason code of the latest denial.
        #[optional]
        last_denial: String,
        total_cost: Money,
        currency: String,
        /// As providers reported them. An estimate adds none.
        total_tokens: u64,
        /// The record that opened it.
        first_sequence: Seq,
    }
}

impl Row for Session {
    const TABLE: u8 = b's';
}

/// A session in a list: by status and scope, and then by age.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Listed(Seq, SessionId);

impl Row for Listed {
    const TABLE: u8 = b'l';
}

/// A session under its asserted id, which several agents may share.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Asserted(SessionId);

impl Row for Asserted {
    const TABLE: u8 = b'a';
}

/// Whose sessions to look at.
#[derive(Debug, Clone, Default)]
pub struct Scope {
    pub tenant: Option<TenantId>,
    pub agent: Option<AgentName>,
}

impl Scope {
    pub fn holds(&self, tenant: &TenantId, agent: &AgentName) -> bool {
        self.tenant.as_ref().is_none_or(|it| it == tenant)
            && self.agent.as_ref().is_none_or(|it| it == agent)
    }

    fn list(&self, status: Status) -> Key<Listed> {
        let list = Key::all().bytes([status as u8]);
        match (&self.agent, &self.tenant) {
            (Some(agent), _) => list.bytes("a").text(agent),
            (None, Some(tenant)) => list.bytes("t").text(tenant),
            (None, None) => list.bytes("*"),
        }
    }
}

impl Session {
    fn key(id: SessionId) -> Key<Self> {
        Key::all().bytes(id)
    }

    fn places(&self) -> [Key<Listed>; 3] {
        let (tenant, agent) = (Some(self.tenant_id.clone()), Some(self.agent_id.clone()));
        let scopes =
            [Scope::default(), Scope { tenant, agent: None }, Scope { tenant: None, agent }];
        scopes.map(|scope| scope.list(self.status).number(self.first_sequence))
    }

    fn enlist(&self, rows: &mut RowCache) {
        for place in self.places() {
            rows.put(place, Listed(self.first_sequence, self.id));
        }
    }

    fn count(&mut self, decided: &CallDecided, at: Timestamp) {
        (self.updated_at, self.last_activity_at) = (at, at);
        self.requests += 1;
        self.total_cost += decided.verdict.booked();
        if let Some(denial) = decided.verdict.denials.first() {
            self.denials += 1;
            denial.code().clone_into(&mut self.last_denial);
        }
        if let (UNKNOWN_MANAGER, Some(client)) = (&*self.managed_by, &decided.call.claims.client) {
            self.managed_by = client.to_string();
        }
    }
}

pub struct Sessions;

impl Fold for Sessions {
    const NAME: &'static str = "sessions";
    const VERSION: u32 = 1;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        match &entry.event {
            Event::CallDecided(decided) => count_call(rows, decided, entry),
            Event::SessionCompleted { session, .. } => {
                let Some(mut session) = rows.get(&Session::key(session.id)) else { return };
                session.places().into_iter().for_each(|place| rows.remove(place));
                (session.status, session.updated_at) = (Status::Completed, entry.time);
                session.completed_at = Some(entry.time);
                session.enlist(rows);
                rows.put(Session::key(session.id), session);
            }
            Event::LogCreated { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. } => {}
        }
    }
}

fn count_call(rows: &mut RowCache, decided: &CallDecided, entry: &Entry) {
    let named = (&decided.caller, decided.session, &decided.call.claims.session);
    let (Some(caller), Some(place), Some((asserted, source))) = named else { return };
    let opened = || Session {
        id: place.id,
        external_session_id: asserted.clone(),
        tenant_id: caller.tenant.clone(),
        agent_id: caller.agent.clone(),
        status: Status::Open,
        source: *source,
        managed_by: UNKNOWN_MANAGER.into(),
        created_at: entry.time,
        updated_at: entry.time,
        last_activity_at: entry.time,
        completed_at: None,
        requests: 0,
        denials: 0,
        last_denial: String::new(),
        total_cost: Money::ZERO,
        currency: decided.verdict.currency().into(),
        total_tokens: 0,
        first_sequence: entry.seq,
    };
    if place.ordinal == 1 {
        opened().enlist(rows);
        rows.put(Key::all().text(asserted).bytes(place.id), Asserted(place.id));
    }
    rows.upsert(Session::key(place.id), opened, |session| session.count(decided, entry.time));
}

impl Sessions {
    /// The sessions in scope that have this id, Talon's or the asserted one. It stops at two.
    pub fn find(reader: &Reader, id: &str, scope: &Scope) -> Result<Vec<Session>, EngineError> {
        let fold = reader.fold::<Self>();
        let in_scope = |session: &Session| scope.holds(&session.tenant_id, &session.agent_id);
        let get = |id| fold.get(&Session::key(id)).map(|session| session.filter(in_scope));
        if let Some(session) = id.parse().ok().map(get).transpose()?.flatten() {
            return Ok(vec![session]);
        }
        let Ok(asserted) = id.parse::<Token>() else { return Ok(Vec::new()) };
        let named = fold.under(Key::<Asserted>::all().text(asserted));
        named.filter_map(|row| row.and_then(|Asserted(id)| get(id)).transpose()).take(2).collect()
    }

    /// The newest first.
    pub fn list(
        reader: &Reader,
        scope: &Scope,
        status: Option<Status>,
        (cursor, limit): (Cursor, usize),
    ) -> Result<Page<Session>, EngineError> {
        let fold = reader.fold::<Self>();
        let mut listed = Vec::new();
        for status in [Status::Open, Status::Completed]
            .into_iter()
            .filter(|it| status.is_none_or(|wanted| wanted == *it))
        {
            let (list, end) = (scope.list(status), cursor.last.saturating_add(1).max(cursor.first));
            let newest = fold.range(list.clone().number(cursor.first)..list.number(end)).rev();
            listed.extend(newest.take(limit + 1).collect::<Result<Vec<Listed>, _>>()?);
        }
        listed.sort_by_key(|Listed(seq, _)| std::cmp::Reverse(*seq));
        let next = listed.get(limit).map(|Listed(last, _)| Cursor { last: *last, ..cursor });
        let mut items = Vec::new();
        for Listed(_, id) in listed.into_iter().take(limit) {
            let session = fold.get(&Session::key(id))?;
            items.extend(session.filter(|it| scope.holds(&it.tenant_id, &it.agent_id)));
        }
        Ok(Page { items, next })
    }
}
