//! Who gives each batch its place in the log: this process alone, or PostgreSQL for several nodes.
//!
//! [`start`] chooses between the two, once. Nothing outside this module asks which it was.

mod follower;
mod interface;
mod own;
mod shared;

pub use self::follower::Shared;
pub(crate) use self::interface::{LogOrder, OrderSetup, Started};
use crate::EngineError;
use crate::local_log::LocalLog;

pub(crate) fn start(
    local_log: LocalLog,
    setup: OrderSetup,
    shared: Option<Shared>,
) -> Result<Started, EngineError> {
    match shared {
        None => own::start(local_log, setup),
        Some(shared) if shared.takes_part => shared::start(local_log, setup, shared),
        // A private copy is filled once. What is decided on it afterwards stays in it.
        Some(shared) => {
            let copy = shared::fill_private_copy(local_log, &setup, shared)?;
            own::start(copy, setup)
        }
    }
}
