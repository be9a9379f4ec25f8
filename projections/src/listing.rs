//! Lists by status and scope, in the order of the log. A page costs the same however long the list
//! is.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, Seq, SessionId, TenantId};
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{EngineError, FoldView, RowCache};

use crate::page::{Cursor, Order, Page};

/// One object in one list: the record that made it, and its id.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Listed(Seq, ByteBuf);

impl Row for Listed {
    const TABLE: u8 = b'l';
}

/// The objects of one kind that are in one status. Each fold numbers its own kinds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct StatusList {
    pub(crate) kind: u8,
    pub(crate) status: u8,
}

/// Each list is kept once for each of these, so that a page reads only the rows that it shows.
#[derive(Clone, Copy)]
enum Partition<'a> {
    All,
    Tenant(&'a TenantId),
    Agent(&'a AgentName),
    Session(SessionId),
}

impl StatusList {
    fn key(self, partition: Partition<'_>) -> Key<Listed> {
        let list = Key::all().bytes([self.kind, self.status]);
        match partition {
            Partition::All => list.bytes("*"),
            Partition::Tenant(tenant) => list.bytes("t").text(tenant),
            Partition::Agent(agent) => list.bytes("a").text(agent),
            Partition::Session(session) => list.bytes("s").bytes(session),
        }
    }
}

/// An object that is filed in lists.
pub(crate) struct ListedObject<'a> {
    pub(crate) id: &'a [u8],
    /// The record that made the object, by which lists are ordered.
    pub(crate) seq: Seq,
    pub(crate) tenant: &'a TenantId,
    pub(crate) agent: &'a AgentName,
    pub(crate) session: Option<SessionId>,
}

impl ListedObject<'_> {
    /// Moves the object from one list to another. `None` stands for no list.
    pub(crate) fn refile(
        &self,
        rows: &mut RowCache,
        from: Option<StatusList>,
        to: Option<StatusList>,
    ) {
        if from == to {
            return;
        }
        let partitions =
            [Partition::All, Partition::Tenant(self.tenant), Partition::Agent(self.agent)];
        for partition in partitions.into_iter().chain(self.session.map(Partition::Session)) {
            if let Some(list) = from {
                rows.remove(list.key(partition).number(self.seq));
            }
            if let Some(list) = to {
                let row = Listed(self.seq, self.id.to_vec().into());
                rows.put(list.key(partition).number(self.seq), row);
            }
        }
    }
}

/// What every list can be asked.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub scope: Scope,
    /// This narrows a list of operations, approvals or runs to one session.
    pub session: Option<SessionId>,
    pub order: Order,
    pub cursor: Cursor,
    /// The most items that the page may have.
    pub limit: usize,
}

impl Selection {
    /// The smallest partition that holds all that is selected.
    fn partition(&self) -> Partition<'_> {
        if let Some(session) = self.session {
            Partition::Session(session)
        } else if let Some(agent) = &self.scope.agent {
            Partition::Agent(agent)
        } else if let Some(tenant) = &self.scope.tenant {
            Partition::Tenant(tenant)
        } else {
            Partition::All
        }
    }

    /// One page of several lists merged. `load` gives the object with an id, unless it is out of
    /// scope.
    pub(crate) fn page<T, const ID_BYTES: usize>(
        &self,
        fold: FoldView<'_>,
        lists: impl Iterator<Item = StatusList>,
        load: impl Fn([u8; ID_BYTES]) -> Result<Option<T>, EngineError>,
    ) -> Result<Page<T>, EngineError> {
        let Cursor { first, last } = self.cursor;
        let end = last.saturating_add(1).max(first);
        let mut merged = Vec::new();
        for list in lists {
            let prefix = list.key(self.partition());
            let rows = fold.range(prefix.clone().number(first)..prefix.number(end));
            // One row more than the page holds says where the next page starts.
            for row in self.order.apply(rows).take(self.limit + 1) {
                merged.push(row?);
            }
        }
        merged.sort_by_key(|Listed(seq, _)| *seq);

        let mut merged = self.order.apply(merged.into_iter());
        let mut items = Vec::new();
        for Listed(_, id) in merged.by_ref().take(self.limit) {
            if let Ok(id) = id[..].try_into() {
                items.extend(load(id)?);
            }
        }
        let next = merged.next().map(|Listed(seq, _)| self.cursor.continued_at(seq, self.order));
        Ok(Page { items, next })
    }
}

/// The status that a caller asked for or, if it asked for none, all of them.
pub(crate) fn one_or_all<'a, T: Copy>(
    wanted: &'a Option<T>,
    all: &'a [T],
) -> impl Iterator<Item = T> + 'a {
    let statuses = if wanted.is_some() { wanted.as_slice() } else { all };
    statuses.iter().copied()
}
