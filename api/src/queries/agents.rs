//! Agents' views, with all that this node knows of them besides the log.

use std::collections::BTreeSet;
use std::sync::Arc;

use talon_config::Problem;
use talon_domain::access::Scope;
use talon_domain::command::Refusal;
use talon_domain::ids::AgentName;
use talon_domain::policy::Agent;
use talon_engine::{EngineError, Reader};
use talon_projections::effective;
use talon_projections::fleet::{AgentView, Fleet, SharedBudget};
use talon_runtime::{Active, ReadPermit, now};

use crate::app::App;
use crate::error::ApiError;

/// Makes the views of the agents of the policy in force.
pub(crate) struct AgentReader {
    pub(crate) active: Arc<Active>,
    with_tool_changes: BTreeSet<AgentName>,
    file_errors: Vec<Problem>,
}

impl AgentReader {
    pub(crate) fn new(app: &App) -> Result<Self, ApiError> {
        let policy = app.talon.policy();
        Ok(Self {
            active: policy.active()?,
            with_tool_changes: policy.agents_with_tool_changes(),
            file_errors: policy.file_status().errors,
        })
    }

    /// One agent with every notice, and without its effective policy.
    pub(crate) fn view(
        &self,
        reader: &Reader,
        scope: &Scope,
        name: &AgentName,
        agent: &Agent,
    ) -> Result<AgentView, EngineError> {
        let Active { generation, settings, .. } = &*self.active;
        let mut view =
            Fleet::view(reader, generation, name, agent, settings.profiles.get(name), now())?;
        view.add_shared_budgets(reader, generation.policy(), scope, now())?;
        view.add_waiting(reader)?;
        view.note_tool_changes(&self.with_tool_changes);
        view.note_file_errors(&self.file_errors, settings);
        Ok(view)
    }
}

/// The agent with its activity, its budgets and its effective policy.
pub(crate) async fn view(
    app: &App,
    permit: &ReadPermit,
    name: AgentName,
) -> Result<AgentView, ApiError> {
    let agents = AgentReader::new(app)?;
    let Active { generation, settings, .. } = &*agents.active;
    let agent = match generation.agent(&name) {
        Some(agent) if permit.scope().holds(&agent.tenant, &name) => agent.clone(),
        _ => return Err(Refusal::AgentNotFound(name).into()),
    };
    let effective = effective::with_sources(generation.policy(), &agent, &settings.built_in);
    let view = app
        .talon
        .views()
        .read(permit, move |reader, scope| agents.view(reader, scope, &name, &agent));
    let mut view = AgentView { effective, ..view.await? };
    let holders = view.shared_budgets.iter().filter_map(SharedBudget::holder_id).collect();
    let names = app.talon.views().names_of(permit, holders).await?;
    for budget in &mut view.shared_budgets {
        let name = budget.holder_id().and_then(|id| names.get(id));
        budget.holder = name.unwrap_or_default().into();
    }
    Ok(view)
}
