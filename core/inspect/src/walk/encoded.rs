//! Parts of a body that are decoded to be read, and encoded again once they are redacted.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD, URL_SAFE, URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};

use super::Walk;
use super::charset::Charset;
use crate::findings::Hit;
use crate::splice::{self, Edit};

#[derive(Clone, Copy)]
pub(super) enum Encoding {
    Base64 { is_url_safe: bool, is_padded: bool },
    Percent,
    Text(Charset),
}

/// An encoded part that has hits in it. It lies in the body, or in the decoded bytes of another.
pub(crate) struct Encoded {
    /// Where it lies, without the quotes of its string.
    pub(crate) span: Range<usize>,
    encoding: Encoding,
    decoded: Vec<u8>,
    found: Found,
}

/// What a walk has found in some decoded bytes.
pub(super) struct Found {
    hits: Vec<Hit>,
    encoded: Vec<Encoded>,
}

impl Found {
    pub(super) fn is_empty(&self) -> bool {
        self.hits.is_empty() && self.encoded.is_empty()
    }
}

impl Encoded {
    /// The edits of `source`, in which the part lies. `replacements` gives those of any decoded bytes.
    pub(crate) fn edits(
        &self,
        source: &[u8],
        replacements: &mut impl FnMut(&[u8], &[Hit]) -> Vec<Edit>,
    ) -> Vec<Edit> {
        let mut edits = replacements(&self.decoded, &self.found.hits);
        for inner in &self.found.encoded {
            edits.extend(inner.edits(&self.decoded, replacements));
        }
        let written = match self.encoding {
            Encoding::Text(charset) => {
                charset.carry_over(&source[self.span.clone()], &mut edits);
                for Edit { span, .. } in &mut edits {
                    *span = self.span.start + span.start..self.span.start + span.end;
                }
                return edits;
            }
            Encoding::Percent => splice::apply(&self.decoded, edits)
                .map(|bytes| percent_encode(&bytes, NON_ALPHANUMERIC).to_string()),
            Encoding::Base64 { is_url_safe, is_padded } => {
                let engine = match (is_url_safe, is_padded) {
                    (false, true) => STANDARD,
                    (false, false) => STANDARD_NO_PAD,
                    (true, true) => URL_SAFE,
                    (true, false) => URL_SAFE_NO_PAD,
                };
                splice::apply(&self.decoded, edits).map(|bytes| engine.encode(bytes))
            }
        };
        written.map(|text| Edit { span: self.span.clone(), text }).into_iter().collect()
    }

    /// Each hit at any depth, with the decoded bytes in which it lies.
    pub(crate) fn hits(&self) -> Vec<(&Hit, &[u8])> {
        let own = self.found.hits.iter().map(|hit| (hit, &self.decoded[..]));
        own.chain(self.found.encoded.iter().flat_map(Self::hits)).collect()
    }
}

impl Walk<'_> {
    /// Walks some decoded bytes, and takes what is found there out of the walk's own lists.
    pub(super) fn apart<Fault>(
        &mut self,
        walk_decoded: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<Found, Fault> {
        let first_hit = self.hits.len();
        let first_encoded = self.encoded.len();
        walk_decoded(self)?;
        Ok(Found {
            hits: self.hits.split_off(first_hit),
            encoded: self.encoded.split_off(first_encoded),
        })
    }

    /// Keeps the decoded bytes for a rewrite, if there is anything to replace in them.
    pub(super) fn keep_encoded(
        &mut self,
        span: Range<usize>,
        encoding: Encoding,
        decoded: Vec<u8>,
        found: Found,
    ) {
        if !found.is_empty() {
            self.encoded.push(Encoded { span, encoding, decoded, found });
        }
    }
}
