//! Finds native runs, each of which has a session of its own.

use talon_domain::{Key, Run, RunId, RunStatus, SessionId};
use talon_engine::{EngineError, Reader, State};

use super::{Sessions, Stored, of_runs};
use crate::run::RunView;
use crate::{Page, Scope, Selection};

impl Sessions {
    fn run_in(
        reader: &Reader,
        id: SessionId,
        scope: &Scope,
    ) -> Result<Option<RunView>, EngineError> {
        let stored = reader.fold::<Self>().get::<Stored>(&Key::all().bytes(id))?;
        Ok(stored
            .and_then(|it| it.run_view())
            .filter(|it| scope.holds(&it.tenant_id, &it.agent_id)))
    }

    /// With the row that names its checkpoints.
    pub fn run(
        reader: &Reader,
        id: RunId,
        scope: &Scope,
    ) -> Result<Option<(RunView, Run)>, EngineError> {
        let Some(run) = reader.fold::<State>().get(&Run::key(id))? else { return Ok(None) };
        let session =
            SessionId::of(&run.task.owner.tenant, &run.task.owner.agent, &run.task.session);
        Ok(Self::run_in(reader, session, scope)?.zip(Some(run)))
    }

    pub fn runs(
        reader: &Reader,
        selection: &Selection,
        status: Option<RunStatus>,
    ) -> Result<Page<RunView>, EngineError> {
        let is_wanted = |it: &RunStatus| status.is_none_or(|wanted| wanted == *it);
        if let Some(session) = selection.session {
            let run =
                Self::run_in(reader, session, &selection.scope)?.filter(|it| is_wanted(&it.status));
            return Ok(Page { items: Vec::from_iter(run), next: None });
        }
        let shelves = RunStatus::ALL.iter().copied().filter(is_wanted).map(of_runs);
        selection.page(reader.fold::<Self>(), shelves, |id| {
            Self::run_in(reader, SessionId(id), &selection.scope)
        })
    }
}
