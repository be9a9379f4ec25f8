//! One search over records, sessions, operations, agents and people.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_config::{Profile, Settings};
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, Owner, TenantId};
use talon_domain::policy::Generation;
use talon_engine::{EngineError, Reader};

use crate::evidence::{Evidence, Index};
use crate::fleet::Fleet;
use crate::operation::{OperationView, Operations};
use crate::session::{Session, Sessions};
use crate::views::views;

/// The matches of one kind, the best first.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Found{T}")]
pub struct Found<T> {
    pub items: Vec<T>,
    /// The search stopped early, so there may be more matches than these.
    pub has_more: bool,
}

impl<T> Default for Found<T> {
    fn default() -> Self {
        Self { items: Vec::new(), has_more: false }
    }
}

impl<T> Found<T> {
    /// Keeps the first `limit` candidates, and each id only once.
    pub fn first_distinct<Id: Ord>(
        mut candidates: Vec<T>,
        limit: usize,
        id_of: impl Fn(&T) -> Id,
    ) -> Self {
        let mut seen = BTreeSet::new();
        candidates.retain(|candidate| seen.insert(id_of(candidate)));
        let has_more = candidates.len() > limit;
        candidates.truncate(limit);
        Self { items: candidates, has_more }
    }
}

views! {
    /// All that a piece of text finds.
    #[derive(Default)]
    struct SearchResults {
        /// The record with this id or number.
        #[optional]
        record: Option<Evidence>,
        sessions: Found<Session>,
        operations: Found<OperationView>,
        agents: Found<AgentMatch>,
        people: Found<PersonMatch>,
    }
    /// An agent whose name, team or owner holds the text.
    struct AgentMatch {
        name: AgentName,
        tenant_id: TenantId,
        /// It has records, and is no longer in this tenant's policy.
        #[optional]
        removed: bool,
    }
    /// Someone whom records name.
    struct PersonMatch {
        /// An opaque id, or a credential's name. The evidence filter `person` takes it.
        id: String,
        name: String,
    }
}

impl SearchResults {
    /// The most matches of each kind.
    pub const OF_A_KIND_MAX: usize = 20;

    /// Finds all but people, whose names no fold holds. `session_texts` has the forms in which the log
    /// could hold the text if it were a session's id.
    pub fn without_people(
        reader: &Reader,
        generation: &Generation,
        settings: &Settings,
        scope: &Scope,
        text: &str,
        session_texts: &[String],
    ) -> Result<Self, EngineError> {
        let limit = Self::OF_A_KIND_MAX;
        let record = match text.parse() {
            Ok(seq) => Index::entry_at(reader, seq, scope)?.as_ref().and_then(Evidence::of),
            Err(_) => Index::get(reader, text, scope)?,
        };
        let sessions = Sessions::find_by_id(reader, session_texts, scope, limit)?;
        let Found { items, has_more } = Operations::find_by_text(reader, text, scope, limit)?;
        Ok(Self {
            record,
            sessions,
            operations: Found { items: items.iter().map(OperationView::from).collect(), has_more },
            agents: agents_matching(reader, generation, settings, scope, text)?,
            people: Found::default(),
        })
    }
}

/// Whether an agent's name, team or one of its owners holds a text, which must be in lower case.
pub fn is_about_agent(lower_case: &str, name: &AgentName, profile: Option<&Profile>) -> bool {
    let mut texts = vec![name.as_str()];
    if let Some(Profile { metadata, use_case, .. }) = profile {
        let owners = &use_case.owners;
        texts.extend([&*metadata.team, &metadata.owner]);
        texts.extend([&*owners.business, &owners.technical, &owners.budget, &owners.risk]);
    }
    texts.into_iter().any(|text| text.to_lowercase().contains(lower_case))
}

fn agents_matching(
    reader: &Reader,
    generation: &Generation,
    settings: &Settings,
    scope: &Scope,
    text: &str,
) -> Result<Found<AgentMatch>, EngineError> {
    let lower_case = text.to_lowercase();
    let mut matches = Vec::new();
    for (name, agent) in &generation.policy().agents {
        let profile = settings.profiles.get(name);
        if scope.holds(&agent.tenant, name) && is_about_agent(&lower_case, name, profile) {
            matches.push(AgentMatch {
                name: name.clone(),
                tenant_id: agent.tenant.clone(),
                removed: false,
            });
        }
    }
    for Owner { tenant, agent } in Fleet::removed_agents(reader, generation, scope)? {
        if is_about_agent(&lower_case, &agent, None) {
            matches.push(AgentMatch { name: agent, tenant_id: tenant, removed: true });
        }
    }
    matches.sort_by_key(|found| found.name.as_str() != lower_case);
    let id_of = |found: &AgentMatch| (found.name.clone(), found.tenant_id.clone());
    Ok(Found::first_distinct(matches, SearchResults::OF_A_KIND_MAX, id_of))
}
