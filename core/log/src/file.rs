//! Small files beside the store, written so that a crash leaves the old one or the new one.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use crate::LogError;

/// The file is readable by its owner alone, and on disk when this returns.
pub fn write_durably(path: &Path, bytes: &[u8]) -> Result<(), LogError> {
    let write = || -> io::Result<()> {
        let dir = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        File::open(dir)?.sync_all()
    };
    write().map_err(LogError::io(path))
}

/// Makes a directory for its owner alone, durably, if it is not there.
pub fn create_private_dir(path: &Path) -> Result<(), LogError> {
    if path.is_dir() {
        return Ok(());
    }
    path.parent().filter(|parent| *parent != Path::new("")).map_or(Ok(()), create_private_dir)?;
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.and_then(|()| File::open(path.join(".."))?.sync_all()).map_err(LogError::io(path))
}
