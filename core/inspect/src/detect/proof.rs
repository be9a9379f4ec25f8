//! How much a candidate's own characters show that it is an identifier.

use std::ops::Range;

use regex::bytes::Regex;

use super::context::Text;

/// Takes a value as it is written, and the values of its digits.
pub(super) type Check = fn(&str, &[u8]) -> Proof;

/// What a value's own characters show.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    /// It is no match.
    None,
    /// It is a match if one of its rule's words comes straight before it, as its label.
    WithLabel,
    /// It is a match if one of its rule's words is near.
    WithContext,
    /// It is grouped as telephone numbers are, so a word such as `call` is context enough.
    WithHint,
    /// It is a match wherever it stands.
    Alone,
}

impl Proof {
    /// A value is no match unless its check holds, and then needs context unless it is distinctive.
    pub(super) fn valid(holds: bool, is_distinctive: bool) -> Self {
        if holds { Self::alone_if(is_distinctive) } else { Self::None }
    }

    /// The value is a match, but needs context unless it is distinctive.
    pub(super) fn alone_if(is_distinctive: bool) -> Self {
        if is_distinctive { Self::Alone } else { Self::WithContext }
    }

    /// The value is a match anywhere if its check holds.
    pub(super) fn alone(holds: bool) -> Self {
        Self::valid(holds, true)
    }

    /// The value is a match after its label if its check holds.
    pub(super) fn with_label(holds: bool) -> Self {
        if holds { Self::WithLabel } else { Self::None }
    }

    /// The value is a match near one of its words if its check holds.
    pub(super) fn with_context(holds: bool) -> Self {
        Self::valid(holds, false)
    }
}

/// The longest value that `shape` matches at the start of `rest` and that `judge` does not rule out, with
/// its proof. `rest` begins at `start` in the text.
pub(super) fn longest_value(
    shape: &Regex,
    text: Text<'_>,
    start: usize,
    mut rest: &[u8],
    judge: impl Fn(&Range<usize>) -> Proof,
) -> Option<(Range<usize>, Proof)> {
    loop {
        let span = start..start + shape.find(rest)?.end();
        let proof = judge(&span);
        if proof != Proof::None {
            return Some((span, proof));
        }
        // The last group may be the next value: `… 1111 123` is a card and its security code.
        rest = &rest[..text.text[span].rfind(' ')?];
    }
}
