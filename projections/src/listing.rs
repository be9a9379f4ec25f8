//! Lists by status and scope, in the order of the log. A page costs the same however long the list
//! is.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, Owner, Seq, SessionId, TenantId};
use talon_domain::state::{Key, Row, Rows};
use talon_engine::{EngineError, FoldView, RowCache};

use crate::page::{Cursor, Order, Page};

/// One object in one list: the record that made it, and its id.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Listed(Seq, ByteBuf);

impl Row for Listed {
    const TABLE: u8 = b'l';
}

/// An agent that has objects in a fold, with the tenant that it had then.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct ListedOwner(Owner);

impl Row for ListedOwner {
    const TABLE: u8 = b'o';
}

/// The agents in scope that have objects in a fold.
pub(crate) fn owners_in(fold: FoldView<'_>, scope: &Scope) -> Result<Vec<Owner>, EngineError> {
    let keys = scope.agent.as_ref().map_or(Key::all(), |agent| Key::all().text(agent));
    let mut owners = Vec::new();
    for row in fold.under(keys) {
        let ListedOwner(owner) = row?;
        if scope.holds(&owner.tenant, &owner.agent) {
            owners.push(owner);
        }
    }
    Ok(owners)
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
    /// An agent that moves leaves its objects with its old tenant.
    Agent(&'a AgentName, &'a TenantId),
    Session(SessionId),
}

impl StatusList {
    fn key(self, partition: Partition<'_>) -> Key<Listed> {
        let list = Key::all().bytes([self.kind, self.status]);
        match partition {
            Partition::All => list.bytes("*"),
            Partition::Tenant(tenant) => list.bytes("t").text(tenant),
            Partition::Agent(agent, tenant) => list.bytes("a").text(agent).text(tenant),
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
    /// Notes that the object's agent has objects. Call it once for each new object.
    pub(crate) fn note_owner(&self, rows: &mut RowCache) {
        let key = Key::all().text(self.agent).text(self.tenant);
        if rows.get(&key).is_none() {
            let owner = Owner { tenant: self.tenant.clone(), agent: self.agent.clone() };
            rows.insert(key, ListedOwner(owner));
        }
    }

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
        let partitions = [
            Partition::All,
            Partition::Tenant(self.tenant),
            Partition::Agent(self.agent, self.tenant),
        ];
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
    /// The starts of the keys of a list's selected rows. They cover nothing that is out of scope, so that
    /// not even a link to a next page tells of another's objects.
    fn prefixes(
        &self,
        fold: FoldView<'_>,
        list: StatusList,
    ) -> Result<Vec<Key<Listed>>, EngineError> {
        let partition = match (self.session, &self.scope.agent, &self.scope.tenant) {
            (Some(session), ..) => Partition::Session(session),
            (None, Some(agent), Some(tenant)) => Partition::Agent(agent, tenant),
            (None, None, Some(tenant)) => Partition::Tenant(tenant),
            (None, None, None) => Partition::All,
            (None, Some(_), None) => {
                let key_of =
                    |owner: &Owner| list.key(Partition::Agent(&owner.agent, &owner.tenant));
                return Ok(owners_in(fold, &self.scope)?.iter().map(key_of).collect());
            }
        };
        Ok(vec![list.key(partition)])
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
            for prefix in self.prefixes(fold, list)? {
                let rows = fold.range(prefix.clone().number(first)..prefix.number(end));
                // One row more than the page holds says where the next page starts.
                for row in self.order.apply(rows).take(self.limit + 1) {
                    merged.push(row?);
                }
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
