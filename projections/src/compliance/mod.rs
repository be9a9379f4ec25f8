//! A report on one tenant's use cases over a period, arranged for Article 30 of the GDPR and for
//! Articles 12 and 14 of the AI Act. It keeps what was declared apart from what was observed, and never
//! says that anything complies.
//!
//! [`Observations::read`] passes once over the log. [`Observations::into_report`] adds the sealed
//! declarations, and lists what is missing. Nothing here may depend on a clock, a fold or a name that
//! can be erased, since the same records and declarations must give the same bytes.

mod capped;
mod data;
mod html;
mod incidents;
mod missing;
mod observations;
mod oversight;
mod policy;
mod report;
mod use_case;

pub use observations::{Coverage, Observations};
pub use report::ComplianceReport;
