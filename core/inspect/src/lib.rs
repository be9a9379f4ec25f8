//! Reads model requests and replies, finds personal data and credentials, and splices them out.
//!
//! `json` parses, `format` says what each position of a provider's format means, `walk` applies
//! `detect` to the positions that hold text, and `splice` edits the original bytes. The crate does
//! no I/O and reads no clock, and it never re-serialises a body.

mod detect;
mod findings;
mod format;
mod inspection;
mod json;
mod mask;
mod offsets;
mod pseudonyms;
mod reply;
mod setting;
mod splice;
mod tools;
mod walk;

pub use detect::{Detectors, Exemptions, InvalidRecognizer, built_in_rules};
pub use inspection::{Changes, Inspection, Request, inspect, inspect_text, socket_route};
pub use mask::SecretMask;
pub use pseudonyms::Pseudonyms;
pub use reply::{REPLY_BYTES_MAX, ReplyReader, Stream, Trailer, Watched, error_body};
pub use setting::{Setting, with_model};
