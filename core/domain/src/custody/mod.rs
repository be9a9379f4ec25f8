//! What happens to the log and the sealed content themselves: damage and its repair, a witness's
//! refusal, a jump of the clock, and erasures.

mod command;
mod erasure;
mod event;
mod fold;

pub use command::CustodyCommand;
pub(crate) use command::decide_custody;
pub use erasure::{ChosenBy, ErasureRequest, ErasureSummary, ErasureTargets};
pub use event::{CustodyEvent, Repair, WitnessRefusal};
pub(crate) use fold::apply_custody;
pub use fold::{ErasureRecords, LatestJump, OpenErasure, RefusedAt};
