//! What a process has to know of the other nodes on its log, if there are any.
//!
//! None of it is needed for a decision to be right: the writer checks every step. It only keeps nodes
//! from doing the same work twice, and lets one finish what a dead one left open.

pub(crate) mod node;
pub(crate) mod sole;
pub(crate) mod traits;
