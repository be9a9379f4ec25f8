//! The rule by which a process's configuration files become the policy of its log.

use async_trait::async_trait;
use talon_config::{Config, Problem};
use talon_domain::access::Administrator;

use super::publisher::{EncodeSettings, Publisher};
use crate::error::Fault;

/// Why the files are read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ReloadCause {
    /// An operator asked. A node then puts its files in force even if they have not changed.
    Operator(Administrator),
    /// Talon is starting, or has reason to think that the files have changed.
    Routine,
}

impl ReloadCause {
    pub(super) fn is_an_operator(self) -> bool {
        self != Self::Routine
    }

    /// Who the log is to name for what comes of the reload.
    pub(super) fn administrator(self) -> Administrator {
        match self {
            Self::Operator(administrator) => administrator,
            Self::Routine => Administrator::Files,
        }
    }
}

/// Whose configuration files a process has found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FoundFiles {
    /// They are the installation's, and are loaded.
    OfThisLog,
    /// A command runs beside other files than the policy came from, or none. It means the policy as it
    /// stands, and must not replace it.
    Others,
}

#[async_trait]
pub(crate) trait Rollout: Send + Sync {
    /// Puts in force what the log has, before the files are read for the first time.
    async fn start(&mut self, publisher: &Publisher) -> Result<FoundFiles, Fault>;

    /// Whether a server has what it needs to listen, once the files have been read for the first time.
    fn can_serve(&self, publisher: &Publisher) -> bool;

    /// Whether an operator's reload puts [`FoundFiles::Others`] in force after all.
    fn reloads_other_files(&self, publisher: &Publisher) -> bool;

    /// Handles files that have loaded. Gives a warning if they stay out of force.
    async fn offer(
        &mut self,
        publisher: &Publisher,
        config: Config,
        cause: ReloadCause,
    ) -> Result<Option<Problem>, Fault>;

    /// Puts in force a generation that another node has logged, if there is one.
    async fn follow_log(&mut self, publisher: &Publisher) -> Result<(), Fault>;

    fn settings_encoder(&self) -> EncodeSettings;
}
