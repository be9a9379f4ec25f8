//! The facts that a log holds.
//!
//! [`Event`] lists every kind, and its serialised names are the stored format. An [`Entry`] is an
//! event in its place in a log. [`About`] says under which agent and session views file an event,
//! and [`Topic`] says whether webhooks are told of it.

mod about;
mod kinds;
mod notice;
mod rejection;

pub use about::About;
pub use kinds::{Entry, Event, KeyKind, Loss, Rotation, Succession, ToolCallRefused};
pub(crate) use notice::switch_webhook;
pub use notice::{Delivered, Notice, Paused, Topic};
pub use rejection::{Place, Rejection};
