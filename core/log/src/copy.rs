//! A private copy of a store. fjall has no read-only mode and repairs what it opens, so whatever
//! must leave the evidence as it is opens a copy.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{io, panic};

use tempfile::TempDir;
use walkdir::WalkDir;

use crate::store::journals;
use crate::{LogError, Store, View};

pub struct PrivateCopy {
    original: PathBuf,
    dir: TempDir,
}

impl PrivateCopy {
    /// The copy is made under `scratch`, and removed when this is dropped.
    pub fn of(store: &Path, scratch: &Path) -> Result<Self, LogError> {
        let dir = TempDir::new_in(scratch).map_err(LogError::io(scratch))?;
        let copy = Self { original: store.to_owned(), dir };
        copy.fill(u64::MAX).map_err(LogError::io(store))?;
        Ok(copy)
    }

    pub fn path(&self) -> PathBuf {
        self.dir.path().join("store")
    }

    /// Takes at most `journal_bytes` of the journals. They go first: one that a running server
    /// deletes meanwhile has been flushed to tables, which the walk then finds.
    fn fill(&self, mut journal_bytes: u64) -> io::Result<()> {
        let target =
            |file: &Path| self.path().join(file.strip_prefix(&self.original).unwrap_or(file));
        if self.path().exists() {
            fs::remove_dir_all(self.path())?;
        }
        fs::create_dir(self.path())?;
        if !self.original.exists() {
            return Ok(());
        }
        for journal in journals(&self.original) {
            let mut part = io::Read::take(File::open(&journal)?, journal_bytes);
            journal_bytes -= io::copy(&mut part, &mut File::create(target(&journal))?)?;
        }
        for found in WalkDir::new(&self.original).min_depth(1) {
            let found = found?;
            let (from, to) = (found.path(), target(found.path()));
            // Tables are never changed in place, so a link is as good as a copy.
            let is_table = from.parent().is_some_and(|dir| dir.ends_with("tables"));
            if found.file_type().is_dir() {
                fs::create_dir(to)?;
            } else if from.extension().is_none_or(|extension| extension != "jnl")
                && !(is_table && fs::hard_link(from, &to).is_ok())
            {
                fs::copy(from, to)?;
            }
        }
        Ok(())
    }

    pub(crate) fn journal_bytes(&self) -> u64 {
        journals(&self.original).iter().flat_map(fs::metadata).map(|file| file.len()).sum()
    }

    /// Opens the copy with no background work. Damaged files can make fjall panic.
    pub(crate) fn open(&self) -> Result<Store, LogError> {
        let path = self.path();
        let opened = panic::catch_unwind(|| Store::open_with_workers(&path, 0));
        opened.unwrap_or_else(|_| Err(LogError::Store("its files cannot be read".into())))
    }

    /// As much of a damaged store as opens.
    pub fn salvage(&self) -> Option<View> {
        self.open().ok().or_else(|| self.open_undamaged_part()).map(|store| store.view())
    }

    /// For a store that does not open: the longest start of its journals that does, if any.
    /// fjall says that a checksum failed but not where, and this finds the place.
    pub(crate) fn open_undamaged_part(&self) -> Option<Store> {
        let open = |journal_bytes| self.fill(journal_bytes).ok().and_then(|()| self.open().ok());
        drop(open(0)?);
        let (mut good, mut bad) = (0, self.journal_bytes());
        while bad - good > 1 {
            let middle = good.midpoint(bad);
            *(if open(middle).is_some() { &mut good } else { &mut bad }) = middle;
        }
        open(good)
    }
}
