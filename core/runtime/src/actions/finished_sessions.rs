//! Tells the pool of MCP sessions which of its callers' sessions are over.

use std::time::Duration;

use talon_domain::ids::{Owner, RunId, SessionId, Token};
use talon_domain::run::Run;
use talon_domain::state::is_session_completed;

use super::service::Actions;
use crate::error::Fault;

const SESSION_POLL: Duration = Duration::from_secs(5);

impl Actions {
    /// Ends the MCP sessions of callers' sessions that are over, since each may hold a process. It never ends.
    pub(crate) async fn keep_ending_finished_sessions(&self) {
        loop {
            tokio::time::sleep(SESSION_POLL).await;
            for (owner, session) in self.dispatcher.sessions.callers() {
                // If the log cannot be read, the session stays until the next look.
                if self.is_finished(&owner, &session).await.unwrap_or(false) {
                    self.dispatcher.sessions.close_caller(&owner, &session);
                }
            }
        }
    }

    async fn is_finished(&self, owner: &Owner, session: &Token) -> Result<bool, Fault> {
        if let Ok(run) = session.as_str().parse::<RunId>() {
            let run = self.ledger.row(Run::key(run)).await?;
            return Ok(run.is_some_and(|run| run.status.is_final()));
        }
        let id = SessionId::of(&owner.tenant, &owner.agent, session);
        Ok(self.ledger.look_up(move |state| is_session_completed(state, id)).await?)
    }
}
