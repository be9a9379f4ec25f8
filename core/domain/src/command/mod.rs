//! What the writer can be asked, and how it answers.
//!
//! [`decide`] answers a [`Command`] with events, with a [`Refusal`], or with both. It reads the
//! state and never changes it: the writer passes each event to [`crate::state::apply`] for that.

mod access;
mod agents;
mod calls;
mod decide;
mod denials;
mod kinds;
mod refusal;
mod reload;

pub use decide::decide;
pub use kinds::Command;
pub use refusal::Refusal;
