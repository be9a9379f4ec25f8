//! One record: its bytes, and the MAC that chains it to the one before.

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
pub struct SigningKey {
    hmac: Hmac<Sha256>,
    id: KeyId,
}

impl SigningKey {
    pub fn new(key: &[u8]) -> Self {
        let hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        let fingerprint = hmac.clone().chain_update(b"talon key id").finalize().into_bytes();
        Self { id: KeyId(std::array::from_fn(|at| fingerprint[at])), hmac }
    }

    pub(crate) fn id(&self) -> KeyId {
        self.id
    }

    fn over(&self, previous: &Mac, bytes: &[u8]) -> Hmac<Sha256> {
        self.hmac.clone().chain_update(previous.0).chain_update(bytes)
    }

    pub(crate) fn sign(&self, previous: &Mac, bytes: &[u8]) -> Mac {
        Mac(self.over(previous, bytes).finalize().into_bytes().into())
    }

    pub(crate) fn verifies(&self, previous: &Mac, bytes: &[u8], mac: &Mac) -> bool {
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

/// Splits a stored value into the MAC and the record's bytes.
pub(crate) fn split(stored: &[u8]) -> Option<(Mac, &[u8])> {
    stored.split_first_chunk().map(|(mac, bytes)| (Mac(*mac), bytes))
}

/// A record whose MAC has been checked.
#[derive(Debug, Clone)]
pub struct Record {
    pub log: LogId,
    pub seq: Seq,
    pub time: Timestamp,
    pub mac: Mac,
    stored: fjall::Slice,
}

impl Record {
    /// Checks the bytes as stored, and tells the kinds of damage apart if they fail.
    pub(crate) fn open(
        stored: fjall::Slice,
        seq: Seq,
        previous: &Mac,
        key: &SigningKey,
    ) -> Result<Self, LogError> {
        let changed = || DamageKind::Changed.at(seq, "its bytes do not match its MAC");
        let (mac, bytes) = split(&stored).ok_or_else(changed)?;
        match (key.verifies(previous, bytes, &mac), Header::of(bytes)) {
            (true, Some(Header { log, time, seq: found, .. })) if found == seq => {
                Ok(Self { log, seq, time, mac, stored })
            }
            (true, None) => {
                Err(LogError::NewerFormat { seq, version: bytes.get(1).copied().unwrap_or(0) })
            }
            (false, None) => Err(changed()),
            (_, Some(found)) => {
                // A change inside the header would look like another record, or another key.
                let mended = Header { seq, key: key.id, ..found }.with(&bytes[HEADER_BYTES..]);
                Err(if key.verifies(previous, &mended, &mac) {
                    changed()
                } else if found.key != key.id {
                    let detail = format!("it is signed with key {}, not {}", found.key, key.id);
                    DamageKind::WrongKey.at(seq, detail)
                } else if found.seq != seq {
                    DamageKind::Reordered.at(seq, format!("record {} is in its place", found.seq))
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

    pub fn event(&self) -> &[u8] {
        &self.bytes()[HEADER_BYTES..]
    }
}
