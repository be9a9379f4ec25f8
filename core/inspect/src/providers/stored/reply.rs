//! Replies that describe stored objects, one or a page of them, in any family's format.

use talon_domain::content::Unreadable;
use talon_domain::money::Usage;

use super::batches;
use crate::event::Meaning;
use crate::json::Value;
use crate::providers::format::ReplyFormat;
use crate::providers::openai;
use crate::role::Field;
use crate::role::Role::{self, *};
use crate::role::in_reply::{ID, MODEL, USAGE};
use crate::work::{ReportedOutcome, ReportedWork, StoredInReply};

/// The keys under which a page has its entries.
pub(crate) const LISTS: [&str; 4] = ["data", "files", "operations", "cachedContents"];

const NESTED: Role = By(|_| Object(OBJECT));

/// What a caller wrote, such as a file's name or metadata, is scanned. What the provider made is not.
const OBJECT: &[Field] = &[
    ID,
    MODEL,
    USAGE,
    ("name", Opaque),
    ("data", NESTED),
    ("file", NESTED),
    ("files", NESTED),
    ("operations", NESTED),
    ("cachedContents", NESTED),
    ("first_id", Opaque),
    ("last_id", Opaque),
    ("next_page", Opaque),
    ("nextPageToken", Opaque),
    ("input_file_id", Opaque),
    ("output_file_id", Opaque),
    ("error_file_id", Opaque),
    ("results_url", Opaque),
    ("uri", Opaque),
    ("downloadUri", Opaque),
    ("sha256Hash", Opaque),
    ("sizeBytes", Opaque),
    ("bytes", Number),
    ("size_bytes", Number),
    ("created", Number),
    ("created_at", Number),
    ("expires_at", Number),
    ("usageMetadata", Ignored),
    ("metadata", Object(&[("output", batches::GEMINI_OUTPUT)])),
    ("response", batches::GEMINI_OUTPUT),
];

/// What the formats in this file differ in.
pub(in crate::providers) trait Describes: Sync {
    fn stored<'d>(&self, _reply: Value<'d>) -> StoredInReply<'d> {
        StoredInReply::default()
    }

    fn usage(&self, _reply: Value<'_>) -> Option<Usage> {
        None
    }

    fn work<'d>(&self, _reply: Value<'d>) -> ReportedWork<'d> {
        ReportedWork::default()
    }

    fn delivers(&self) -> Option<Unreadable> {
        None
    }
}

impl<Format: Describes> ReplyFormat for Format {
    fn whole(&self) -> Role {
        Object(OBJECT)
    }

    /// None of these routes streams.
    fn interpret<'d>(&self, _event: Value<'d>, meaning: &mut Meaning<'d>) {
        meaning.is_unreadable = true;
    }

    fn usage(&self, reply: Value<'_>, _earlier: Option<Usage>) -> Option<Usage> {
        Describes::usage(self, reply)
    }

    fn work<'d>(&self, reply: Value<'d>) -> ReportedWork<'d> {
        Describes::work(self, reply)
    }

    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        Describes::stored(self, reply)
    }

    fn delivers(&self) -> Option<Unreadable> {
        Describes::delivers(self)
    }

    fn error_event(&self, _status: u16, code: &str, message: &str) -> String {
        openai::error_event(code, message)
    }
}

/// Describes objects that exist already.
pub(in crate::providers) struct DescribedReply;

impl Describes for DescribedReply {}

/// Describes the object that its request has made.
pub(in crate::providers) struct CreatedReply;

impl Describes for CreatedReply {
    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let object = reply.get("file").unwrap_or(reply);
        let id = object.get("id").or(object.get("name"));
        StoredInReply {
            created: id.map(Value::text).into_iter().collect(),
            ..StoredInReply::default()
        }
    }
}

/// Confirms the deletion of an object. If a reservation waited for its counts, they will never come.
pub(in crate::providers) struct DeletedReply;

impl Describes for DeletedReply {
    fn stored<'d>(&self, _reply: Value<'d>) -> StoredInReply<'d> {
        let outcome = ReportedOutcome { is_uncounted: true, ..ReportedOutcome::default() };
        StoredInReply { finished: vec![outcome], ..StoredInReply::default() }
    }
}

/// Describes batches, which may have ended.
pub(super) struct BatchReply;

impl Describes for BatchReply {
    fn stored<'d>(&self, reply: Value<'d>) -> StoredInReply<'d> {
        let mut stored = StoredInReply::default();
        for batch in batches::batches_in(reply) {
            batches::note_progress(batch, &mut stored);
        }
        stored
    }
}

/// The content of a file.
pub(super) struct FileReply;

impl Describes for FileReply {
    fn delivers(&self) -> Option<Unreadable> {
        Some(Unreadable::File)
    }
}
