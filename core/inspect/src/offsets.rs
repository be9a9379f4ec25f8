//! Carries an offset in decoded or normalised text back to the text that it came from.

use std::ops::Range;

/// Pairs of (derived, original) offsets, between which both texts advance in step.
#[derive(Default)]
pub(crate) struct OffsetMap(Vec<(usize, usize)>);

impl OffsetMap {
    /// Pairs must be added in order.
    pub(crate) fn align(&mut self, derived: usize, original: usize) {
        self.0.push((derived, original));
    }

    /// Where several pairs have one derived offset, a span starts at the last and ends at the first,
    /// so that it leaves out what was dropped beside it.
    pub(crate) fn original(&self, span: &Range<usize>) -> Range<usize> {
        let start = self.original_start(span.start);
        let first = self.0.partition_point(|&(derived, _)| derived < span.end);
        match self.0.get(first) {
            Some(&(derived, original)) if derived == span.end => start..original.max(start),
            _ => start..self.original_start(span.end),
        }
    }

    pub(crate) fn original_start(&self, offset: usize) -> usize {
        let passed = self.0.partition_point(|&(derived, _)| derived <= offset);
        self.0[..passed].last().map_or(offset, |(derived, original)| original + (offset - derived))
    }

    /// The way back. An offset inside something that was replaced leads to no further than its end.
    pub(crate) fn derived(&self, offset: usize) -> usize {
        let passed = self.0.partition_point(|&(_, original)| original <= offset);
        let (derived, original) = self.0[..passed].last().copied().unwrap_or_default();
        let in_step = derived + (offset - original);
        self.0.get(passed).map_or(in_step, |&(next, _)| in_step.min(next))
    }
}
