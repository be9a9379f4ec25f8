//! The typed key-value rows that a fold keeps. Where they are stored is the host's business.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::time::Timestamp;

/// A kind of value that a fold stores. Its serialised form is part of the fold's version.
pub trait Row: Serialize + DeserializeOwned + Clone + Send + 'static {
    /// The first byte of this kind's keys, unique within its fold.
    const TABLE: u8;
}

/// A key, or the prefix of a range of keys. Its bytes sort as its parts do.
#[derive(Debug, Clone)]
pub struct Key<R>(Vec<u8>, PhantomData<R>);

impl<R: Row> Key<R> {
    /// The prefix of every key in this table. The methods below add parts to it.
    pub fn all() -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.push(R::TABLE);
        Self(bytes, PhantomData)
    }

    /// Adds a part with no terminator, so the part must have a fixed length or come last.
    pub fn bytes(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(part.as_ref());
        self
    }

    /// Adds text, and ends it with a byte that never occurs in UTF-8.
    pub fn text(self, part: impl AsRef<str>) -> Self {
        self.bytes(part.as_ref()).bytes([0xFF])
    }

    /// Adds a number, so that keys sort by its value.
    pub fn number(self, part: u64) -> Self {
        self.bytes(part.to_be_bytes())
    }

    /// Adds an instant, so that keys sort from the earliest.
    pub fn time(self, part: Timestamp) -> Self {
        self.bytes(part.micros().to_be_bytes())
    }

    /// The key as a store sees it, with the table's byte first.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Gives up the same bytes without copying them.
    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// The store of one fold's rows.
///
/// A host that fails to read a row reports it as absent, and then discards all that followed. That
/// keeps faults out of decisions and folds.
pub trait Rows {
    /// Reads a row, with every change that has been made to it so far.
    fn get<R: Row>(&mut self, key: &Key<R>) -> Option<R>;

    /// Writes a row, and replaces any that has this key.
    fn put<R: Row>(&mut self, key: Key<R>, row: R);

    /// Writes a row under a key that has never had one, which a host may do more cheaply than
    /// `put`.
    fn insert<R: Row>(&mut self, key: Key<R>, row: R) {
        self.put(key, row);
    }

    /// Removes a row, if there is one.
    fn remove<R: Row>(&mut self, key: Key<R>);

    /// Changes a row in place, making it first if there is none.
    fn upsert<R: Row>(
        &mut self,
        key: Key<R>,
        new: impl FnOnce() -> R,
        change: impl FnOnce(&mut R),
    ) {
        let mut row = self.get(&key).unwrap_or_else(new);
        change(&mut row);
        self.put(key, row);
    }
}
