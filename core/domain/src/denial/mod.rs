//! Why calls are denied, and how denials are told and counted.
//!
//! A [`Denial`] has a stable code for programs and an [`Explanation`] for people. Denials that an
//! agent can repeat without end are recorded as [`CountedRefusals`]. An [`ExternalDenial`] is one
//! that a sandbox's runtime made without Talon.

mod counted;
mod explain;
mod explain_limits;
mod external;
mod reasons;
mod single_records;

pub use counted::{CountedReason, CountedRefusals, RefusalCounts, UnrecordedRefusals};
pub use explain::Explanation;
pub(crate) use explain::{CONSTRAINTS, built_in, comma_list, keyed};
pub use external::{Attribution, ExternalDenial};
pub(crate) use external::{FormerOwner, Imported};
pub use reasons::{Denial, IdentityFailure, Overrun, PdfRule};
pub(crate) use single_records::SingleRecords;
