//! Released functions that have been replaced. Nothing else in this crate calls them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::value::RawValue;
use talon_config::{Profile, Settings};
use talon_domain::access::Scope;
use talon_domain::action::Operation;
use talon_domain::ids::{AgentName, Digest, Owner};
use talon_domain::policy::{Agent, Generation, Policy};
use talon_domain::state::{Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use crate::effective::{self, Setting};
use crate::evidence::{Evidence, Filter, Index};
use crate::fleet::{AgentView, Fleet};
use crate::listing::Selection;
use crate::operation::OperationView;
use crate::page::{Cursor, Order, Page};
use crate::rings::{RingSum, Step, Window};
use crate::session::{Session, Sessions, Status};

/// The sum over the agents with these names, in whichever tenants they have been.
#[deprecated(note = "use `trend::in_currency`, which keeps one tenant's history from another")]
pub fn trend_by_name<'a>(
    reader: &Reader,
    agents: impl IntoIterator<Item = &'a AgentName>,
    (window, now): (Window, Timestamp),
) -> Result<Vec<Step>, EngineError> {
    let mut sum = RingSum::new(window, None, now);
    for agent in agents {
        sum.add(reader.fold::<Fleet>(), agent, None)?;
    }
    Ok(sum.into_trend().steps)
}

/// The sum of what these agents have done for these tenants, in the window that ends at `now`.
#[deprecated(note = "use `trend::in_currency`, which keeps one currency's costs from another's")]
pub fn trend_for_owners(
    reader: &Reader,
    owners: &[Owner],
    window: Window,
    now: Timestamp,
) -> Result<Vec<Step>, EngineError> {
    let mut sum = RingSum::new(window, None, now);
    for owner in owners {
        sum.add(reader.fold::<Fleet>(), &owner.agent, Some(&owner.tenant))?;
    }
    Ok(sum.into_trend().steps)
}

/// No fold writes this table. A step is stored together with its currency.
impl Row for Step {
    const TABLE: u8 = b't';
}

/// Lists the settings that bind an agent, and credits every built-in value to the organization.
#[deprecated(
    note = "use `effective::with_sources`, which tells built-in values from the baseline's"
)]
pub fn effective_settings(policy: &Policy, agent: &Agent) -> Vec<Setting> {
    effective::with_sources(policy, agent, &BTreeSet::new())
}

impl Fleet {
    /// The agents in scope, by name.
    #[deprecated(note = "use `Fleet::views`")]
    pub fn all<'a>(
        reader: &'a Reader,
        (generation, settings): (&'a Generation, &'a Settings),
        scope: &'a Scope,
        now: Timestamp,
    ) -> impl Iterator<Item = Result<AgentView, EngineError>> + 'a {
        Self::views(reader, generation, settings, scope, now)
    }

    /// One agent as it stands at `now`.
    #[deprecated(note = "use `Fleet::view`")]
    pub fn agent(
        reader: &Reader,
        generation: &Generation,
        (name, agent, profile): (&AgentName, &Agent, Option<&Profile>),
        now: Timestamp,
    ) -> Result<AgentView, EngineError> {
        Self::view(reader, generation, name, agent, profile, now)
    }
}

impl Index {
    /// One page of the evidence that matches a filter.
    #[deprecated(note = "use `Index::page`")]
    pub fn list(
        reader: &Reader,
        filter: Filter,
        order: Order,
        (cursor, limit): (Cursor, usize),
    ) -> Result<Page<Evidence>, EngineError> {
        Self::page(reader, filter, order, cursor, limit)
    }
}

impl OperationView {
    /// An operation with what its reviewers are shown.
    #[deprecated(note = "use `OperationView::detailed`")]
    pub fn in_full(
        operation: &Operation,
        (review, reasons): (Option<Box<RawValue>>, &BTreeMap<Digest, String>),
        generation: &Generation,
        state: &mut impl Rows,
    ) -> Self {
        Self::detailed(operation, review, reasons, generation, state)
    }
}

impl Sessions {
    /// The sessions that a piece of text finds.
    #[deprecated(note = "use `Sessions::find_by_text`")]
    pub fn search(
        reader: &Reader,
        text: &str,
        selection: &Selection,
        (status, attention_only): (Option<Status>, bool),
    ) -> Result<Vec<Session>, EngineError> {
        Ok(Self::find_by_text(reader, &[text.into()], selection, status, attention_only)?.items)
    }
}
