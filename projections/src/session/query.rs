//! Finds and lists sessions, without their details.

use talon_domain::access::Scope;
use talon_domain::ids::{SessionId, Token};
use talon_domain::state::Key;
use talon_engine::{EngineError, Reader};

use super::fold::{Asserted, NEEDING_ATTENTION, Sessions, sessions_in};
use super::row::SessionRow;
use super::view::{Session, Status};
use crate::listing::{Selection, one_or_all};
use crate::page::Page;

impl Sessions {
    /// The row of a session, unless it is out of scope.
    pub(super) fn row(
        reader: &Reader,
        id: SessionId,
        scope: &Scope,
    ) -> Result<Option<SessionRow>, EngineError> {
        let row = reader.fold::<Self>().get(&SessionRow::key(id))?;
        Ok(row.filter(|row| scope.holds(&row.session.tenant_id, &row.session.agent_id)))
    }

    pub(super) fn get(
        reader: &Reader,
        id: SessionId,
        scope: &Scope,
    ) -> Result<Option<Session>, EngineError> {
        Ok(Self::row(reader, id, scope)?.map(|row| row.session))
    }

    /// The sessions in scope that have this id, Talon's or the asserted one. It stops at two, which
    /// is enough to show that an id is ambiguous.
    pub fn find(reader: &Reader, id: &str, scope: &Scope) -> Result<Vec<Session>, EngineError> {
        if let Ok(id) = id.parse()
            && let Some(session) = Self::get(reader, id, scope)?
        {
            return Ok(vec![session]);
        }
        let Ok(asserted) = id.parse::<Token>() else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for row in reader.fold::<Self>().under(Key::all().text(asserted)) {
            let Asserted(id) = row?;
            found.extend(Self::get(reader, id, scope)?);
            if found.len() == 2 {
                break;
            }
        }
        Ok(found)
    }

    /// A page of the sessions in one status, or in any. With `attention_only`, it has only those
    /// that need attention.
    pub fn list(
        reader: &Reader,
        selection: &Selection,
        status: Option<Status>,
        attention_only: bool,
    ) -> Result<Page<Session>, EngineError> {
        let lists = if attention_only {
            vec![NEEDING_ATTENTION]
        } else {
            one_or_all(&status, &[Status::Open, Status::Completed]).map(sessions_in).collect()
        };
        let load = |id| {
            let session = Self::get(reader, SessionId(id), &selection.scope)?;
            Ok(session.filter(|session| status.is_none_or(|wanted| wanted == session.status)))
        };
        selection.page(reader.fold::<Self>(), lists.into_iter(), load)
    }
}
