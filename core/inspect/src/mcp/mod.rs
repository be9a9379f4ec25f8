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

/// The messages of a batch, or the one message that is no batch.
fn messages_in(root: Value<'_>) -> Vec<Value<'_>> {
    if root.kind() == Kind::Array { root.children().collect() } else { vec![root] }
}
