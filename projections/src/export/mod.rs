//! Evidence as a file. The same log and filter give the same bytes.
//!
//! An [`Export`] writes any [`Format`]. The signed ones carry a proof for each record and a signed
//! manifest, so that [`verify`] can check them with nothing but a verifier key.

mod canonical;
mod chosen;
mod continuity;
mod file;
mod html;
mod read;
mod signed;
mod table;
mod verify;
mod witnessed;
mod write;

pub use chosen::{Choice, ChosenRecords, Written};
pub use continuity::Followed;
pub use signed::{Content, Sealed};
pub(crate) use table::as_text;
pub use verify::{Invalid, Proven, verify, verify_with_witnesses};
pub use witnessed::Vouched;
pub use write::{Export, Format};
