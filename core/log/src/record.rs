//! One record: its bytes, and the MAC that chains it to the one before.

use talon_domain::ids::{KeyId, LogId, Mac, Seq};
use talon_domain::time::Timestamp;

use crate::{DamageKind, LogError, SigningKey};

const FORMAT_VERSION: u8 = 1;
pub(crate) const MAC_BYTES: usize = 32;
const HEADER_BYTES: usize = 42;
/// A record fits the 16-bit length that an entry has in a transparency log's tile.
pub(crate) const RECORD_BYTES_MAX: usize = u16::MAX as usize;
/// The size of the largest encoded event.
pub const EVENT_BYTES_MAX: usize = RECORD_BYTES_MAX - HEADER_BYTES;

/// The first record's MAC follows this.
pub(crate) const NO_MAC: Mac = Mac([0; MAC_BYTES]);

// These are the bytes with which CBOR begins each item of a record.
const ARRAY_OF_6: u8 = 0x86;
const STRING_OF_16_BYTES: u8 = 0x50;
const STRING_OF_4_BYTES: u8 = 0x44;
const INTEGER_OF_8_BYTES: u8 = 0x1b;
pub(crate) const HEADER_START: [u8; 3] = [ARRAY_OF_6, FORMAT_VERSION, STRING_OF_16_BYTES];

/// What a record says before its event.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) log: LogId,
    pub(crate) seq: Seq,
    pub(crate) time: Timestamp,
    pub(crate) key: KeyId,
}

impl Header {
    /// Makes a record's bytes.
    pub(crate) fn encode_with(&self, event: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_with(event, &mut bytes);
        bytes
    }

    /// Appends a record's bytes. The integers always take eight bytes, so that a verifier finds every
    /// field at a fixed offset and needs no CBOR decoder.
    pub(crate) fn write_with(&self, event: &[u8], bytes: &mut Vec<u8>) {
        let parts: [&[u8]; 9] = [
            &HEADER_START,
            &self.log.0,
            &[INTEGER_OF_8_BYTES],
            &self.seq.to_be_bytes(),
            &[INTEGER_OF_8_BYTES],
            &self.time.micros().to_be_bytes(),
            &[STRING_OF_4_BYTES],
            &self.key.0,
            event,
        ];
        for part in parts {
            bytes.extend_from_slice(part);
        }
    }

    /// Reads the start of a record's bytes. It is `None` for any other format.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (log, rest) = bytes.strip_prefix(&HEADER_START)?.split_first_chunk()?;
        let (seq, rest) = rest.strip_prefix(&[INTEGER_OF_8_BYTES])?.split_first_chunk()?;
        let (time, rest) = rest.strip_prefix(&[INTEGER_OF_8_BYTES])?.split_first_chunk()?;
        let (key, _event) = rest.strip_prefix(&[STRING_OF_4_BYTES])?.split_first_chunk()?;
        let time = Timestamp::from_micros(i64::from_be_bytes(*time));
        Some(Self { log: LogId(*log), seq: u64::from_be_bytes(*seq), time, key: KeyId(*key) })
    }
}

/// Splits a stored value into the MAC and the record's bytes.
pub(crate) fn split_stored(stored: &[u8]) -> Option<(Mac, &[u8])> {
    let (mac, bytes) = stored.split_first_chunk()?;
    Some((Mac(*mac), bytes))
}

/// One record, as it is stored. Its MAC has been checked, unless it is [`unchecked`](Self::unchecked).
#[derive(Debug, Clone)]
pub struct Record {
    /// The log that wrote it. A successor keeps its predecessor's records, so this can change.
    pub log: LogId,
    /// Its place in the chain, counted from 1.
    pub seq: Seq,
    /// When its event was decided. A clock can jump, so times need not rise.
    pub time: Timestamp,
    /// The MAC over the previous record's MAC and this record's [`bytes`](Self::bytes).
    pub mac: Mac,
    /// Which of the chain's keys signed it, or 0 if that was not checked.
    pub(crate) key_version: usize,
    pub(crate) stored: fjall::Slice,
}

