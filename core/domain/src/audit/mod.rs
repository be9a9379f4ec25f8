//! Judging the past: again under its own policy, under a draft, or by what is possible at all.

mod draft;
mod lifecycle;
mod rederive;

pub use draft::*;
pub use lifecycle::*;
pub use rederive::*;
