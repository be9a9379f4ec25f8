//! An open installation: `open` gets its log running, `wiring` builds the services on that, and `services`
//! holds them. `background` is a server's work between requests.

mod background;
pub(crate) mod open;
pub(crate) mod services;
mod wiring;
