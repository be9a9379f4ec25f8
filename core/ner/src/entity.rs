//! What a model finds.

use std::ops::Range;

/// A name, a place or a street address in a text.
#[derive(Debug, Clone, PartialEq)]
pub struct Entity {
    /// The bytes of one or more whole words. They hold no control character, line break, double
    /// quote or backslash, and an apostrophe only between two letters, as in `O'Brien`.
    pub span: Range<usize>,
    pub kind: Kind,
    /// The model's confidence, from 0 to 1.
    pub score: f32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Person,
    /// A town, region, country or other named place.
    Location,
    /// A street or a part of an address. A model without such labels calls a street a location.
    StreetAddress,
}
