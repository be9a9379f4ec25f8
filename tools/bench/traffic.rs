//! The calls of a fleet: which agent makes each, in which session, and what it says.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use talon_standins::samples::chat_of_size;

pub(crate) const AGENTS: usize = 32;
/// The personal data in every request, which Talon must redact.
pub(crate) const EMAIL_ADDRESS: &str = "ana@example.org";
/// Every agent's key starts with this, and no provider's does.
pub(crate) const KEY_PREFIX: &str = "key-of-";
pub(crate) const SESSION_HEADER: &str = "x-talon-session-id";
pub(crate) const BODY_BYTES: usize = 2048;
/// This many sessions are in use at any time, and they take turns.
const ACTIVE_SESSIONS: usize = 1024;
/// After this many calls a session falls silent, and a new one takes its place.
const CALLS_PER_SESSION: usize = 20;

/// Hands out the calls in their order. Clones share one count.
#[derive(Clone, Default)]
pub(crate) struct Traffic {
    next_number: Arc<AtomicUsize>,
}

impl Traffic {
    pub(crate) fn next_call(&self) -> Call {
        Call { number: self.next_number.fetch_add(1, Ordering::Relaxed) }
    }
}

/// One call. All that is particular to it follows from its number.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) number: usize,
}

impl Call {
    /// Returns the index of the agent that makes the call.
    pub(crate) fn agent(self) -> usize {
        self.place() % AGENTS
    }

    pub(crate) fn session_id(self) -> String {
        let turn = self.number / ACTIVE_SESSIONS;
        // Adding the place keeps the sessions from all ending in the same turn.
        let earlier_sessions = (turn + self.place()) / CALLS_PER_SESSION;
        scattered_id(earlier_sessions * ACTIVE_SESSIONS + self.place())
    }

    pub(crate) fn request_id(self) -> String {
        scattered_id(self.number)
    }

    /// Returns the place of its session among the active ones.
    fn place(self) -> usize {
        self.number % ACTIVE_SESSIONS
    }
}

/// Returns an id in the shape of a UUID. Like random ids, those of consecutive numbers sort far
/// apart, but they cost no system call.
fn scattered_id(number: usize) -> String {
    // The factor is odd, so no two numbers get the same id.
    let bits = (number as u128).wrapping_mul(0x9E37_79B9_7F4A_7C15_F39C_C060_5CED_C835);
    let hex = format!("{bits:032x}");
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}

/// Returns the name of an agent, which is also that of its sandbox.
pub(crate) fn agent_name(index: usize) -> String {
    format!("agent-{index}")
}

pub(crate) fn key_of(agent: &str) -> String {
    format!("{KEY_PREFIX}{agent}")
}

/// Returns a chat request of 2 KiB with one e-mail address.
pub(crate) fn body() -> String {
    let request = format!("Please write to {EMAIL_ADDRESS} and ");
    let prose = chat_of_size(BODY_BYTES - request.len() + "Please ".len());
    prose.replacen("Please ", &request, 1)
}

/// Returns [`body`] with the fields that ask for a stream and its usage.
pub(crate) fn streaming_body() -> String {
    body().replacen('{', r#"{"stream":true,"stream_options":{"include_usage":true},"#, 1)
}
