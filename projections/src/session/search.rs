//! Finds sessions by a piece of text, in a time that does not grow with their number.

use talon_domain::access::Scope;
use talon_domain::ids::{ActionName, SessionId};
use talon_engine::{EngineError, Reader};

use super::fold::Sessions;
use super::view::{Session, Status};
use crate::id_index;
use crate::listing::Selection;
use crate::search::Found;

impl Sessions {
    /// How many of the latest sessions a search reads whole.
    pub const SEARCHED_MAX: usize = 500;

    /// Finds the sessions with Talon's id, or with a caller's id of which a part starts with one of the
    /// texts. Letter case does not matter, and the best match comes first.
    pub fn find_by_id(
        reader: &Reader,
        texts: &[String],
        scope: &Scope,
        limit: usize,
    ) -> Result<Found<Session>, EngineError> {
        let mut candidates = Vec::new();
        let mut has_more = false;
        for text in texts {
            if let Ok(id) = text.to_ascii_lowercase().parse() {
                candidates.extend(Self::get(reader, id, scope)?);
            }
            let indexed = id_index::find(reader.fold::<Self>(), text, scope, limit)?;
            has_more |= indexed.has_more;
            for id in indexed.objects {
                candidates.extend(Self::get(reader, SessionId(id), scope)?);
            }
        }
        candidates.sort_by_key(|session| {
            !texts.iter().any(|text| text == session.external_session_id.as_str())
        });
        let mut found = Found::first_distinct(candidates, limit, |session| session.id);
        found.has_more |= has_more;
        Ok(found)
    }

    /// Works as [`find_by_id`](Self::find_by_id) within a filter. Among the latest sessions, it also finds
    /// those whose id, agent, client or awaited action holds one of the texts anywhere.
    pub fn find_by_text(
        reader: &Reader,
        texts: &[String],
        selection: &Selection,
        status: Option<Status>,
        attention_only: bool,
    ) -> Result<Found<Session>, EngineError> {
        let Found { items: mut candidates, has_more } =
            Self::find_by_id(reader, texts, &selection.scope, selection.limit)?;
        candidates.retain(|session| {
            let has_status = status.is_none_or(|wanted| wanted == session.status);
            has_status && (session.attention_required || !attention_only)
        });
        let latest = Selection { limit: Self::SEARCHED_MAX, ..selection.clone() };
        let latest = Self::list(reader, &latest, status, attention_only)?.items;
        let lower_case: Vec<_> = texts.iter().map(|text| text.to_lowercase()).collect();
        let is_mentioned =
            |session: &Session| lower_case.iter().any(|text| mentions(session, text));
        candidates.extend(latest.into_iter().filter(is_mentioned));

        let mut found = Found::first_distinct(candidates, selection.limit, |session| session.id);
        found.has_more |= has_more;
        Ok(found)
    }
}

fn mentions(session: &Session, lower_case: &str) -> bool {
    let names =
        [session.external_session_id.as_str(), session.agent_id.as_str(), &session.managed_by];
    let actions = session.waiting_on.iter().map(ActionName::as_str);
    names.into_iter().chain(actions).any(|name| name.to_lowercase().contains(lower_case))
}
