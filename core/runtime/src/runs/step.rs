//! What can come of one step of a run.

use std::time::Duration;

use talon_domain::run::{RunStatus, Said};

pub(super) enum Next {
    /// The model has replied, or its reply was refused with this code.
    Replied { said: Said, refusal: Option<String> },
    /// A tool call or a plan has its answer, or was refused with this code.
    Answered { said: Said, refusal: Option<String> },
    /// The message is sealed, since it can quote a provider.
    End { status: RunStatus, code: &'static str, message: Option<String> },
    /// The same step is taken again after this time.
    Retry(Duration),
    /// The run goes on when the log says that it can.
    Wait,
}

impl Next {
    pub(super) fn end(status: RunStatus, code: &'static str) -> Self {
        Self::End { status, code, message: None }
    }

    pub(super) fn failure(code: &'static str, message: impl Into<String>) -> Self {
        Self::End { status: RunStatus::Failed, code, message: Some(message.into()) }
    }
}
