//! Why a model call has no decision of its own.

use std::sync::Arc;

use talon_domain::denial::{Denial, IdentityFailure};
use talon_domain::event::Entry;
use talon_engine::SubmitError;

use crate::admission::share::Overloaded;

/// A model call that must not go on, though no decision on it is in the log.
pub enum Undecided {
    /// Its caller is not known. There is no entry if the refusal was only counted.
    Unidentified { failure: IdentityFailure, entry: Option<Arc<Entry>> },
    /// The agent is disabled or over its rate limit, and the refusal was only counted.
    Counted(Denial),
    /// The caller's share of something is used up.
    Overloaded,
    /// A write has taken too long.
    Stalled,
    /// The disk is below its reserve.
    DiskFull,
    /// Nothing can be recorded, so nothing may pass.
    LogUnavailable,
}

impl Undecided {
    /// The reason code for the caller. It is stable across releases.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unidentified { failure, .. } => Denial::Identity(*failure).code(),
            Self::Counted(denial) => denial.code(),
            Self::Overloaded | Self::Stalled => "overloaded",
            Self::DiskFull => "disk_full",
            Self::LogUnavailable => "evidence_unavailable",
        }
    }

    /// The reason in words. It holds nothing of the request.
    pub fn message(&self) -> String {
        match self {
            Self::Unidentified { failure, .. } => Denial::Identity(*failure).message(None, ""),
            Self::Counted(denial) => denial.message(None, ""),
            Self::Overloaded => Overloaded.to_string(),
            Self::Stalled => SubmitError::Stalled.to_string(),
            Self::DiskFull => SubmitError::DiskFull.to_string(),
            Self::LogUnavailable => "Talon cannot write its log".into(),
        }
    }

    /// The record of the refusal, if it has one.
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Unidentified { entry, .. } => entry.as_deref(),
            _ => None,
        }
    }
}

impl From<SubmitError> for Undecided {
    fn from(error: SubmitError) -> Self {
        match error {
            SubmitError::Overloaded => Self::Overloaded,
            SubmitError::Stalled => Self::Stalled,
            SubmitError::DiskFull => Self::DiskFull,
            SubmitError::Refused(_) | SubmitError::Stopped(_) => Self::LogUnavailable,
        }
    }
}

impl From<Overloaded> for Undecided {
    fn from(_: Overloaded) -> Self {
        Self::Overloaded
    }
}
