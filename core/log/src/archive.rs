//! A log as one stream: its checkpoint, its records and, in a backup, the files that go with them.
//!
//! After its first line an archive is a series of frames. Each is a kind, a length, a payload and a
//! checksum. In version 2 the frames are compressed together, as one gzip stream.

use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};

use flate2::Compression;
use flate2::read::MultiGzDecoder;
use flate2::write::GzEncoder;
use talon_domain::ids::Seq;

use crate::chain::ChainChecker;
use crate::tree::Hash;
use crate::{
    Checkpoint, Damage, DamageKind, LogError, Part, Record, SigningKey, Verified, VerifierKey,
    VerifierKeyIn,
};

const NAME: &[u8] = b"talon archive ";
const PLAIN_VERSION: &[u8] = b"1\n";
const COMPRESSED_VERSION: &[u8] = b"2\n";
/// Higher levels take much longer, and gain little on records.
const COMPRESSION: Compression = Compression::new(2);
const BUFFER_BYTES: usize = 64 * 1024;
/// This is above the largest sealed file.
const FRAME_BYTES_MAX: usize = 256 * 1024 * 1024;
const KIND_AND_LENGTH_BYTES: usize = 5;
const CHECKSUM_BYTES: usize = 4;

// These are the kinds of frame, in the order in which they come.
const CHECKPOINT: u8 = b'C';
const CHAIN_KEYS: u8 = b'K';
const RECORD: u8 = b'R';
const FILE: u8 = b'F';
const END: u8 = b'E';

struct Frame {
    kind: u8,
    payload: Vec<u8>,
}

/// The checksum lets a reader with no key name the frame that an accident changed.
fn checksum(kind: u8, payload: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let hash = blake3::Hasher::new().update(&[kind]).update(payload).finalize();
    std::array::from_fn(|at| hash.as_bytes()[at])
}

/// Writes an archive: first all records, then any files, then the end. An archive whose writer
/// never reached [`end`](Self::end) reads as cut short.
pub struct ArchiveWriter<W> {
    output: W,
    /// What this has compressed so far moves on to `output` after each frame.
    compressor: Option<BufWriter<GzEncoder<Vec<u8>>>>,
    files: u64,
}

impl<W: Write> ArchiveWriter<W> {
    /// `note` must sign exactly the records that follow. `chain_keys` is empty if they never changed.
    pub fn start(output: W, note: &str, chain_keys: &[u8]) -> Result<Self, LogError> {
        Self { output, compressor: None, files: 0 }.with_opening(PLAIN_VERSION, note, chain_keys)
    }

    /// Works as [`start`](Self::start), and compresses the frames.
    pub fn start_compressed(output: W, note: &str, chain_keys: &[u8]) -> Result<Self, LogError> {
        let encoder = GzEncoder::new(Vec::new(), COMPRESSION);
        let compressor = Some(BufWriter::with_capacity(BUFFER_BYTES, encoder));
        Self { output, compressor, files: 0 }.with_opening(COMPRESSED_VERSION, note, chain_keys)
    }

    fn with_opening(
        mut self,
        version: &[u8],
        note: &str,
        chain_keys: &[u8],
    ) -> Result<Self, LogError> {
        self.output.write_all(&[NAME, version].concat())?;
        self.write_frame(CHECKPOINT, note.as_bytes())?;
        self.write_frame(CHAIN_KEYS, chain_keys)?;
        Ok(self)
    }

    fn write_frame(&mut self, kind: u8, payload: &[u8]) -> Result<(), LogError> {
        let frames: &mut dyn Write = match &mut self.compressor {
            Some(compressor) => compressor,
            None => &mut self.output,
        };
        frames.write_all(&[kind])?;
        frames.write_all(&(payload.len() as u32).to_be_bytes())?;
        frames.write_all(payload)?;
        frames.write_all(&checksum(kind, payload))?;
        if let Some(compressor) = &mut self.compressor {
            let compressed = compressor.get_mut().get_mut();
            self.output.write_all(compressed)?;
            compressed.clear();
        }
        Ok(())
    }

    /// Adds the next record, byte for byte as it is stored.
    pub fn record(&mut self, record: &Record) -> Result<(), LogError> {
        self.write_frame(RECORD, &record.stored)
    }

    /// Adds a file, after the last record. Its name must hold no zero byte.
    pub fn file(&mut self, name: &str, bytes: &[u8]) -> Result<(), LogError> {
        self.files += 1;
        self.write_frame(FILE, &[name.as_bytes(), b"\0", bytes].concat())
    }

