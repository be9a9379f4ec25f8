//! Finds sessions by a piece of text, in a time that does not grow with their number.

use std::collections::BTreeMap;

use talon_domain::Key;
use talon_engine::{EngineError, Reader};

use super::{Asserted, Session, Sessions, Status};
use crate::Selection;

impl Sessions {
    pub const SEARCHED_MAX: usize = 500;

    /// Those whose asserted id starts with the text, and among the latest, those whose id, agent,
    /// client or awaited action holds it in any letter case. The newest first.
    pub fn search(
        reader: &Reader,
        text: &str,
        selection: &Selection,
        (status, attention_only): (Option<Status>, bool),
    ) -> Result<Vec<Session>, EngineError> {
        let mut found = Self::find(reader, text, &selection.scope)?;
        for row in
            reader.fold::<Self>().under(Key::<Asserted>::all().bytes(text)).take(Self::SEARCHED_MAX)
        {
            found.extend(Self::get(reader, row?.0, &selection.scope)?);
        }
        let (latest, text) =
            (Selection { limit: Self::SEARCHED_MAX, ..selection.clone() }, text.to_lowercase());
        let holds_it = |it: &Session| {
            let own = [it.external_session_id.as_str(), it.agent_id.as_str(), &it.managed_by];
            own.into_iter()
                .chain(it.waiting_on.iter().map(|it| it.as_str()))
                .any(|it| it.to_lowercase().contains(&text))
        };
        found.extend(
            Self::list(reader, &latest, status, attention_only)?.items.into_iter().filter(holds_it),
        );
        found.retain(|it| {
            status.is_none_or(|wanted| wanted == it.status)
                && (it.attention_required || !attention_only)
        });
        let once: BTreeMap<_, _> = found.into_iter().map(|it| (it.first_sequence, it)).collect();
        Ok(once.into_values().rev().take(selection.limit).collect())
    }
}
