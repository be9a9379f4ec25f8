//! Lays overlapping windows over a text that has more tokens than the model reads at once.

use std::ops::Range;

/// Both ranges count the tokens of one text.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Window {
    /// The tokens that the model reads together.
    pub(super) read: Range<usize>,
    /// The tokens whose labels this window decides. The others are only context.
    pub(super) decided: Range<usize>,
}

/// Each token is decided by one window, with a sixteenth of a window or more as context on both
/// sides. The windows are equally long, so a text that is just too long does not cost double.
pub(super) fn windows(token_count: usize, window_tokens: usize) -> impl Iterator<Item = Window> {
    let context = window_tokens.div_ceil(16);
    let count = if token_count <= window_tokens {
        token_count.min(1)
    } else {
        token_count.div_ceil(window_tokens - 2 * context)
    };
    (0..count).map(move |index| {
        let decided = token_count * index / count..token_count * (index + 1) / count;
        let read = decided.start.saturating_sub(context)..token_count.min(decided.end + context);
        Window { read, decided }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_token_is_decided_once_in_a_window_that_fits() {
        for window_tokens in [14, 62, 510] {
            for token_count in 0..2000 {
                let mut next = 0;
                for Window { read, decided } in windows(token_count, window_tokens) {
                    assert_eq!(decided.start, next);
                    assert!(read.len() <= window_tokens);
                    assert!(read.start < decided.start || decided.start == 0);
                    assert!(read.end > decided.end || decided.end == token_count);
                    next = decided.end;
                }
                assert_eq!(next, token_count);
            }
        }
    }
}
