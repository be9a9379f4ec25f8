//! The reads that REST and the console share.
//!
//! Each takes a permit and plain values, and sees only what is in the permit's scope. An object outside
//! that scope looks exactly like one that does not exist. Nothing here changes anything.

pub(crate) mod agents;
mod ambiguity;
pub(crate) mod compliance;
pub(crate) mod costs;
pub(crate) mod evidence;
pub(crate) mod export;
pub(crate) mod keys;
pub(crate) mod names;
pub(crate) mod operations;
pub(crate) mod params;
mod people;
pub(crate) mod search;
pub(crate) mod sessions;
