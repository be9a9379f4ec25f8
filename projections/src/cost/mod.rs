//! What allowed calls have booked, and reports of it by any combination of what is known of a call.

mod fold;
mod grouping;
mod report;
mod table;

pub use fold::Costs;
pub use grouping::{Grouping, Groupings};
pub use report::{Breakdown, CostGroup, CostQuery, CostReport};
