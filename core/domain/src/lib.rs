//! Talon's vocabulary and its decisions.
//!
//! [`decide`] turns a command into events, and [`apply`] folds an event into the rows that the
//! next decision reads. Nothing here does I/O, reads a clock or draws a random number, so a replay
//! of the log comes to the same result.

mod action;
mod admit;
mod audit;
mod call;
mod caller;
mod command;
mod content;
mod counted;
mod credential;
mod denial;
mod event;
mod explain;
mod external;
mod generation;
mod glob;
mod ids;
mod limits;
mod money;
mod names;
mod notice;
mod policy;
mod prices;
mod reply;
mod route;
mod rows;
mod run;
mod screen;
mod self_call;
mod settle;
mod state;
#[cfg(test)]
mod tests;
mod threshold;
mod time;

pub use action::*;
pub use audit::*;
pub use call::*;
pub use caller::*;
pub use command::*;
pub use content::*;
pub use counted::*;
pub use credential::*;
pub use denial::*;
pub use event::*;
pub use explain::*;
pub use external::*;
pub use generation::*;
pub use glob::*;
pub use ids::*;
pub use limits::*;
pub use money::*;
pub use names::*;
pub use notice::*;
pub use policy::*;
pub use prices::*;
pub use reply::*;
pub use route::*;
pub use rows::*;
pub use run::*;
pub use self_call::*;
pub use settle::*;
pub use state::*;
pub use threshold::*;
pub use time::*;

/// For `skip_serializing_if`: records and views leave out what is empty, zero or false.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub fn to_cbor(value: &impl serde::Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(512);
    ciborium::into_writer(value, &mut bytes).expect("Talon's own types encode into memory");
    bytes
}
