//! What can go wrong around the log. Each message says what to do.

use std::path::PathBuf;

use talon_config::Problem;
use talon_domain::action::OperationRefusal;
use talon_domain::command::Refusal;
use talon_domain::ids::SecretName;
use talon_engine::{EngineError, SubmitError};
use talon_log::LogError;

/// Why a service did not do what it was asked. Its message holds no secret, and can be shown to the
/// caller.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    /// The writer refused the command, or could not take it.
    #[error(transparent)]
    Submit(#[from] SubmitError),
    /// The configuration files are broken, and no earlier policy is in force.
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Config(Vec<Problem>),
    /// One of the operator's keys is missing, malformed or wrong.
    #[error("{0}")]
    Key(String),
    #[error("{} cannot be opened with the secrets key; check TALON_SECRETS_KEY and the key file", .0.display())]
    Sealed(PathBuf),
    /// A request that is well formed and cannot be carried out as it stands.
    #[error("{message}")]
    Unacceptable { code: &'static str, message: String },
    #[error("the vault has no secret {0} for this use; run `talon secrets set {0}`")]
    SecretUnavailable(SecretName),
    #[error("there is no log in {}; `talon serve` starts one", .0.display())]
    NoLog(PathBuf),
}

impl Fault {
    pub(crate) fn invalid_request(message: impl Into<String>) -> Self {
        Self::Unacceptable { code: "invalid_request", message: message.into() }
    }

    /// Whether the database is unavailable, and may come back by itself.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Log(error) | Self::Engine(EngineError::Log(error)) => error.is_passing_outage(),
            _ => false,
        }
    }

    /// The writer's refusal, if this is one.
    pub(crate) fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Submit(SubmitError::Refused(refusal)) => Some(refusal),
            _ => None,
        }
    }

    /// Whether the command named a generation that another has since replaced.
    pub(crate) fn is_generation_change(&self) -> bool {
        matches!(self.refusal(), Some(Refusal::InspectAgain { .. }))
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Config(vec![problem])
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        Self::Log(error.into())
    }
}

impl From<OperationRefusal> for Fault {
    fn from(refusal: OperationRefusal) -> Self {
        Self::Submit(SubmitError::Refused(refusal.into()))
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Submit(refusal.into())
    }
}