    /// Marks the archive as whole and flushes the output. Syncing it is left to the caller.
    pub fn end(mut self) -> Result<(), LogError> {
        self.write_frame(END, &self.files.to_be_bytes())?;
        if let Some(compressor) = self.compressor {
            let encoder = compressor.into_inner().map_err(io::Error::from)?;
            self.output.write_all(&encoder.finish()?)?;
        }
        Ok(self.output.flush()?)
    }
}

/// What an archive is held to, besides its own checkpoint.
#[derive(Default)]
pub struct Trust {
    /// With the chain's keys, each record's MAC is checked as it is read.
    pub key: Option<SigningKey>,
    /// A key that must have signed the archive's checkpoint.
    pub verifier_key: Option<VerifierKey>,
    /// An earlier checkpoint that was kept elsewhere.
    pub kept: Option<String>,
}

/// The next thing in an archive.
pub enum Item {
    /// The next record of the chain.
    Record(Record),
    /// A file of a backup, with its name. No signature covers it, so the name is not to be trusted.
    File(String, Vec<u8>),
    /// The archive is whole, and its records are those that its checkpoint signs.
    End(Box<Verified>),
}

/// Reads an archive from start to end, and verifies it on the way.
pub struct Archive<R> {
    input: FrameInput<R>,
    /// The archive's checkpoint. It has not been verified until [`Item::End`].
    pub note: String,
    /// The chain's later keys, wrapped by the operator's signing key. It is empty if there are none.
    pub chain_keys: Vec<u8>,
    /// How many records the checkpoint says that there are.
    pub records: Seq,
    /// Set this before reading the first item.
    pub trust: Trust,
    checker: ChainChecker,
    /// The tree's root at the size of the kept checkpoint, once the records have reached that.
    kept_root: Option<Hash>,
    /// How many files have been read so far. Only a backup has any.
    pub files: u64,
}

enum FrameInput<R> {
    Plain(R),
    Compressed(Box<BufReader<MultiGzDecoder<R>>>),
}

impl<R: Read> FrameInput<R> {
    fn after_first_line(mut input: R) -> Result<Self, LogError> {
        let mut line = Vec::new();
        input.by_ref().take((NAME.len() + PLAIN_VERSION.len()) as u64).read_to_end(&mut line)?;
        let problem = match line.strip_prefix(NAME) {
            Some(PLAIN_VERSION) => return Ok(Self::Plain(input)),
            Some(COMPRESSED_VERSION) => {
                let frames = BufReader::with_capacity(BUFFER_BYTES, MultiGzDecoder::new(input));
                return Ok(Self::Compressed(Box::new(frames)));
            }
            Some([b'1' | b'2', b'\r']) => "the archive was copied as text, which changed it",
            Some([b'1'..=b'9', _]) => "the archive has a newer format; use a newer Talon",
            _ => "this is no archive of `talon log export` or `talon backup`",
        };
        Err(LogError::NoArchive(problem))
    }
}

impl<R: Read> Read for FrameInput<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Plain(input) => input.read(buffer),
            Self::Compressed(input) => input.read(buffer),
        }
    }
}

/// Says that what is wrong is in the archive, unless it is a difference from the kept checkpoint.
fn in_the_archive(error: LogError) -> LogError {
    match error {
        LogError::Damaged(damage) if damage.part != Part::KeptCheckpoint => {
            let about = if damage.part == Part::Checkpoint { "its checkpoint: " } else { "" };
            let detail = format!("{about}{}", damage.detail);
            LogError::Damaged(Damage { part: Part::Archive, detail, ..damage })
        }
        other => other,
    }
}

impl<R: Read> Archive<R> {
    /// Reads up to the first record. Any other kind of file gives [`LogError::NoArchive`].
    pub fn open(input: R, verifier_key_in: VerifierKeyIn) -> Result<Self, LogError> {
        let mut archive = Self {
            input: FrameInput::after_first_line(input)?,
            note: String::new(),
            chain_keys: Vec::new(),
            records: 0,
            trust: Trust::default(),
            checker: ChainChecker::at_start(verifier_key_in),
            kept_root: None,
            files: 0,
        };
        let checkpoint = archive.read_frame()?;
        let chain_keys = archive.read_frame()?;
        if checkpoint.kind != CHECKPOINT || chain_keys.kind != CHAIN_KEYS {
            return Err(archive.damage(DamageKind::Changed, "it does not start with a checkpoint"));
        }
        archive.note = String::from_utf8_lossy(&checkpoint.payload).into();
        archive.chain_keys = chain_keys.payload;
        archive.records = Checkpoint::claimed_size(&archive.note);
        Ok(archive)
    }

    /// Gives the next record or file, or the end. A record is checked as it comes if there is a
    /// key. Otherwise only the end vouches for it.
    pub fn next_item(&mut self) -> Result<Item, LogError> {
        self.read_item().map_err(in_the_archive)
    }

