//! Model calls. A sandbox's and the proxy's share one inspection, one decision and one settlement.

mod inspector;
mod proxy;
mod replies;
mod reservations;
mod sandbox;
#[cfg(test)]
mod tests;

use std::hash::Hash;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
pub use proxy::{KeyHolder, ProxyAnswer, ProxyRequest, Relayed, ReplyBody};
pub use sandbox::{
    BROKEN_STREAM, BodyMode, DelegatedRequest, HeadAnswer, ResponseExchange, ResponseHead, Socket,
    UnitAnswer,
};
use secrecy::SecretString;
use talon_domain::{AgentName, Denial, Digest, Entry, IdentityFailure, Method, RuntimeRef, Seq};
use tokio_util::task::TaskTracker;

use crate::{Overloaded, Talon, locked};

const REMEMBERED_MAX: usize = 65_536;
/// Before a larger body is read or inspected, the writer is asked whether its agent may call at all.
/// For a smaller one, asking would cost about as much as it could save.
const LARGE_BODY_BYTES: u64 = 1024 * 1024;

#[derive(Debug, Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub path: String,
    pub query: String,
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// More than the body's length, if it was too long to be read.
    pub body_bytes: u64,
}

impl HttpRequest {
    fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name).next()
    }
}

fn header<'h>(headers: &'h [(String, String)], name: &str) -> impl Iterator<Item = &'h str> {
    headers.iter().filter(move |(it, _)| it.eq_ignore_ascii_case(name)).map(|(_, it)| it.as_str())
}

pub enum Answer {
    /// The entry holds the decision. An allowed call leaves with the replacement, if there is one.
    Decided {
        entry: Arc<Entry>,
        replacement: Option<Vec<u8>>,
    },
    /// A call to Talon's own routes. An admitted one leaves with the assertion.
    SelfCall {
        entry: Arc<Entry>,
        assertion: Option<String>,
    },
    /// An admitted one of an agent that is disabled or over its rate limit, and has had its share of
    /// records for such calls.
    UnrecordedSelfCall {
        assertion: String,
    },
    Undecided(Undecided),
}

pub enum Undecided {
    /// There is no entry if the refusal was only counted.
    Unidentified {
        failure: IdentityFailure,
        entry: Option<Arc<Entry>>,
    },
    /// The agent is disabled or over its rate limit, and the refusal was only counted.
    Counted(Denial),
    Overloaded,
    /// A write has taken too long.
    Stalled,
    DiskFull,
    /// Nothing can be recorded, so nothing may pass.
    LogUnavailable,
}

impl Undecided {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unidentified { failure, .. } => Denial::Identity(*failure).code(),
            Self::Counted(denial) => denial.code(),
            Self::Overloaded | Self::Stalled => "overloaded",
            Self::DiskFull => "disk_full",
            Self::LogUnavailable => "evidence_unavailable",
        }
    }

    pub fn message(&self) -> String {
        match self {
            Self::Unidentified { failure, .. } => Denial::Identity(*failure).message(None, ""),
            Self::Counted(denial) => denial.message(None, ""),
            Self::Overloaded => Overloaded.to_string(),
            Self::Stalled => talon_engine::SubmitError::Stalled.to_string(),
            Self::DiskFull => talon_engine::SubmitError::DiskFull.to_string(),
            Self::LogUnavailable => "Talon cannot write its log".into(),
        }
    }

    pub fn entry(&self) -> Option<&Entry> {
        if let Self::Unidentified { entry, .. } = self { entry.as_deref() } else { None }
    }
}

impl From<talon_engine::SubmitError> for Undecided {
    fn from(error: talon_engine::SubmitError) -> Self {
        match error {
            talon_engine::SubmitError::Overloaded => Self::Overloaded,
            talon_engine::SubmitError::Stalled => Self::Stalled,
            talon_engine::SubmitError::DiskFull => Self::DiskFull,
            _ => Self::LogUnavailable,
        }
    }
}

/// A bounded cache. What it says is either checked by the writer, or can never change.
pub(crate) struct Remembered<K, V>(Mutex<foldhash::HashMap<K, V>>);

impl<K: Hash + Eq, V: Clone> Remembered<K, V> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn get(&self, key: &K) -> Option<V> {
        locked(&self.0).get(key).cloned()
    }

    fn set(&self, key: K, value: Option<V>) {
        let mut all = locked(&self.0);
        if all.len() >= REMEMBERED_MAX {
            all.clear();
        }
        match value {
            Some(value) => all.insert(key, value),
            None => all.remove(&key),
        };
    }

    pub(crate) fn clear(&self) {
        locked(&self.0).clear();
    }
}

pub(crate) struct Calls {
    /// The replies that are awaited or being read.
    pub(crate) unsettled: TaskTracker,
    bindings: Remembered<RuntimeRef, AgentName>,
    agent_keys: Remembered<Digest, AgentName>,
    /// By the id of the sealed value.
    pub(crate) provider_keys: Remembered<Digest, SecretString>,
    /// The reservations that this process will settle, however long that takes.
    being_read: Arc<Mutex<foldhash::HashSet<Seq>>>,
}

impl Default for Calls {
    fn default() -> Self {
        Self {
            unsettled: TaskTracker::new(),
            bindings: Remembered::new(),
            agent_keys: Remembered::new(),
            provider_keys: Remembered::new(),
            being_read: Arc::default(),
        }
    }
}

impl Talon {
    /// Counts a model call for which its caller's share has no room.
    pub fn refuse_overloaded_call(&self) -> Undecided {
        self.metrics.undecided(Undecided::Overloaded.code());
        Undecided::Overloaded
    }
}
