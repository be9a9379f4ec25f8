//! Lists by status and scope, in the order of the log. A page costs the same however long it is.

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use talon_domain::{AgentName, Key, Row, Rows, Seq, SessionId, TenantId};
use talon_engine::{EngineError, FoldView, RowCache};

use crate::{Cursor, Order, Page};

/// Whose objects to look at.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub tenant: Option<TenantId>,
    pub agent: Option<AgentName>,
}

impl Scope {
    pub fn of(tenant: &TenantId, agent: &AgentName) -> Self {
        Self { tenant: Some(tenant.clone()), agent: Some(agent.clone()) }
    }

    pub fn holds(&self, tenant: &TenantId, agent: &AgentName) -> bool {
        self.tenant.as_ref().is_none_or(|it| it == tenant)
            && self.agent.as_ref().is_none_or(|it| it == agent)
    }

    /// What is in both, if anything can be.
    pub fn within(self, bound: Self) -> Option<Self> {
        fn both<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<Option<T>> {
            (a.is_none() || b.is_none() || a == b).then(|| a.or(b))
        }
        Some(Self {
            tenant: both(self.tenant, bound.tenant)?,
            agent: both(self.agent, bound.agent)?,
        })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
struct Listed(Seq, ByteBuf);

impl Row for Listed {
    const TABLE: u8 = b'l';
}

/// One of a fold's lists, and a status in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shelf(pub(crate) u8, pub(crate) u8);

impl Shelf {
    fn key(self, scope: &Scope, session: Option<SessionId>) -> Key<Listed> {
        let shelf = Key::all().bytes([self.0, self.1]);
        match (session, &scope.agent, &scope.tenant) {
            (Some(session), ..) => shelf.bytes("s").bytes(session),
            (None, Some(agent), _) => shelf.bytes("a").text(agent),
            (None, None, Some(tenant)) => shelf.bytes("t").text(tenant),
            (None, None, None) => shelf.bytes("*"),
        }
    }
}

/// An object that is filed in lists.
pub(crate) struct Item<'a> {
    pub(crate) id: &'a [u8],
    /// The record that made it.
    pub(crate) seq: Seq,
    pub(crate) owner: (&'a TenantId, &'a AgentName),
    pub(crate) session: Option<SessionId>,
}

impl Item<'_> {
    pub(crate) fn refile(&self, rows: &mut RowCache, from: Option<Shelf>, to: Option<Shelf>) {
        if from == to {
            return;
        }
        let own = Scope::of(self.owner.0, self.owner.1);
        let scopes = [Scope::default(), Scope { agent: None, ..own.clone() }, own];
        let places = scopes
            .iter()
            .map(|scope| (scope, None))
            .chain(self.session.map(|it| (&scopes[0], Some(it))));
        for (scope, session) in places {
            let key = |shelf: Shelf| shelf.key(scope, session).number(self.seq);
            from.into_iter().for_each(|shelf| rows.remove(key(shelf)));
            to.into_iter()
                .for_each(|shelf| rows.put(key(shelf), Listed(self.seq, self.id.to_vec().into())));
        }
    }
}

/// What every list can be asked.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub scope: Scope,
    pub session: Option<SessionId>,
    pub order: Order,
    pub cursor: Cursor,
    pub limit: usize,
}

impl Selection {
    /// `load` gives the object with an id, unless it is out of scope.
    pub(crate) fn page<T, const ID_BYTES: usize>(
        &self,
        fold: FoldView<'_>,
        shelves: impl Iterator<Item = Shelf>,
        load: impl Fn([u8; ID_BYTES]) -> Result<Option<T>, EngineError>,
    ) -> Result<Page<T>, EngineError> {
        let (Self { cursor, order, limit, .. }, mut listed) = (self, Vec::<Listed>::new());
        for shelf in shelves {
            let (list, end) = (
                shelf.key(&self.scope, self.session),
                cursor.last.saturating_add(1).max(cursor.first),
            );
            let rows = order.apply(fold.range(list.clone().number(cursor.first)..list.number(end)));
            listed.extend(rows.take(limit + 1).collect::<Result<Vec<_>, _>>()?);
        }
        listed.sort_by_key(|Listed(seq, _)| *seq);
        let mut listed = order.apply(listed.into_iter());
        let ids = listed.by_ref().take(*limit).filter_map(|Listed(_, id)| id[..].try_into().ok());
        let items = ids.filter_map(|id| load(id).transpose()).collect::<Result<_, _>>()?;
        Ok(Page { items, next: listed.next().map(|Listed(seq, _)| cursor.from(seq, *order)) })
    }
}
