//! The layout of the data directory, and who may use it when.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use talon_log::{LogError, create_private_dir};
use tempfile::TempDir;

use crate::Fault;

const SCRATCH_PREFIX: &str = ".scratch-";
/// What `sockaddr_un` holds on every Unix.
const SOCKET_PATH_BYTES_MAX: usize = 103;

#[derive(Debug, Clone)]
pub struct DataDir(PathBuf);

/// Held on the directory itself, so that a reader creates no file. `None` if there is no directory.
#[derive(Debug)]
pub struct Lock(Option<File>);

impl Lock {
    pub(crate) fn release(self) {
        drop(self.0);
    }
}

/// A directory for private copies. Its lock tells it from one that a crash left behind.
pub(crate) struct Scratch {
    dir: TempDir,
    _lock: File,
}

impl Scratch {
    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }
}

impl DataDir {
    pub fn new(path: &Path) -> Self {
        Self(path.to_owned())
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.0.join("store")
    }

    pub(crate) fn checkpoint(&self) -> PathBuf {
        self.0.join("checkpoint")
    }

    pub(crate) fn keyring(&self) -> PathBuf {
        self.0.join("keyring")
    }

    pub(crate) fn sealed(&self) -> PathBuf {
        self.0.join("sealed")
    }

    pub fn keys(&self) -> PathBuf {
        self.0.join("keys")
    }

    pub(crate) fn key_file(&self, name: &str) -> PathBuf {
        self.keys().join(format!("{name}.key"))
    }

    pub(crate) fn chain_keys(&self) -> PathBuf {
        self.0.join("chain")
    }

    /// Empty if they were never rotated.
    pub(crate) fn read_chain_keys(&self) -> Result<Vec<u8>, LogError> {
        Ok(read_if_present(&self.chain_keys())?.unwrap_or_default())
    }

    pub(crate) fn require_log(&self) -> Result<(), Fault> {
        self.has_log().then_some(()).ok_or_else(|| Fault::NoLog(self.0.clone()))
    }

    pub fn has_log(&self) -> bool {
        self.checkpoint().exists() || self.store().exists()
    }

    /// Changes whenever the log has grown or been opened.
    pub fn checkpoint_time(&self) -> Option<std::time::SystemTime> {
        self.checkpoint().metadata().and_then(|file| file.modified()).ok()
    }

    /// The path of a running server's socket. A long one goes through the open directory, which
    /// must stay open while the path is in use.
    pub fn socket(&self) -> (PathBuf, Option<File>) {
        let direct = self.0.join("talon.sock");
        let too_long = direct.as_os_str().len() > SOCKET_PATH_BYTES_MAX;
        let dir = too_long.then(|| File::open(&self.0).ok()).flatten();
        let short = |dir: &File| format!("/proc/self/fd/{}/talon.sock", dir.as_raw_fd()).into();
        (dir.as_ref().map_or(direct, short), dir)
    }

    /// `None` while another process holds it. A writer holds it alone, and makes the directory.
    pub fn try_lock(&self, to_write: bool) -> Result<Option<Lock>, Fault> {
        if to_write {
            create_private_dir(&self.0)?;
        }
        let dir = match File::open(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(Lock(None))),
            dir => dir.map_err(LogError::io(&self.0))?,
        };
        match if to_write { dir.try_lock() } else { dir.try_lock_shared() } {
            Ok(()) => Ok(Some(Lock(Some(dir)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(LogError::io(&self.0)(error).into()),
        }
    }

    /// Beside the store if that can be written, where a copy of a table is only a link.
    pub(crate) fn scratch(&self) -> Result<Scratch, LogError> {
        let made = TempDir::with_prefix_in(SCRATCH_PREFIX, &self.0).or_else(|_| TempDir::new());
        let locked = made.and_then(|dir| {
            let lock = File::open(dir.path())?;
            lock.lock().map(|()| Scratch { dir, _lock: lock })
        });
        locked.map_err(LogError::io(&self.0))
    }

    pub(crate) fn remove_abandoned_scratch(&self) {
        for found in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let is_scratch = found.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
            if is_scratch && File::open(found.path()).is_ok_and(|dir| dir.try_lock().is_ok()) {
                fs::remove_dir_all(found.path()).ok();
            }
        }
    }

    pub(crate) fn read_checkpoint(&self) -> Result<Option<String>, LogError> {
        let note = read_if_present(&self.checkpoint())?;
        Ok(note.map(|note| String::from_utf8_lossy(&note).into_owned()))
    }
}

pub(crate) fn read_if_present(path: &Path) -> Result<Option<Vec<u8>>, LogError> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => bytes.map(Some).map_err(LogError::io(path)),
    }
}
