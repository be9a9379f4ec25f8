//! What can go wrong around the log. Each message says what to do.

use std::path::PathBuf;

use talon_config::Problem;
use talon_engine::{EngineError, SubmitError};
use talon_log::LogError;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Log(#[from] LogError),
    #[error(transparent)]
    Engine(#[from] EngineError),
    #[error(transparent)]
    Submit(#[from] SubmitError),
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Config(Vec<Problem>),
    #[error("{0}")]
    Key(String),
    #[error("{} cannot be opened with the secrets key; check TALON_SECRETS_KEY and the key file", .0.display())]
    Sealed(PathBuf),
    #[error("there is no log in {}; `talon serve` starts one", .0.display())]
    NoLog(PathBuf),
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Config(vec![problem])
    }
}
