//! Reads a model request, finds personal data and credentials in it, and splices them out.
//!
//! `json` parses, `format` says what each position of a provider's format means, `walk` applies
//! `detect` to the positions that hold text, and `splice` edits the original bytes. The crate does
//! no I/O and reads no clock, and it never re-serialises a body.

mod detect;
mod findings;
mod format;
mod inspection;
mod json;
mod offsets;
mod splice;
mod tools;
mod walk;

pub use detect::{Detectors, Exemptions, InvalidRecognizer, built_in_rules};
pub use inspection::{Inspection, Request, inspect, inspect_text};