impl Record {
    /// Reads a stored value as the record `seq`, without checking its MAC. This is for a reader who
    /// has no key, and who must hold the record to a checkpoint instead.
    pub fn unchecked(stored: &[u8], seq: Seq) -> Result<Self, LogError> {
        let (mac, bytes) = split_stored(stored).unwrap_or((NO_MAC, &[]));
        let Some(header) = Header::decode(bytes) else {
            return Err(match bytes {
                // CBOR writes a number below 24 as one byte.
                [ARRAY_OF_6, version @ 2..24, ..] => {
                    LogError::NewerFormat { seq, version: *version }
                }
                _ => no_header(seq),
            });
        };
        if header.seq != seq {
            return Err(another_in_its_place(seq, header));
        }
        let Header { log, time, .. } = header;
        Ok(Self { log, seq, time, mac, key_version: 0, stored: stored.into() })
    }

    /// Checks the bytes as stored, and says which kind of damage it is if they fail.
    pub(crate) fn open(
        stored: fjall::Slice,
        seq: Seq,
        previous: &Mac,
        key: &SigningKey,
    ) -> Result<Self, LogError> {
        let (mac, bytes) = split_stored(&stored).ok_or_else(|| changed(seq))?;
        let signed = SignedBytes { previous, bytes, mac, key };
        let Some(header) = Header::decode(bytes) else {
            return Err(signed.diagnose_without_header(seq));
        };
        match signed.key_version(header) {
            Some(key_version) if header.seq == seq => {
                Ok(Self { log: header.log, seq, time: header.time, mac, key_version, stored })
            }
            _ => Err(signed.diagnose(seq, header)),
        }
    }

    /// Gives the same record with its MAC checked, if it follows `previous` under one of these keys.
    pub fn following(&self, previous: &Mac, key: &SigningKey) -> Option<Self> {
        Self::open(self.stored.clone(), self.seq, previous, key).ok()
    }

    /// The header and the event. The MAC covers these bytes, and they are a leaf of the tree.
    pub fn bytes(&self) -> &[u8] {
        &self.stored[MAC_BYTES..]
    }

    /// The MAC followed by the [`bytes`](Self::bytes), as a store or a database holds them.
    pub fn into_stored(self) -> impl AsRef<[u8]> + Send + Sync + 'static {
        self.stored
    }

    /// The encoded event, which this crate never decodes.
    pub fn event(&self) -> &[u8] {
        &self.bytes()[HEADER_BYTES..]
    }
}

/// A stored value that is being checked, with all that its MAC depends on.
struct SignedBytes<'a> {
    previous: &'a Mac,
    bytes: &'a [u8],
    mac: Mac,
    key: &'a SigningKey,
}

impl SignedBytes<'_> {
    /// Finds the key that the header names, if the MAC holds under it.
    fn key_version(&self, header: Header) -> Option<usize> {
        let keys = self.key.oldest_first();
        keys.iter().rposition(|key| {
            key.id == header.key && key.verifies(self.previous, self.bytes, &self.mac)
        })
    }

    /// Authentic bytes that have no header of this format come from a newer Talon.
    fn diagnose_without_header(&self, seq: Seq) -> LogError {
        let keys = self.key.oldest_first();
        if keys.iter().any(|key| key.verifies(self.previous, self.bytes, &self.mac)) {
            LogError::NewerFormat { seq, version: self.bytes.get(1).copied().unwrap_or(0) }
        } else {
            changed(seq)
        }
    }

    /// Says why these bytes are not the record `seq`.
    fn diagnose(&self, seq: Seq, header: Header) -> LogError {
        let keys = self.key.oldest_first();
        // A change inside the header would look like another record, or another key. The MAC shows
        // that, by holding for the header as it should be.
        for key in keys {
            let mended =
                Header { seq, key: key.id, ..header }.encode_with(&self.bytes[HEADER_BYTES..]);
            if key.verifies(self.previous, &mended, &self.mac) {
                return changed(seq);
            }
        }
        if keys.iter().all(|key| key.id != header.key) {
            let detail = format!("it is signed with key {}, not {}", header.key, keys[0].id);
            return DamageKind::WrongKey.at(seq, detail);
        }
        if header.seq != seq {
            return another_in_its_place(seq, header);
        }
        changed(seq)
    }
}

fn changed(seq: Seq) -> LogError {
    DamageKind::Changed.at(seq, "its bytes do not match its MAC")
}

pub(crate) fn no_header(seq: Seq) -> LogError {
    DamageKind::Changed.at(seq, "it has no record's header")
}

fn another_in_its_place(seq: Seq, found: Header) -> LogError {
    DamageKind::Reordered.at(seq, format!("record {} is in its place", found.seq))
}
