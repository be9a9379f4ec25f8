//! Finds native runs, each of which has a session of its own.

use talon_domain::access::Scope;
use talon_domain::ids::{RunId, SessionId};
use talon_domain::run::{Run, RunStatus};
use talon_engine::{EngineError, Reader, State};

use super::fold::{Sessions, runs_in};
use crate::listing::{Selection, one_or_all};
use crate::page::Page;
use crate::run::RunView;

impl Sessions {
    fn run_in(
        reader: &Reader,
        session: SessionId,
        scope: &Scope,
    ) -> Result<Option<RunView>, EngineError> {
        Ok(Self::row(reader, session, scope)?.and_then(|row| row.run_view()))
    }

    /// A run's view and its row in the state, which names its checkpoints. The result is `None` if
    /// the run is unknown or out of scope.
    pub fn run(
        reader: &Reader,
        id: RunId,
        scope: &Scope,
    ) -> Result<Option<(RunView, Run)>, EngineError> {
        let Some(run) = reader.fold::<State>().get(&Run::key(id))? else { return Ok(None) };
        let owner = &run.task.owner;
        let session = SessionId::of(&owner.tenant, &owner.agent, &run.task.session);
        let view = Self::run_in(reader, session, scope)?;
        Ok(view.map(|view| (view, run)))
    }

    /// A page of the runs in one status, or in any.
    pub fn runs(
        reader: &Reader,
        selection: &Selection,
        status: Option<RunStatus>,
    ) -> Result<Page<RunView>, EngineError> {
        if let Some(session) = selection.session {
            let run = Self::run_in(reader, session, &selection.scope)?;
            let run = run.filter(|run| status.is_none_or(|wanted| wanted == run.status));
            return Ok(Page { items: Vec::from_iter(run), next: None });
        }
        let lists = one_or_all(&status, RunStatus::ALL).map(runs_in);
        let load = |id| Self::run_in(reader, SessionId(id), &selection.scope);
        selection.page(reader.fold::<Self>(), lists, load)
    }
}
