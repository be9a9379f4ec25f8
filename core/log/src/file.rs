//! Small files beside the store, written so that a crash leaves the old one or the new one.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::LogError;

/// Writes or replaces a whole file. It is readable by its owner alone, and on disk when this
/// returns. A crash leaves either the old content or the new.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), LogError> {
    replace_and_sync(path, bytes).map_err(LogError::io(path))
}

fn replace_and_sync(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let dir = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(dir)?.sync_all()
}

/// Makes a directory and any missing parents, durably and for their owner alone. A directory that
/// exists is left as it is.
pub fn create_private_dir(path: &Path) -> Result<(), LogError> {
    if path.is_dir() {
        return Ok(());
    }
    if let Some(parent) = path.parent()
        && parent != Path::new("")
    {
        create_private_dir(parent)?;
    }
    create_and_sync(path).map_err(LogError::io(path))
}

fn create_and_sync(dir: &Path) -> io::Result<()> {
    // Being recursive, this succeeds if another process has just made the directory.
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    File::open(dir.join(".."))?.sync_all()
}
