//! Lists an agent's keys, or a person's own.

use talon_domain::access::{AgentKey, KeyStatus};
use talon_domain::ids::Owner;
use talon_domain::policy::Generation;
use talon_engine::{EngineError, Reader};
use talon_projections::keys::{KeyView, Keys};
use talon_runtime::{AdminPermit, Permit, PersonPermit, StateRows, now};

use super::names;
use crate::app::App;
use crate::error::ApiError;

/// The key that the agent's file names, and then all that were ever issued for it.
pub(crate) async fn of_agent(
    app: &App,
    permit: &AdminPermit,
    owner: Owner,
) -> Result<Vec<KeyView>, ApiError> {
    let generation = app.talon.policy().active()?.generation.clone();
    let views = app.talon.views().read(permit.read(), move |reader, _| {
        let mut views = Vec::new();
        if let Some(entry) = Keys::in_the_vault(reader, &generation, &owner.agent)? {
            let fingerprint = entry.secret.fingerprint;
            let works = StateRows::look_up(reader, |state| {
                generation.agent_of_key(fingerprint, state).is_some()
            })?;
            let status = if works { KeyStatus::Active } else { KeyStatus::Suspended };
            views.push(Keys::view_of_secret(reader, entry, owner.clone(), status)?);
        }
        views.extend(views_of(reader, &generation, Keys::issued_for(reader, &owner.agent)?)?);
        Ok(views)
    });
    let mut views = views.await?;
    names::add_to_all(app, permit.read(), &mut views).await?;
    Ok(views)
}

/// A person's keys that are neither revoked nor expired, whoever issued them.
pub(crate) async fn own(app: &App, permit: &PersonPermit) -> Result<Vec<KeyView>, ApiError> {
    let generation = app.talon.policy().active()?.generation.clone();
    let person = permit.person().id;
    let views = app.talon.views().read(permit.read(), move |reader, _| {
        let keys = StateRows::look_up(reader, |state| AgentKey::held_by(person, now(), state))?;
        views_of(reader, &generation, keys)
    });
    let mut views = views.await?;
    names::add_to_all(app, permit.read(), &mut views).await?;
    Ok(views)
}

fn views_of(
    reader: &Reader,
    generation: &Generation,
    keys: Vec<AgentKey>,
) -> Result<Vec<KeyView>, EngineError> {
    let view_of = |key: AgentKey| {
        let status = StateRows::look_up(reader, |state| key.status(generation, now(), state))?;
        Keys::view(reader, key, status)
    };
    keys.into_iter().map(view_of).collect()
}
