//! The rows that decisions read, and the fold that keeps them.
//!
//! [`Rows`] is the key-value store that a host gives to any fold, and a [`Row`] is one kind of
//! value in it. [`apply`] is the fold that decisions rely on. It records what happened and never
//! judges it. Rows that belong to one topic, such as an operation's, are declared in that topic's
//! module.

mod fold;
mod rows;

pub use fold::{
    Binding, BoundSubject, InForce, Rejected, STATE_VERSION, SameValue, Switch, VaultEntry, apply,
};
pub(crate) use fold::{Continued, Published, SessionState, is_enabled};
pub use rows::{Key, Row, Rows};
