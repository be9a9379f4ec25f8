//! The queries that need both the evidence index and the sessions.
//!
//! A filter may name a session by Talon's id, which only the sessions' fold can resolve, and a
//! session's timeline is a list of its evidence. These methods live here so that `evidence` need
//! not know of `session`.

mod records;
mod sessions;

pub(crate) use records::with_asserted_session;
