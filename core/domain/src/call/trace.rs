//! A call's place in its caller's distributed trace.

use serde::{Deserialize, Serialize};

use crate::encoding::is_default;
use crate::ids::{SpanId, TraceId};

/// What the caller's `traceparent` header says.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceParent {
    pub trace: TraceId,
    /// The caller's own span.
    pub parent: SpanId,
    /// The caller records this trace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sampled: bool,
}
