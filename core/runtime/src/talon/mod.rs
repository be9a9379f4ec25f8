//! An open installation: `open` gets its log running, `wiring` builds the services on that, and `services`
//! holds them. `background` is a server's work between requests. `network` lets a command take a server's way
//! out of the network without opening the installation.

mod background;
mod network;
pub(crate) mod open;
pub(crate) mod services;
mod wiring;
