//! What Talon needs of a place that keeps files.

use std::path::{Path, PathBuf};
use std::time::Duration;

use talon_log::LogError;

pub(crate) struct StoredFile {
    pub(crate) path: PathBuf,
    /// How long ago it was last written.
    pub(crate) age: Duration,
}

pub(crate) type FileListing = Box<dyn Iterator<Item = Result<StoredFile, LogError>> + Send>;

/// Files by their paths in the data directory. A change is durable when its method returns.
pub(crate) trait FileStore: Send + Sync {
    /// Gives `None` if there is no such file.
    fn read(&self, path: &Path) -> Result<Option<Vec<u8>>, LogError>;

    fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<(), LogError>;

    /// Writes a file that was read as `old`, and says whether it did. It does not if another node has
    /// changed the file since. It makes no directory, so it brings nothing erased back.
    fn swap(&self, path: &Path, old: Option<Vec<u8>>, new: Vec<u8>) -> Result<bool, LogError>;

    /// Writes a file, and says whether there was none before.
    fn create_or_replace(&self, path: &Path, bytes: Vec<u8>) -> Result<bool, LogError>;

    /// Removes a file that was written with these bytes, unless another node has written it since.
    fn take_back(&self, path: &Path, bytes: Vec<u8>) -> Result<(), LogError>;

    /// Removes a file, or a directory with all that it holds. It is no error if there is none.
    fn remove(&self, path: &Path) -> Result<(), LogError>;

    /// Removes a file that no event names, unless it is younger than [`grace`](Self::grace).
    fn remove_unnamed(&self, path: &Path) -> Result<(), LogError>;

    /// How long another node may take from writing a file to logging the event that names it. It is
    /// `None` if no other node writes here.
    fn grace(&self) -> Option<Duration>;

    /// Lists all files below a directory. Those of one directory come together.
    fn list(&self, dir: &Path) -> FileListing;
}
