//! Reads model requests and replies, finds personal data and credentials, and splices them out.
//!
//! `json` parses a body, and [`providers`] says what each position of it means. `walk` applies
//! `detect` to the positions that hold text, and `splice` edits the original bytes. `reply` does the
//! same for what comes back, whole or as a stream.
//!
//! The crate does no I/O and reads no clock, and it never re-serialises a body.

mod blocks;
mod compat;
mod compression;
mod detect;
mod escapes;
mod event;
mod findings;
pub mod flow;
mod framing;
mod inspection;
mod json;
mod listing;
mod lookups;
mod mask;
pub mod mcp;
mod multipart;
mod offsets;
pub mod providers;
mod pseudonyms;
mod reply;
mod role;
mod setting;
mod splice;
mod tools;
mod walk;
mod work;

#[allow(deprecated)]
pub use compat::socket_route;
pub use detect::{
    Detectors, Exemptions, InvalidRecognizer, SoughtValue, built_in_rules, entities_of_detector,
    entity_of_reported_type, optional_rules,
};
pub use inspection::{
    Changes, Inspection, Request, RequestHead, Rewritten, inspect, inspect_text,
    inspect_text_with_lookups, inspect_with_head, inspect_with_lookups, socket_message_route,
};
pub use listing::Listing;
pub use lookups::{ExtraMatch, Lookups};
pub use mask::SecretMask;
pub use providers::error_body;
pub use pseudonyms::{Echoes, Original, Pseudonyms, RestoredArguments};
pub use reply::{
    REPLY_BYTES_MAX, ReplyHead, ReplyReader, RuledCalls, Stream, Trailer, Watched, WholeReply,
};
pub use setting::{Setting, form_with_model, with_model};
pub use walk::References;
