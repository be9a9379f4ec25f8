//! Turns denials that have no record yet into events: those that were only counted, and those that a
//! sandbox's runtime made.

use std::collections::BTreeSet;

use crate::call::InSession;
use crate::denial::{
    Attribution, CountedRefusals, ExternalDenial, RefusalCounts, UnrecordedRefusals,
};
use crate::encoding::is_default;
use crate::event::Event;
use crate::ids::{Owner, SessionId, Token};
use crate::policy::Generation;
use crate::state::{Rows, SessionState};

/// Makes an event for each session that the log knows, and one for all the rest. A count opens
/// no session, or a new id with each call would again make a record of each.
pub(super) fn count_refusals(refusals: UnrecordedRefusals, state: &mut impl Rows) -> Vec<Event> {
    let UnrecordedRefusals { owner, since, by_session } = refusals;
    let event = |session, counts| {
        let counted = CountedRefusals { owner: owner.clone(), session, since, counts };
        Event::AgentRefusalsCounted(Box::new(counted))
    };
    let mut events = Vec::new();
    let mut in_no_session = RefusalCounts::default();
    for (asserted, counts) in by_session {
        if let Some(asserted) = asserted
            && let Some(place) = next_place(&owner, &asserted, state)
        {
            events.push(event(Some((place, asserted)), counts));
        } else {
            in_no_session.add(counts);
        }
    }
    if !is_default(&in_no_session) {
        events.push(event(None, in_no_session));
    }
    events
}

/// The place of the next event in a session, or `None` for a session that has no record yet.
fn next_place(owner: &Owner, asserted: &Token, state: &mut impl Rows) -> Option<InSession> {
    let id = SessionId::of(&owner.tenant, &owner.agent, asserted);
    let session = state.get(&SessionState::key(id))?;
    Some(InSession { id, ordinal: session.events + 1 })
}

/// Makes an event of each denial that is new and belongs to an agent.
pub(super) fn import_denials(
    denials: Vec<ExternalDenial>,
    generation: &Generation,
    state: &mut impl Rows,
) -> Vec<Event> {
    let mut events = Vec::new();
    let mut seen = BTreeSet::new();
    for denial in denials {
        if let Attribution::To(owner) = denial.attribute(generation, state)
            && seen.insert(denial.id)
        {
            events.push(Event::ExternalDenied { owner, denial: Box::new(denial) });
        }
    }
    events
}
