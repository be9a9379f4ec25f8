//! The rows that decisions read, and the fold that keeps them.
//!
//! [`Rows`] is the key-value store that a host gives to any fold, and a [`Row`] is one kind of
//! value in it. [`apply`] is the fold that decisions rely on. It records what happened and never
//! judges it. Rows that belong to one topic, such as an operation's, are declared in that topic's
//! module.

mod fold;
mod rows;
mod tables;

pub use fold::{STATE_VERSION, apply};
pub use rows::{Key, Row, Rows};
pub(crate) use tables::check_enabled;
pub use tables::is_session_completed;
pub use tables::{
    Binding, BoundSubject, InForce, Rejected, SameValue, SessionState, Switch, VaultEntry,
};
pub(crate) use tables::{Continued, Published, is_enabled};