    /// The record that must come next, if the checkpoint signs any more.
    fn due_record(&self) -> Option<Seq> {
        let next = self.checker.head.seq() + 1;
        (next <= self.records).then_some(next)
    }

    fn damage(&self, kind: DamageKind, detail: impl Into<String>) -> LogError {
        kind.of(Part::Archive, self.due_record(), detail)
    }

    fn cut_short(&self) -> LogError {
        self.damage(
            DamageKind::CutShort,
            format!("it ends after {} records", self.checker.head.seq()),
        )
    }

    /// Reads as many of these bytes as there are.
    fn read_up_to(&mut self, count: usize) -> Result<Vec<u8>, LogError> {
        // The count comes from the archive, so it does not get to reserve much memory.
        let mut bytes = Vec::with_capacity(count.min(u16::MAX.into()));
        let Err(error) = self.input.by_ref().take(count as u64).read_to_end(&mut bytes) else {
            return Ok(bytes);
        };
        // These two are how the decompressor reports damage.
        Err(match error.kind() {
            ErrorKind::UnexpectedEof => self.cut_short(),
            ErrorKind::InvalidInput => {
                self.damage(DamageKind::Changed, "its compressed bytes are damaged near here")
            }
            _ => error.into(),
        })
    }

    fn read_bytes(&mut self, count: usize) -> Result<Vec<u8>, LogError> {
        let bytes = self.read_up_to(count)?;
        if bytes.len() < count {
            return Err(self.cut_short());
        }
        Ok(bytes)
    }

    fn read_frame(&mut self) -> Result<Frame, LogError> {
        let start = self.read_bytes(KIND_AND_LENGTH_BYTES)?;
        let kind = start[0];
        let length = u32::from_be_bytes([start[1], start[2], start[3], start[4]]) as usize;
        if length > FRAME_BYTES_MAX {
            return Err(self.damage(DamageKind::Changed, "its length is impossible"));
        }
        let mut payload = self.read_bytes(length + CHECKSUM_BYTES)?;
        if payload[length..] != checksum(kind, &payload[..length]) {
            return Err(self.damage(DamageKind::Changed, "its bytes fail their checksum"));
        }
        payload.truncate(length);
        Ok(Frame { kind, payload })
    }

    fn read_item(&mut self) -> Result<Item, LogError> {
        let Frame { kind, payload } = self.read_frame()?;
        if let Some(seq) = self.due_record() {
            if kind != RECORD {
                return Err(self.damage(DamageKind::Missing, "the checkpoint signs it"));
            }
            return Ok(Item::Record(self.take_record(seq, payload)?));
        }
        match kind {
            FILE => Ok(self.take_file(&payload)),
            END if payload == self.files.to_be_bytes() => Ok(Item::End(Box::new(self.finish()?))),
            _ => Err(self.damage(DamageKind::Changed, "a part is missing or out of place")),
        }
    }

    fn take_record(&mut self, seq: Seq, stored: Vec<u8>) -> Result<Record, LogError> {
        let record = match &self.trust.key {
            Some(key) => Record::open(stored.into(), seq, &self.checker.head.mac, key)?,
            None => Record::unchecked(&stored, seq)?,
        };
        self.checker.push(&record, |_subtree, _hash| {})?;
        if self.trust.kept.as_deref().map(Checkpoint::claimed_size) == Some(seq) {
            self.kept_root = Some(self.checker.head.tree.root());
        }
        Ok(record)
    }

    fn take_file(&mut self, payload: &[u8]) -> Item {
        self.files += 1;
        let mut parts = payload.splitn(2, |byte| *byte == 0);
        let name = String::from_utf8_lossy(parts.next().unwrap_or_default());
        let bytes = parts.next().unwrap_or_default();
        Item::File(name.into(), bytes.into())
    }

    fn finish(&mut self) -> Result<Verified, LogError> {
        if !self.read_up_to(1)?.is_empty() {
            return Err(self.damage(DamageKind::Changed, "bytes follow its end"));
        }
        let ChainChecker { head, announced, .. } = &self.checker;
        let checkpoint = announced.check(&self.note, Some(head.tree.root()))?;
        if self.trust.verifier_key.as_ref().is_some_and(|key| key.open(&self.note).is_none()) {
            let detail = "that verifier key did not sign its checkpoint";
            return Err(self.damage(DamageKind::WrongKey, detail));
        }
        if let Some(kept) = &self.trust.kept {
            announced.check_kept(kept, self.kept_root, head.seq())?;
        }
        let Some(verifier_key) = announced.newest() else {
            return Err(self.damage(DamageKind::Changed, "it has no record"));
        };
        Ok(Verified { head: head.clone(), checkpoint, verifier_key })
    }
}
