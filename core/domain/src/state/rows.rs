//! The typed key-value rows that a fold keeps. Where they are stored is the host's business.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::time::Timestamp;

pub trait Row: Serialize + DeserializeOwned + Clone + Send + 'static {
    /// The first byte of this kind's keys, unique within its fold.
    const TABLE: u8;
}

/// A key, or the prefix of a range of keys. Its bytes sort as its parts do.
#[derive(Debug, Clone)]
pub struct Key<R>(Vec<u8>, PhantomData<R>);

impl<R: Row> Key<R> {
    pub fn all() -> Self {
        let mut bytes = Vec::with_capacity(64);
        bytes.push(R::TABLE);
        Self(bytes, PhantomData)
    }

    /// For parts of a fixed length.
    pub fn bytes(mut self, part: impl AsRef<[u8]>) -> Self {
        self.0.extend_from_slice(part.as_ref());
        self
    }

    /// The byte that ends the text never occurs in UTF-8.
    pub fn text(self, part: impl AsRef<str>) -> Self {
        self.bytes(part.as_ref()).bytes([0xFF])
    }

    pub fn number(self, part: u64) -> Self {
        self.bytes(part.to_be_bytes())
    }

    pub fn time(self, part: Timestamp) -> Self {
        self.bytes(part.micros().to_be_bytes())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

/// A host that fails to read a row reports it as absent, and then discards all that followed.
/// That keeps faults out of decisions and folds.
pub trait Rows {
    fn get<R: Row>(&mut self, key: &Key<R>) -> Option<R>;

    fn put<R: Row>(&mut self, key: Key<R>, row: R);

    /// `put`, for a key that has never had a row.
    fn insert<R: Row>(&mut self, key: Key<R>, row: R) {
        self.put(key, row);
    }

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
