//! History under a draft policy. The state that decisions read follows the draft's verdicts, so
//! budgets and rate limits run forward under it.

mod report;
mod trial;

pub use report::{Example, OfAgent, Reason, Report, Spend};
pub use trial::WhatIf;
