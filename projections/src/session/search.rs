//! Finds sessions by a piece of text, in a time that does not grow with their number.

use std::collections::BTreeMap;

use talon_domain::ids::ActionName;
use talon_domain::state::Key;
use talon_engine::{EngineError, Reader};

use super::fold::{Asserted, Sessions};
use super::view::{Session, Status};
use crate::listing::Selection;

impl Sessions {
    /// The most sessions that each part of a search looks at.
    pub const SEARCHED_MAX: usize = 500;

    /// Finds the sessions whose asserted id starts with the text. Among the latest, it also finds
    /// those whose id, agent, client or awaited action holds it in any letter case. The newest
    /// come first.
    pub fn matching(
        reader: &Reader,
        text: &str,
        selection: &Selection,
        status: Option<Status>,
        attention_only: bool,
    ) -> Result<Vec<Session>, EngineError> {
        let mut found = Self::find(reader, text, &selection.scope)?;
        let starting_with_text = reader.fold::<Self>().under(Key::all().bytes(text));
        for row in starting_with_text.take(Self::SEARCHED_MAX) {
            let Asserted(id) = row?;
            found.extend(Self::get(reader, id, &selection.scope)?);
        }
        let latest = Selection { limit: Self::SEARCHED_MAX, ..selection.clone() };
        let latest = Self::list(reader, &latest, status, attention_only)?.items;
        let lower_case = text.to_lowercase();
        found.extend(latest.into_iter().filter(|session| mentions(session, &lower_case)));

        // The map orders the sessions, and keeps once those that were found twice.
        let mut by_age = BTreeMap::new();
        for session in found {
            let has_status = status.is_none_or(|wanted| wanted == session.status);
            if has_status && (session.attention_required || !attention_only) {
                by_age.insert(session.first_sequence, session);
            }
        }
        Ok(by_age.into_values().rev().take(selection.limit).collect())
    }
}

fn mentions(session: &Session, lower_case: &str) -> bool {
    let names =
        [session.external_session_id.as_str(), session.agent_id.as_str(), &session.managed_by];
    let actions = session.waiting_on.iter().map(ActionName::as_str);
    names.into_iter().chain(actions).any(|name| name.to_lowercase().contains(lower_case))
}
