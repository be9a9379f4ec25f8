//! A log as one stream: its checkpoint, its records and, in a backup, the files that go with them.

use std::io::{self, Read, Write};

use talon_domain::{LogId, Seq};

use crate::chain::{Announced, Follower};
use crate::tree::Hash;
use crate::{
    Checkpoint, Damage, DamageKind, Head, LogError, Part, Record, SigningKey, Verified,
    VerifierKey, VerifierKeyIn,
};

const NAME: &[u8] = b"talon archive ";
const VERSION: &[u8] = b"1\n";
/// Above the largest sealed file.
const FRAME_BYTES_MAX: usize = 256 * 1024 * 1024;

const CHECKPOINT: u8 = b'C';
const CHAIN_KEYS: u8 = b'K';
const RECORD: u8 = b'R';
const FILE: u8 = b'F';
const END: u8 = b'E';

/// It lets a reader with no key name the frame that an accident changed.
fn checksum(kind: u8, payload: &[u8]) -> [u8; 4] {
    let hash = blake3::Hasher::new().update(&[kind]).update(payload).finalize();
    std::array::from_fn(|at| hash.as_bytes()[at])
}

pub struct ArchiveWriter<W> {
    output: W,
    files: u64,
}

impl<W: Write> ArchiveWriter<W> {
    /// `note` signs exactly the records that follow. `chain_keys` is empty if they never changed.
    pub fn start(mut output: W, note: &str, chain_keys: &[u8]) -> Result<Self, LogError> {
        output.write_all(&[NAME, VERSION].concat())?;
        let mut writer = Self { output, files: 0 };
        writer.frame(CHECKPOINT, note.as_bytes())?;
        writer.frame(CHAIN_KEYS, chain_keys).map(|()| writer)
    }

    fn frame(&mut self, kind: u8, payload: &[u8]) -> Result<(), LogError> {
        let parts =
            [&[kind][..], &(payload.len() as u32).to_be_bytes(), payload, &checksum(kind, payload)];
        Ok(parts.into_iter().try_for_each(|part| self.output.write_all(part))?)
    }

    pub fn record(&mut self, record: &Record) -> Result<(), LogError> {
        self.frame(RECORD, &record.stored)
    }

    pub fn file(&mut self, name: &str, bytes: &[u8]) -> Result<(), LogError> {
        self.files += 1;
        self.frame(FILE, &[name.as_bytes(), b"\0", bytes].concat())
    }

    pub fn end(mut self) -> Result<(), LogError> {
        self.frame(END, &self.files.to_be_bytes())?;
        Ok(self.output.flush()?)
    }
}

/// What an archive is held to, besides its own checkpoint.
#[derive(Default)]
pub struct Trust {
    pub key: Option<SigningKey>,
    pub verifier_key: Option<VerifierKey>,
    /// An earlier checkpoint that was kept elsewhere.
    pub kept: Option<String>,
}

pub enum Item {
    Record(Record),
    File(String, Vec<u8>),
    End(Box<Verified>),
}

pub struct Archive<R> {
    input: R,
    pub note: String,
    /// Wrapped by the operator's signing key.
    pub chain_keys: Vec<u8>,
    pub records: Seq,
    pub trust: Trust,
    follower: Follower,
    kept_root: Option<Hash>,
    /// So far. Only a backup has any.
    pub files: u64,
}

impl<R: Read> Archive<R> {
    pub fn open(mut input: R, verifier_key_in: VerifierKeyIn) -> Result<Self, LogError> {
        let mut start = Vec::new();
        input.by_ref().take((NAME.len() + VERSION.len()) as u64).read_to_end(&mut start)?;
        match start.strip_prefix(NAME) {
            Some(VERSION) => {}
            Some([b'1', b'\r']) => {
                return Err(LogError::NoArchive(
                    "the archive was copied as text, which changed it",
                ));
            }
            Some([b'1'..=b'9', _]) => {
                return Err(LogError::NoArchive(
                    "the archive has a newer format; use a newer Talon",
                ));
            }
            _ => {
                return Err(LogError::NoArchive(
                    "this is no archive of `talon log export` or `talon backup`",
                ));
            }
        }
        let head = Head::empty(LogId([0; 16]));
        let follower =
            Follower { head, key_version: 0, announced: Announced::default(), verifier_key_in };
        let (note, chain_keys, trust) = Default::default();
        let mut archive = Self {
            input,
            note,
            chain_keys,
            records: 0,
            trust,
            follower,
            kept_root: None,
            files: 0,
        };
        let ((CHECKPOINT, note), (CHAIN_KEYS, keys)) = (archive.frame()?, archive.frame()?) else {
            return Err(archive.damage(DamageKind::Changed, "it does not start with a checkpoint"));
        };
        (archive.note, archive.chain_keys) = (String::from_utf8_lossy(&note).into(), keys);
        archive.records = Checkpoint::unverified(&archive.note).map_or(0, |it| it.size);
        Ok(archive)
    }

