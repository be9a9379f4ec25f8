//! An index of the vendors' markers, by their first two bytes.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use super::runs::is_in_run;
use crate::blocks::WINDOW_BYTES;
use crate::detect::credentials::format::{Alphabet, Format};
use crate::detect::credentials::vendors::FORMATS;
use crate::detect::rules::BuiltIn;

pub(super) struct Marker {
    pub(super) bytes: &'static [u8],
    /// See [`index_key`].
    key: u16,
    pub(super) rule: BuiltIn,
    pub(super) format: &'static Format,
}

pub(super) struct Markers {
    /// In the order of their keys.
    pub(super) sorted: Vec<Marker>,
    /// For each pair of bytes, the length of the shortest run that can hold a token whose marker begins so.
    shortest_runs: Box<[u8; PAIRS]>,
}

const PAIRS: usize = 1 << u16::BITS;
/// In `shortest_runs`, this says that no marker begins with the pair.
const NO_MARKER: u8 = u8::MAX;

pub(super) static MARKERS: LazyLock<Markers> = LazyLock::new(|| {
    let mut sorted = Vec::new();
    let mut shortest_runs = Box::new([NO_MARKER; PAIRS]);
    for &(rule, formats) in FORMATS {
        for format in formats {
            for bytes in format.markers.split(' ').map(str::as_bytes) {
                let key = index_key(bytes);
                let run_bytes = shortest_run(bytes, format).min(WINDOW_BYTES) as u8;
                for pair in first_pairs(bytes) {
                    let shortest = &mut shortest_runs[usize::from(pair)];
                    *shortest = run_bytes.min(*shortest);
                }
                sorted.push(Marker { bytes, key, rule, format });
            }
        }
    }
    sorted.sort_by_key(|marker| marker.key);
    Markers { sorted, shortest_runs }
});

/// Every pair of bytes, as one number, that a text can begin with if it begins with the marker.
fn first_pairs(marker: &[u8]) -> RangeInclusive<u16> {
    let pair = |second| u16::from_be_bytes([marker[0], second]);
    match marker.get(1) {
        Some(&second) => pair(second)..=pair(second),
        None => pair(0)..=pair(u8::MAX),
    }
}

/// How long a run must be to hold this marker and the parts of its token that cannot leave the run.
fn shortest_run(marker: &[u8], format: &Format) -> usize {
    if !marker.iter().copied().all(is_in_run) {
        return 0;
    }
    let part_in_run = |alphabet: &Alphabet, lengths: &RangeInclusive<usize>| {
        let may_leave = (0..=u8::MAX).any(|byte| alphabet.has(byte) && !is_in_run(byte));
        if may_leave { 0 } else { *lengths.start() }
    };
    let lead = format.lead.as_ref().map_or(0, |(alphabet, lengths)| part_in_run(alphabet, lengths));
    lead + marker.len() + part_in_run(format.alphabet, &format.lengths)
}

/// The first two bytes, or only the first if some marker is that byte alone.
fn index_key(text: &[u8]) -> u16 {
    match *text {
        [mark @ (b'~' | b'|' | b'!' | b'.'), ..] => u16::from(mark),
        [first, second, ..] => u16::from_be_bytes([first, second]),
        _ => 0,
    }
}

impl Markers {
    /// The length of the shortest run that can hold a token whose marker begins the text.
    #[inline(always)]
    pub(super) fn shortest_run_at(&self, text: &[u8]) -> u8 {
        let pair = match *text {
            [first, second, ..] => [first, second],
            [first] => [first, 0],
            [] => return NO_MARKER,
        };
        self.shortest_runs[usize::from(u16::from_be_bytes(pair))]
    }

    /// Those that the text begins with.
    #[inline]
    pub(super) fn at_start_of<'m>(&'m self, text: &'m [u8]) -> impl Iterator<Item = &'m Marker> {
        let key = index_key(text);
        let mut from_key: &[Marker] = &[];
        if self.shortest_run_at(text) != NO_MARKER {
            from_key = &self.sorted[self.sorted.partition_point(|marker| marker.key < key)..];
        }
        let alike = from_key.iter().take_while(move |marker| marker.key == key);
        // Markers are so short that comparing byte by byte is quicker than a call.
        alike.filter(move |marker| marker.bytes.iter().eq(text.iter().take(marker.bytes.len())))
    }
}
