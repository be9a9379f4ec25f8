//! Lists the records that match a filter.

use std::ops::ControlFlow;

use talon_domain::access::Scope;
use talon_domain::event::Entry;
use talon_domain::ids::SessionId;
use talon_engine::{EngineError, Reader};

use crate::evidence::{Evidence, Filter, Index};
use crate::page::{Cursor, Order, Page};
use crate::session::Sessions;

/// How many entries [`Index::each`] holds in memory at a time.
const BATCH_ENTRIES: usize = 128;

impl Index {
    /// One page of the evidence that matches a filter, with at most `limit` records.
    ///
    /// The pages of one listing end where the log ended at the first.
    pub fn page(
        reader: &Reader,
        filter: Filter,
        order: Order,
        cursor: Cursor,
        limit: usize,
    ) -> Result<Page<Evidence>, EngineError> {
        let filter = with_asserted_session(reader, filter)?;
        let entries = Self::entries(reader, &filter, order, cursor, limit)?;
        Ok(entries.filter_map(|entry| Evidence::of(&entry)))
    }

    /// Passes `take` every entry that has evidence and matches, the oldest first, until it breaks.
    pub(crate) fn each<E: From<EngineError>>(
        reader: &Reader,
        filter: &Filter,
        from: Cursor,
        mut take: impl FnMut(&Entry) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), E> {
        let filter = with_asserted_session(reader, filter.clone())?;
        let mut next = Some(from);
        while let Some(cursor) = next {
            let page = Self::entries(reader, &filter, Order::Oldest, cursor, BATCH_ENTRIES)?;
            for entry in &page.items {
                if take(entry)?.is_break() {
                    return Ok(());
                }
            }
            next = page.next;
        }
        Ok(())
    }
}

/// Replaces Talon's id for a session with the asserted one, which is what the index knows.
pub(crate) fn with_asserted_session(
    reader: &Reader,
    mut filter: Filter,
) -> Result<Filter, EngineError> {
    if let Some(id) = &filter.session
        && id.parse::<SessionId>().is_ok()
        && let [session] = Sessions::find(reader, id, &filter.scope)?.as_slice()
    {
        filter.session = Some(session.external_session_id.to_string());
        filter.scope = Scope::of(&session.tenant_id, &session.agent_id);
    }
    Ok(filter)
}
