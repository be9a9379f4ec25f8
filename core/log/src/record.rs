//! One record: its bytes, and the MAC that chains it to the one before.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac as _};
use sha2::Sha256;
use talon_domain::{KeyId, LogId, Mac, Seq, Timestamp};

use crate::{DamageKind, LogError};

const FORMAT_VERSION: u8 = 1;
const MAC_BYTES: usize = 32;
const HEADER_BYTES: usize = 42;
/// A whole record fits the 16-bit length of a transparency log's tile.
pub const EVENT_BYTES_MAX: usize = u16::MAX as usize - HEADER_BYTES;

/// What the first record's MAC follows.
pub(crate) const NO_MAC: Mac = Mac([0; MAC_BYTES]);

#[derive(Clone)]
struct ChainKey {
    hmac: Hmac<Sha256>,
    id: KeyId,
}

/// Every key that has signed a chain, the oldest first. The newest signs.
#[derive(Clone)]
pub struct SigningKey(Arc<[ChainKey]>);

impl SigningKey {
    pub fn new(key: &[u8]) -> Self {
        Self([ChainKey::new(key)].into())
    }

    pub fn followed_by(&self, key: &[u8]) -> Self {
        Self(self.0.iter().cloned().chain([ChainKey::new(key)]).collect())
    }

    pub fn versions(&self) -> usize {
        self.0.len()
    }

    fn newest(&self) -> &ChainKey {
        &self.0[self.0.len() - 1]
    }

    pub fn id(&self) -> KeyId {
        self.newest().id
    }

    pub(crate) fn sign(&self, previous: &Mac, bytes: &[u8]) -> Mac {
        Mac(self.newest().over(previous, bytes).finalize().into_bytes().into())
    }
}

impl ChainKey {
    fn new(key: &[u8]) -> Self {
        let hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        let fingerprint = hmac.clone().chain_update(b"talon key id").finalize().into_bytes();
        Self { id: KeyId(std::array::from_fn(|at| fingerprint[at])), hmac }
    }

    fn over(&self, previous: &Mac, bytes: &[u8]) -> Hmac<Sha256> {
        self.hmac.clone().chain_update(previous.0).chain_update(bytes)
    }

    fn verifies(&self, previous: &Mac, bytes: &[u8], mac: &Mac) -> bool {
        self.over(previous, bytes).verify_slice(&mac.0).is_ok()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) log: LogId,
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) key: KeyId,
}

impl Header {
    /// A CBOR array of six. The integers always take eight bytes, so that a verifier finds every
    /// field at a fixed offset and needs no CBOR decoder.
    pub(crate) fn with(&self, event: &[u8]) -> Vec<u8> {
        let (seq, time) = (self.seq.to_be_bytes(), self.time.micros().to_be_bytes());
        let start: &[u8] = &[0x86, FORMAT_VERSION, 0x50];
        [start, &self.log.0, &[0x1b], &seq, &[0x1b], &time, &[0x44], &self.key.0, event].concat()
    }

    pub(crate) fn of(bytes: &[u8]) -> Option<Self> {
        let (log, rest) = bytes.strip_prefix(&[0x86, FORMAT_VERSION, 0x50])?.split_first_chunk()?;
        let (seq, rest) = rest.strip_prefix(&[0x1b])?.split_first_chunk()?;
        let (time, rest) = rest.strip_prefix(&[0x1b])?.split_first_chunk()?;
        let (key, _) = rest.strip_prefix(&[0x44])?.split_first_chunk()?;
        let time = Timestamp::from_micros(i64::from_be_bytes(*time));
        Some(Self { log: LogId(*log), seq: u64::from_be_bytes(*seq), time, key: KeyId(*key) })
    }
}

fn in_its_place(seq: Seq, found: Header) -> LogError {
    DamageKind::Reordered.at(seq, format!("record {} is in its place", found.seq))
}

/// Splits a stored value into the MAC and the record's bytes.
pub(crate) fn split(stored: &[u8]) -> Option<(Mac, &[u8])> {
    stored.split_first_chunk().map(|(mac, bytes)| (Mac(*mac), bytes))
}

#[derive(Debug, Clone)]
pub struct Record {
    pub log: LogId,
    pub seq: Seq,
    pub time: Timestamp,
    pub mac: Mac,
    /// Which of the chain's keys signed it, or 0 if that was not checked.
    pub(crate) key_version: usize,
    pub(crate) stored: fjall::Slice,
}

impl Record {
    /// For a reader with no key, who must hold the record to a checkpoint instead.
    pub fn unchecked(stored: &[u8], seq: Seq) -> Result<Self, LogError> {
        let (mac, bytes) = split(stored).unwrap_or((NO_MAC, &[]));
        match (Header::of(bytes), bytes) {
            (Some(Header { log, time, seq: found, .. }), _) if found == seq => {
                Ok(Self { log, seq, time, mac, key_version: 0, stored: stored.into() })
            }
            (Some(found), _) => Err(in_its_place(seq, found)),
            (None, [0x86, version @ 2..24, ..]) => {
                Err(LogError::NewerFormat { seq, version: *version })
            }
            (None, _) => Err(DamageKind::Changed.at(seq, "it has no record's header")),
        }
    }

    /// Checks the bytes as stored, and tells the kinds of damage apart if they fail.
    pub(crate) fn open(
        stored: fjall::Slice,
        seq: Seq,
        previous: &Mac,
        SigningKey(keys): &SigningKey,
    ) -> Result<Self, LogError> {
        let changed = || DamageKind::Changed.at(seq, "its bytes do not match its MAC");
        let (mac, bytes) = split(&stored).ok_or_else(changed)?;
        let header = Header::of(bytes);
        let is_named = |key: &ChainKey| header.is_none_or(|it| it.key == key.id);
        let signer =
            keys.iter().rposition(|key| is_named(key) && key.verifies(previous, bytes, &mac));
        match (signer, header) {
            (Some(key_version), Some(Header { log, time, seq: found, .. })) if found == seq => {
                Ok(Self { log, seq, time, mac, key_version, stored })
            }
            (Some(_), None) => {
                Err(LogError::NewerFormat { seq, version: bytes.get(1).copied().unwrap_or(0) })
            }
            (None, None) => Err(changed()),
            (_, Some(found)) => {
                // A change inside the header would look like another record, or another key.
                let mended = |key: &ChainKey| {
                    Header { seq, key: key.id, ..found }.with(&bytes[HEADER_BYTES..])
                };
                Err(if keys.iter().any(|key| key.verifies(previous, &mended(key), &mac)) {
                    changed()
                } else if !keys.iter().any(is_named) {
                    let detail = format!("it is signed with key {}, not {}", found.key, keys[0].id);
                    DamageKind::WrongKey.at(seq, detail)
                } else if found.seq != seq {
                    in_its_place(seq, found)
                } else {
                    changed()
                })
            }
        }
    }

    /// What the MAC covers, and the leaf of the tree.
    pub fn bytes(&self) -> &[u8] {
        &self.stored[MAC_BYTES..]
    }

    /// The MAC and those bytes.
    pub fn into_stored(self) -> impl AsRef<[u8]> + Send + Sync + 'static {
        self.stored
    }

    pub fn event(&self) -> &[u8] {
        &self.bytes()[HEADER_BYTES..]
    }
}
