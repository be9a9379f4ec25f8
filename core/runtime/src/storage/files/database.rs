//! Files as rows in PostgreSQL, which any node may write at any time.

use std::path::{Path, PathBuf};
use std::time::Duration;

use talon_log::{Database, LogError};

use super::store::{FileListing, FileStore, StoredFile};

/// No node takes this long from sealing a file to logging its event.
const GRACE: Duration = Duration::from_secs(600);

pub(crate) struct DatabaseFiles {
    pub(crate) database: Database,
    /// This node's data directory. A row is named by its file's path below it.
    pub(crate) data_dir: PathBuf,
}

impl DatabaseFiles {
    fn row_name(&self, path: &Path) -> String {
        path.strip_prefix(&self.data_dir).unwrap_or(path).to_string_lossy().into()
    }
}

impl FileStore for DatabaseFiles {
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, LogError> {
        self.database.file(self.row_name(path))
    }

    fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), LogError> {
        self.database.write_file(self.row_name(path), bytes)
    }

    fn swap(&self, path: &Path, old: Option<Vec<u8>>, new: Vec<u8>) -> Result<bool, LogError> {
        self.database.swap_file(self.row_name(path), old, new)
    }

    fn create_or_replace(&self, path: &Path, bytes: Vec<u8>) -> Result<bool, LogError> {
        let is_new = self.swap(path, None, bytes.clone())?;
        if !is_new {
            self.write(path, bytes)?;
        }
        Ok(is_new)
    }

    fn take_back(&self, path: &Path, bytes: Vec<u8>) -> Result<(), LogError> {
        self.database.remove_unchanged_file(self.row_name(path), bytes)
    }

    fn remove(&self, path: &Path) -> Result<(), LogError> {
        self.database.remove_files(self.row_name(path), Duration::ZERO)
    }

    fn remove_unnamed(&self, path: &Path) -> Result<(), LogError> {
        self.database.remove_files(self.row_name(path), GRACE)
    }

    fn grace(&self) -> Option<Duration> {
        Some(GRACE)
    }

    fn list(&self, dir: &Path) -> FileListing {
        let data_dir = self.data_dir.clone();
        let files = self.database.files(self.row_name(dir)).map(move |row| {
            let (name, age) = row?;
            Ok(StoredFile { path: data_dir.join(name), age })
        });
        Box::new(files)
    }
}
