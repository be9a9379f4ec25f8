//! Finds the long runs of characters that a token may have, 64 bytes at a time.

use std::ops::Range;

use super::RUN_BYTES_MIN;
use crate::blocks::{self, WINDOW_BYTES};

#[inline(always)]
pub(super) fn is_in_run(byte: u8) -> bool {
    let is_letter = (byte | 0x20).wrapping_sub(b'a') < 26;
    let is_digit_or_mark = matches!(byte, b'-'..=b'9');
    is_letter | is_digit_or_mark | (byte == b'_') | (byte == b'+') | (byte == b'=') | (byte == b'~')
}

/// The first run of `RUN_BYTES_MIN` token characters or more, from `from` on.
#[inline(always)]
pub(super) fn next_long_run(bytes: &[u8], from: usize) -> Option<Range<usize>> {
    let start = next_long_run_start(bytes, from)?;
    Some(start..start + blocks::run_length(&bytes[start..], is_in_run))
}

#[inline(always)]
fn next_long_run_start(bytes: &[u8], from: usize) -> Option<usize> {
    if bytes.len() - from < RUN_BYTES_MIN {
        return None;
    }
    // How long the run is that the previous window ended in.
    let mut carried = 0;
    for window_start in (from..bytes.len()).step_by(WINDOW_BYTES) {
        let mut spare = None;
        let window: &[u8; WINDOW_BYTES] = blocks::around(bytes, window_start, 0, &mut spare);
        let members = blocks::bits(|place| is_in_run(window[place]));
        if carried + members.trailing_ones() as usize >= RUN_BYTES_MIN {
            return Some(window_start - carried);
        }
        let starts = run_starts(members, RUN_BYTES_MIN);
        if starts != 0 {
            return Some(window_start + starts.trailing_zeros() as usize);
        }
        carried = members.leading_ones() as usize;
    }
    None
}

/// A bit for each place from which at least `length` bits in a row are set.
#[inline(always)]
pub(super) fn run_starts(members: u64, length: usize) -> u64 {
    let mut starts = members;
    let mut checked = 1;
    // Two runs that touch or overlap make a longer one, so each step can double the length.
    while checked < length {
        let step = checked.min(length - checked);
        starts &= starts >> step;
        checked += step;
    }
    starts
}
