//! A private copy of a store. fjall has no read-only mode and repairs what it opens, so whatever
//! must leave the evidence as it is opens a copy.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::panic;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::store::journals;
use crate::{DiskReserve, LogError, Store, View};

/// A journal is copied in pieces of this size, with a look at the free space before each.
const PIECE_BYTES: usize = 256 * 1024;
/// The unit in which a file's metadata counts the space that it takes.
const BLOCK_BYTES: u64 = 512;

/// A copy of a store that can be opened without any change to the original, even beside a running
/// server. Its files are removed when this is dropped.
pub struct PrivateCopy {
    original: PathBuf,
    dir: TempDir,
    reserve: DiskReserve,
    /// The length of the original's journals when they were copied.
    journal_bytes: u64,
}

impl PrivateCopy {
    /// Makes the copy under `scratch`. A store that does not exist gives an empty copy.
    pub fn of(store: &Path, scratch: &Path) -> Result<Self, LogError> {
        Self::leaving(store, scratch, DiskReserve::NONE)
    }

    /// Works as [`of`](Self::of), but fails before it would take any of the reserve.
    pub fn leaving(store: &Path, scratch: &Path, reserve: DiskReserve) -> Result<Self, LogError> {
        let dir = TempDir::new_in(scratch).map_err(LogError::io(scratch))?;
        let mut copy = Self { original: store.to_owned(), dir, reserve, journal_bytes: 0 };
        copy.journal_bytes = copy.fill(u64::MAX)?;
        Ok(copy)
    }

    /// The copy's directory, which [`Store::open`] takes.
    pub fn path(&self) -> PathBuf {
        self.dir.path().join("store")
    }

    pub(crate) fn original(&self) -> &Path {
        &self.original
    }

    pub(crate) fn journal_bytes(&self) -> u64 {
        self.journal_bytes
    }

    fn target_of(&self, file: &Path) -> PathBuf {
        self.path().join(file.strip_prefix(&self.original).unwrap_or(file))
    }

    fn check_room(&self, needed_bytes: u64) -> Result<(), LogError> {
        self.reserve.check_room(self.dir.path(), needed_bytes)
    }

    /// Makes the copy anew, with at most this much of the journals. Returns how much it took.
    fn fill(&self, journal_bytes_max: u64) -> Result<u64, LogError> {
        let path = self.path();
        if path.exists() {
            fs::remove_dir_all(&path).map_err(LogError::io(&path))?;
        }
        fs::create_dir(&path).map_err(LogError::io(&path))?;
        if !self.original.try_exists().map_err(LogError::io(&self.original))? {
            return Ok(0);
        }
        // The journals go first. If a running server deletes one meanwhile, it has been flushed to
        // tables, which the next step then finds.
        let journal_bytes = self.copy_journals(journal_bytes_max)?;
        self.copy_other_files()?;
        Ok(journal_bytes)
    }

    fn copy_journals(&self, bytes_max: u64) -> Result<u64, LogError> {
        let journals = journals(&self.original)?;
        let mut needed_bytes = 0;
        for journal in &journals {
            let metadata = journal.metadata().map_err(LogError::io(journal))?;
            needed_bytes += metadata.len().min(metadata.blocks() * BLOCK_BYTES);
        }
        self.check_room(needed_bytes.min(bytes_max))?;

        let mut copied_bytes = 0;
        for journal in &journals {
            copied_bytes += self.copy_journal(journal, bytes_max - copied_bytes)?;
        }
        Ok(copied_bytes)
    }

    /// A journal starts as 64 MiB of zeros that take no space. They take none in the copy either.
    fn copy_journal(&self, journal: &Path, bytes_max: u64) -> Result<u64, LogError> {
        let target = self.target_of(journal);
        let mut input = File::open(journal).map_err(LogError::io(journal))?.take(bytes_max);
        let output = File::create(&target).map_err(LogError::io(&target))?;
        let zeros = vec![0; PIECE_BYTES];
        let mut buffer = zeros.clone();
        let mut copied_bytes = 0;
        loop {
            let length = input.read(&mut buffer).map_err(LogError::io(journal))?;
            if length == 0 {
                output.set_len(copied_bytes).map_err(LogError::io(&target))?;
                return Ok(copied_bytes);
            }
            let piece = &buffer[..length];
            if piece != &zeros[..length] {
                self.check_room(length as u64)?;
                output.write_all_at(piece, copied_bytes).map_err(LogError::io(&target))?;
            }
            copied_bytes += length as u64;
        }
    }

    fn copy_other_files(&self) -> Result<(), LogError> {
        for entry in WalkDir::new(&self.original).min_depth(1) {
            let entry = entry.map_err(cause_of).map_err(LogError::io(&self.original))?;
            let source = entry.path();
            let target = self.target_of(source);
            if entry.file_type().is_dir() {
                fs::create_dir(&target).map_err(LogError::io(&target))?;
                continue;
            }
            if source.extension().is_some_and(|extension| extension == "jnl") {
                continue;
            }
            // Tables are never changed in place, so a link is as good as a copy. Where no link can
            // be made, as on another disk, the table is copied like any other file.
            let is_table = source.parent().is_some_and(|dir| dir.ends_with("tables"));
            if is_table && fs::hard_link(source, &target).is_ok() {
                continue;
            }
            self.check_room(source.metadata().map_err(LogError::io(source))?.len())?;
            fs::copy(source, &target).map_err(LogError::io(source))?;
        }
        Ok(())
    }

    /// Opens the copy with no background work. Damaged files can make fjall panic.
    pub(crate) fn open(&self) -> Result<Store, LogError> {
        let path = self.path();
        let opened = panic::catch_unwind(|| Store::open_with_workers(&path, 0));
        opened.unwrap_or_else(|_| Err(LogError::Store("its files cannot be read".into())))
    }

    /// Gives `None` if the files are damaged. Any other failure says nothing about them, and is an error.
    pub(crate) fn open_unless_damaged(&self) -> Result<Option<Store>, LogError> {
        match self.open() {
            Ok(store) => Ok(Some(store)),
            Err(error) if error.is_about_stored_bytes() => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Gives as much of a damaged store as opens, or `None` if none of it does. It fails if it
    /// cannot tell, for example because the disk is full.
    pub fn try_salvage(&self) -> Result<Option<View>, LogError> {
        let store = match self.open_unless_damaged()? {
            Some(whole) => Some(whole),
            None => self.open_undamaged_part()?,
        };
        Ok(store.map(|store| store.view()))
    }

    /// Opens a damaged store with the longest start of its journals that works, if any does.
    /// fjall says that a checksum failed but not where, and this finds the place.
    pub(crate) fn open_undamaged_part(&self) -> Result<Option<Store>, LogError> {
        let open_first = |journal_bytes| {
            self.fill(journal_bytes)?;
            self.open_unless_damaged()
        };
        if open_first(0)?.is_none() {
            return Ok(None);
        }
        let mut good = 0;
        let mut bad = self.journal_bytes;
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            if open_first(middle)?.is_some() {
                good = middle;
            } else {
                bad = middle;
            }
        }
        open_first(good)
    }
}

/// Gives the system's own error, which the message of a walk's error leaves out.
fn cause_of(error: walkdir::Error) -> io::Error {
    error.into_io_error().unwrap_or_else(|| io::Error::other("its links form a loop"))
}
