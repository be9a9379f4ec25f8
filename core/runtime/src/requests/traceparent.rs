//! Reads the `traceparent` header of W3C Trace Context.

use talon_domain::call::TraceParent;
use talon_domain::ids::{SpanId, TraceId};

use super::http::header_values;

const SAMPLED_FLAG: u8 = 1;

/// Gives `None` unless there is exactly one such header and it is valid. The standard asks that any other
/// be ignored, so it refuses no call.
pub(super) fn read(headers: &[(String, String)]) -> Option<TraceParent> {
    let mut values = header_values(headers, "traceparent");
    let value = values.next()?;
    if values.next().is_some() {
        return None;
    }
    let mut fields = value.trim().split('-');
    let [version] = bytes_of(fields.next()?)?;
    let trace = TraceId(bytes_of(fields.next()?)?);
    let parent = SpanId(bytes_of(fields.next()?)?);
    let [flags] = bytes_of(fields.next()?)?;
    // Only a later version may have more fields.
    let is_whole = version != 0xff && (version > 0 || fields.next().is_none());
    let has_ids = trace.0 != [0; 16] && parent.0 != [0; 8];
    (is_whole && has_ids).then_some(TraceParent {
        trace,
        parent,
        sampled: flags & SAMPLED_FLAG != 0,
    })
}

fn bytes_of<const N: usize>(digits: &str) -> Option<[u8; N]> {
    hex::decode(digits).ok()?.try_into().ok()
}
