//! Exact actions: a catalog, operations bound to their arguments, approvals and attempts.

mod arguments;
mod catalog;
mod change;
mod decimal;
mod operation;
mod refusal;
mod ruling;
mod steps;
#[cfg(test)]
mod tests;

pub use arguments::*;
pub use catalog::*;
pub use change::*;
pub use decimal::*;
pub use operation::*;
pub use refusal::*;
pub use ruling::*;
pub(crate) use steps::{ACTION_RULES_VERSION, establish, step};
pub use steps::{Checked, Establish, Step};
