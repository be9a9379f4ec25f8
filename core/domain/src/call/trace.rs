//! A call's place in its caller's distributed trace.

use serde::{Deserialize, Serialize};

use crate::encoding::is_default;
use crate::ids::{SpanId, TraceId};

/// What the caller's `traceparent` header says, or a trace that Talon has begun in its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceParent {
    pub trace: TraceId,
    /// The caller's own span. It is all zeros, which no header may say, in a trace that Talon has begun.
    pub parent: SpanId,
    /// The caller records this trace.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sampled: bool,
}

impl TraceParent {
    const NO_SPAN: SpanId = SpanId([0; 8]);

    /// A new trace, for a call that came with none.
    pub fn begun_by_talon(trace: TraceId) -> Self {
        Self { trace, parent: Self::NO_SPAN, sampled: true }
    }

    /// The caller's span, or `None` if Talon has begun the trace.
    pub fn callers_span(&self) -> Option<SpanId> {
        (self.parent != Self::NO_SPAN).then_some(self.parent)
    }
}
