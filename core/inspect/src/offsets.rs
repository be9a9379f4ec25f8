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

    pub(crate) fn original(&self, span: &Range<usize>) -> Range<usize> {
        self.offset(span.start)..self.offset(span.end)
    }

    fn offset(&self, offset: usize) -> usize {
        let passed = self.0.partition_point(|&(derived, _)| derived <= offset);
        self.0[..passed].last().map_or(offset, |(derived, original)| original + (offset - derived))
    }
}
