//! Reads MCP's JSON-RPC messages, in either direction, for personal data and for the tools that they call.

mod calls;
mod reply;

pub use calls::{ToolCall, ToolCalls};
pub use reply::{Events, ReadReply, ReplyPart};
use talon_domain::content::{BodyFault, Unreadable, Zone};

use crate::inspection::parse_any;
use crate::json::{Kind, Value};
use crate::role::Role::{self, Either, In, MediaData, Number, Object, Opaque};
use crate::walk::Walk;
use crate::{Detectors, Inspection, Lookups};

/// A value that the other side must get back as it is. It may be a string or a number.
const TOKEN: Role = Either(&Opaque, &Number);
const META: Role = Object(&[("progressToken", TOKEN)]);
const FILE: Role = MediaData(Unreadable::File);

/// An item of a tool's result, of a resource or of a prompt.
const CONTENT: Role =
    Object(&[("data", FILE), ("blob", FILE), ("resource", Object(&[("blob", FILE)]))]);

/// The parameters of a request and the result of one have much the same parts.
const PAYLOAD: Role = Object(&[
    ("_meta", META),
    ("progressToken", TOKEN),
    ("requestId", TOKEN),
    ("taskId", TOKEN),
    ("cursor", TOKEN),
    ("nextCursor", TOKEN),
    ("requestState", TOKEN),
    ("content", CONTENT),
    ("contents", CONTENT),
    ("messages", Object(&[("content", CONTENT)])),
]);

const MESSAGE: Role = In(
    Zone::ToolContent,
    &Object(&[
        ("id", TOKEN),
        ("params", PAYLOAD),
        ("result", PAYLOAD),
        ("error", Object(&[("code", Number)])),
    ]),
);

/// Reads one message, or a batch of them. The caller bounds the size of the body.
pub fn inspect<'a>(
    detectors: &Detectors,
    body: &'a [u8],
    lookups: Option<&dyn Lookups>,
) -> Result<Inspection<'a>, BodyFault> {
    let document = parse_any(body)?;
    let mut walk = Walk::new(detectors, body);
    walk.lookups = lookups;
    walk.visit(document.root(), MESSAGE)?;
    Ok(Inspection::of(walk, body, Some(document)))
}

/// Whether a server would decode a body of this `content-type` as UTF-8, as Talon does. In UTF-7, for one,
/// `tools/+AGM-all` is `tools/call`.
pub fn is_read_as_utf8(content_type: &str) -> bool {
    let Ok(media_type) = content_type.parse::<mime::Mime>() else { return false };
    let mut charsets = media_type.params().filter(|(name, _)| *name == mime::CHARSET);
    charsets.all(|(_, charset)| charset == mime::UTF_8)
}

/// The messages of a batch, or the one message that is no batch.
fn messages_in(root: Value<'_>) -> Vec<Value<'_>> {
    if root.kind() == Kind::Array { root.children().collect() } else { vec![root] }
}
