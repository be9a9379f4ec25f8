//! Connections, for both ports. Each one counts against something from the moment that it is accepted:
//! against the port's room for unknown callers at first, and against its caller's share once a request
//! on it has said who that is.

mod connection;
mod listener;
mod socket;
mod unknown;

pub(crate) use connection::Connection;
pub use listener::Listener;