    /// At the record that is due, if one is.
    fn damage(&self, kind: DamageKind, detail: impl Into<String>) -> LogError {
        kind.of(
            Part::Archive,
            Some(self.follower.head.seq() + 1).filter(|it| *it <= self.records),
            detail,
        )
    }

    fn bytes(&mut self, count: usize) -> Result<Vec<u8>, LogError> {
        let mut bytes = Vec::with_capacity(count.min(u16::MAX.into()));
        self.input.by_ref().take(count as u64).read_to_end(&mut bytes)?;
        let detail = || format!("it ends after {} records", self.follower.head.seq());
        if bytes.len() < count {
            Err(self.damage(DamageKind::CutShort, detail()))
        } else {
            Ok(bytes)
        }
    }

    fn frame(&mut self) -> Result<(u8, Vec<u8>), LogError> {
        let head = self.bytes(5)?;
        let length = u32::from_be_bytes(std::array::from_fn(|at| head[at + 1])) as usize;
        if length > FRAME_BYTES_MAX {
            return Err(self.damage(DamageKind::Changed, "its length is impossible"));
        }
        let mut payload = self.bytes(length + 4)?;
        if payload[length..] != checksum(head[0], &payload[..length]) {
            return Err(self.damage(DamageKind::Changed, "its bytes fail their checksum"));
        }
        payload.truncate(length);
        Ok((head[0], payload))
    }

    /// A record is checked as it comes if there is a key. Otherwise only the end vouches for it.
    pub fn next_item(&mut self) -> Result<Item, LogError> {
        self.read_item().map_err(|error| match error {
            LogError::Damaged(damage) if damage.part != Part::KeptCheckpoint => {
                let about = if damage.part == Part::Checkpoint { "its checkpoint: " } else { "" };
                LogError::Damaged(Damage {
                    part: Part::Archive,
                    detail: format!("{about}{}", damage.detail),
                    ..damage
                })
            }
            other => other,
        })
    }

    fn read_item(&mut self) -> Result<Item, LogError> {
        let (head, (kind, payload)) = (self.follower.head.seq(), self.frame()?);
        match kind {
            RECORD if head < self.records => {
                let record = match &self.trust.key {
                    Some(key) => {
                        Record::open(payload.into(), head + 1, &self.follower.head.mac, key)
                    }
                    None => Record::unchecked(&payload, head + 1),
                }?;
                self.follower.push(&record, |_, _| {})?;
                let kept = self.trust.kept.as_deref().and_then(Checkpoint::unverified);
                if kept.is_some_and(|it| it.size == record.seq) {
                    self.kept_root = Some(self.follower.head.tree.root());
                }
                Ok(Item::Record(record))
            }
            _ if head < self.records => {
                Err(self.damage(DamageKind::Missing, "the checkpoint signs it"))
            }
            FILE => {
                self.files += 1;
                let mut parts = payload.splitn(2, |byte| *byte == 0);
                let name = String::from_utf8_lossy(parts.next().unwrap_or_default()).into();
                Ok(Item::File(name, parts.next().unwrap_or_default().into()))
            }
            END if payload == self.files.to_be_bytes() => self.end().map(|it| Item::End(it.into())),
            _ => Err(self.damage(DamageKind::Changed, "a part is missing or out of place")),
        }
    }

    fn end(&mut self) -> Result<Verified, LogError> {
        if io::copy(&mut self.input.by_ref().take(1), &mut io::sink())? > 0 {
            return Err(self.damage(DamageKind::Changed, "bytes follow its end"));
        }
        let Follower { head, announced, .. } = &self.follower;
        let checkpoint = announced.check(&self.note, Some(head.tree.root()))?;
        let unsigned = |detail| self.damage(DamageKind::Changed, detail);
        if self.trust.verifier_key.as_ref().is_some_and(|key| key.open(&self.note).is_none()) {
            return Err(
                self.damage(DamageKind::WrongKey, "that verifier key did not sign its checkpoint")
            );
        }
        if let Some(kept) = &self.trust.kept {
            announced.check_kept(kept, self.kept_root, head.seq())?;
        }
        let verifier_key = announced.newest().ok_or_else(|| unsigned("it has no record"))?;
        Ok(Verified { head: head.clone(), checkpoint, verifier_key })
    }
}
