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

#[cfg(test)]
mod tests {
    use super::*;

    const IDS: &str = "0123456789abcdef0123456789abcdef-fedcba9876543210";

    fn is_sampled(values: &[&str]) -> Option<bool> {
        let header = |value: &&str| ("traceparent".to_owned(), value.replace("IDS", IDS));
        read(&values.iter().map(header).collect::<Vec<_>>()).map(|parent| parent.sampled)
    }

    #[test]
    fn only_one_valid_header_names_a_trace() {
        assert_eq!(is_sampled(&["00-IDS-01"]), Some(true));
        assert_eq!(is_sampled(&[" 00-IDS-02 "]), Some(false));
        assert_eq!(is_sampled(&["01-IDS-03-of-a-later-version"]), Some(true));
        assert_eq!(is_sampled(&["00-IDS-01", "00-IDS-01"]), None);
        let with_no_span = "00-0123456789abcdef0123456789abcdef-0000000000000000-01";
        for invalid in
            ["", "00-IDS", "00-IDS-1", "00-IDS-01-more", "ff-IDS-01", "é-IDS-01", with_no_span]
        {
            assert_eq!(is_sampled(&[invalid]), None, "{invalid}");
        }
    }
}
