//! One agent's view.

use talon_domain::command::Refusal;
use talon_domain::ids::AgentName;
use talon_projections::effective;
use talon_projections::fleet::{AgentView, Fleet, SharedBudget};
use talon_runtime::{ReadPermit, now};

use crate::app::App;
use crate::error::ApiError;

/// The agent with its activity, its budgets and its effective policy.
pub(crate) async fn view(
    app: &App,
    permit: &ReadPermit,
    name: AgentName,
) -> Result<AgentView, ApiError> {
    let active = app.talon.policy().active()?;
    let agent = match active.generation.agent(&name) {
        Some(agent) if permit.scope().holds(&agent.tenant, &name) => agent.clone(),
        _ => return Err(Refusal::AgentNotFound(name).into()),
    };
    let effective = effective::of(active.generation.policy(), &agent);
    let view = app.talon.views().read(permit, move |reader, scope| {
        let profile = active.settings.profiles.get(&name);
        let mut view = Fleet::view(reader, &active.generation, &name, &agent, profile, now())?;
        view.add_shared_budgets(reader, active.generation.policy(), scope, now())?;
        Ok(view)
    });
    let mut view = AgentView { effective, ..view.await? };
    view.note_tool_changes(&app.talon.policy().agents_with_tool_changes());
    let holders = view.shared_budgets.iter().filter_map(SharedBudget::holder_id).collect();
    let names = app.talon.views().names_of(permit, holders).await?;
    for budget in &mut view.shared_budgets {
        let name = budget.holder_id().and_then(|id| names.get(id));
        budget.holder = name.unwrap_or_default().into();
    }
    Ok(view)
}
