//! Files on this machine's disk. Only the process that has locked the data directory writes them.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::Path;
use std::time::Duration;

use talon_log::{LogError, create_private_dir, write_durably};
use walkdir::{DirEntry, WalkDir};

use super::store::{FileListing, FileStore, StoredFile};

pub(crate) struct DirectoryFiles;

impl FileStore for DirectoryFiles {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, LogError> {
        read_if_present(path)
    }

    fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), LogError> {
        if let Some(dir) = path.parent() {
            create_private_dir(dir)?;
        }
        write_durably(path, &bytes)
    }

    fn swap(&self, path: &Path, _old: Option<Vec<u8>>, new: Vec<u8>) -> Result<bool, LogError> {
        match write_durably(path, &new) {
            Ok(()) => Ok(true),
            Err(_) if path.parent().is_some_and(|dir| !dir.exists()) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn create_or_replace(&self, path: &Path, bytes: Vec<u8>) -> Result<bool, LogError> {
        let is_new = !path.exists();
        self.write(path, bytes)?;
        Ok(is_new)
    }

    fn take_back(&self, path: &Path, _bytes: Vec<u8>) -> Result<(), LogError> {
        self.remove(path)?;
        if let Some(dir) = path.parent() {
            // This fails, as it should, if the directory holds anything else.
            fs::remove_dir(dir).ok();
        }
        Ok(())
    }

    fn remove(&self, path: &Path) -> Result<(), LogError> {
        match remove_durably(path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(LogError::io(path)(error)),
            _ => Ok(()),
        }
    }

    fn remove_unnamed(&self, path: &Path) -> Result<(), LogError> {
        self.remove(path)
    }

    fn grace(&self) -> Option<Duration> {
        None
    }

    fn list(&self, dir: &Path) -> FileListing {
        let dir = dir.to_owned();
        let files = WalkDir::new(&dir).into_iter().filter_map(move |entry| match listed(entry) {
            Ok(file) => file.map(Ok),
            // The directory was never made, or the file has just been erased.
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => Some(Err(LogError::io(&dir)(error))),
        });
        Box::new(files)
    }
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, LogError> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(LogError::io(path)(error)),
    }
}

fn remove_durably(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        fs::remove_dir_all(path)?;
    } else {
        fs::remove_file(path)?;
    }
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// Gives `None` for a directory.
fn listed(entry: Result<DirEntry, walkdir::Error>) -> io::Result<Option<StoredFile>> {
    let entry = entry?;
    if !entry.file_type().is_file() {
        return Ok(None);
    }
    let age = entry.metadata()?.modified()?.elapsed().unwrap_or_default();
    Ok(Some(StoredFile { path: entry.into_path(), age }))
}
