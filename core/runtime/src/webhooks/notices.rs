//! Finds the notices that a webhook has yet to be told of.

use talon_config::Webhook;
use talon_domain::event::{Delivered, Entry, Notice, Topic};
use talon_domain::ids::{Label, Seq};
use talon_engine::{EngineError, Reader, State};

const NOTICES_AT_ONCE: usize = 100;

/// An event that some webhook may want.
pub(super) struct DueNotice {
    pub(super) entry: Entry,
    pub(super) topic: Topic,
}

impl DueNotice {
    pub(super) fn is_wanted_by(&self, webhook: &Webhook) -> bool {
        webhook.topics.contains(&self.topic) && webhook.covers(&self.entry.event)
    }
}

/// The notices after a webhook's cursor. One that the log does not know yet has none.
pub(super) fn undelivered(
    reader: &Reader,
    name: &Label,
) -> Result<impl Iterator<Item = Result<Notice, EngineError>> + use<>, EngineError> {
    let state = reader.fold::<State>();
    let first = match state.get(&Delivered::key(name))? {
        Some(Delivered(through)) => through + 1,
        None => Seq::MAX,
    };
    Ok(state.range(Notice::key(first)..Notice::key(Seq::MAX)))
}

/// The first few of those notices, with their entries.
pub(super) fn next_due(reader: &Reader, name: &Label) -> Result<Vec<DueNotice>, EngineError> {
    let mut due = Vec::new();
    for notice in undelivered(reader, name)?.take(NOTICES_AT_ONCE) {
        let Notice(seq, topic) = notice?;
        due.push(DueNotice { entry: reader.entry(seq)?, topic });
    }
    Ok(due)
}
