//! Judges the past in three ways.
//!
//! [`Rederiver`] derives each verdict again under the policy of its time. [`Lifecycle`] checks that
//! the events could have happened under any policy. [`Effects`] and [`Doubt`] describe what a draft
//! policy would have made of the same facts.

mod draft;
mod draft_detectors;
mod draft_flow;
mod effects;
mod lifecycle;
mod rederive;

pub use draft::Doubt;
pub use draft_flow::FlowComparison;
pub use effects::Effects;
pub use lifecycle::Lifecycle;
pub use rederive::{Derivation, Rederiver};
