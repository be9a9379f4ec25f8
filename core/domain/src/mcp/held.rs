//! Ties a tool call that needs approval to its operation, and the operation's attempt to its response.

use serde::{Deserialize, Serialize};

use super::{McpDecided, McpReply};
use crate::call::SandboxRequest;
use crate::ids::{OperationRef, Owner};
use crate::state::{Key, Row, Rows};

/// An attempt that a sandbox's request has made, and whose response Talon has yet to be shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AwaitedOutcome {
    pub owner: Owner,
    pub operation: OperationRef,
    pub attempt: u32,
}

impl Row for AwaitedOutcome {
    const TABLE: u8 = b'A';
}

impl AwaitedOutcome {
    fn key(request: &SandboxRequest) -> Option<Key<Self>> {
        Some(Key::all().text(&request.sandbox).text(request.request.as_ref()?))
    }

    /// The attempt that this request has made, unless it has an outcome from a response already.
    pub fn of(request: &SandboxRequest, state: &mut impl Rows) -> Option<Self> {
        state.get(&Self::key(request)?)
    }
}

impl McpDecided {
    /// Keeps the rows by which the same call and its response are known.
    pub(crate) fn remember_held_call(&self, state: &mut impl Rows) {
        if let Some(held) = self.request.held {
            held.remember(state);
        }
        let delegation = &self.request.delegation;
        let request = SandboxRequest {
            sandbox: delegation.sandbox.clone(),
            request: delegation.request.clone(),
        };
        if let Some((key, attempt)) =
            AwaitedOutcome::key(&request).zip(self.verdict.attempt.clone())
        {
            state.put(key, attempt);
        }
    }
}

impl McpReply {
    /// Removes the row of an attempt whose outcome this reply has given.
    pub(crate) fn forget_attempt(&self, state: &mut impl Rows) {
        if let Some(key) = AwaitedOutcome::key(&self.request).filter(|_| self.ends_the_call())
            && state.get(&key).is_some()
        {
            state.remove(key);
        }
    }
}
