//! The layout of the data directory, and who may use it when.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use talon_config::Installation;
use talon_domain::Digest;
use talon_log::{Checkpoint, Database, write_durably};
use talon_log::{LogError, create_private_dir};
use tempfile::TempDir;

use crate::Fault;
use crate::random;

const SCRATCH_PREFIX: &str = ".scratch-";
/// What `sockaddr_un` holds on every Unix.
const SOCKET_PATH_BYTES_MAX: usize = 103;

#[derive(Clone)]
pub struct DataDir {
    path: PathBuf,
    /// Of a shared log. It holds the records, the keyring and the sealed files.
    pub(crate) database: Option<Database>,
}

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
    fn locking(dir: TempDir) -> Result<Self, LogError> {
        let lock = File::open(dir.path()).map_err(LogError::io(dir.path()))?;
        lock.lock().map_err(LogError::io(dir.path()))?;
        Ok(Self { dir, _lock: lock })
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }
}

impl DataDir {
    /// The directory alone, whether or not its log is shared.
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), database: None }
    }

    pub(crate) fn with_database(installation: &Installation) -> Result<Self, LogError> {
        let open =
            |url: &SecretString| Database::open(url.expose_secret(), Digest(random()).to_string());
        Ok(Self {
            database: installation.postgres_url.as_ref().map(open).transpose()?,
            ..Self::new(&installation.data_dir)
        })
    }

    /// Refuses to take a copy for a log of its own or the other way round, which would fork the log.
    /// It also refuses a directory that is only partly restored or moved.
    pub(crate) fn of(installation: &Installation) -> Result<Self, Fault> {
        let dir = Self::with_database(installation)?;
        dir.require_whole()?;
        let (path, is_copy) = (dir.path.display(), dir.copy_mark().exists());
        let message = match &dir.database {
            None if is_copy => format!(
                "{path} holds a copy of a log in PostgreSQL; set log.postgres_url or TALON_POSTGRES_URL"
            ),
            Some(_) if dir.has_log() && !is_copy => format!(
                "{path} has a log of its own; run `talon log migrate --to postgres`, or leave log.postgres_url out"
            ),
            _ => return Ok(dir),
        };
        Err(Fault::refused(message))
    }

    /// Fails while a command that changes the directory in several steps has done only some.
    pub(crate) fn require_whole(&self) -> Result<(), Fault> {
        self.require_no_replacement()?;
        self.require_no_move()
    }

    /// It is there while the store is a copy, and holds a name for this directory.
    pub(crate) fn copy_mark(&self) -> PathBuf {
        self.path.join("copy")
    }

    pub(crate) fn mark_as_copy(&self) -> Result<(), LogError> {
        if self.copy_mark().exists() {
            Ok(())
        } else {
            write_durably(&self.copy_mark(), Digest(random()).to_string().as_bytes())
        }
    }

    /// In the directory, or in the database.
    pub(crate) fn holds_log(&self) -> Result<bool, LogError> {
        let Some(database) = &self.database else { return Ok(self.has_log()) };
        let signed_records = self.checkpoint_size()?;
        let head = database.head()?;
        head.in_place()?;
        head.reaches(signed_records)?;
        Ok(head.seq > 0)
    }

    /// A node's copy of the wrapped keys, with which its records verify whatever the database loses.
    pub(crate) fn spare_keys(&self) -> Self {
        Self::new(&self.path.join("spare"))
    }

    /// The keyring and the chain's keys.
    pub(crate) fn copy_keys_to(&self, other: &Self) -> Result<(), LogError> {
        for part in [Self::keyring, Self::chain_keys] {
            self.read(&part(self))?.map(|it| other.write(&part(other), it)).transpose()?;
        }
        Ok(())
    }

    fn checkpoint_size(&self) -> Result<u64, LogError> {
        let checkpoint = self.read_checkpoint()?.as_deref().and_then(Checkpoint::unverified);
        Ok(checkpoint.map_or(0, |checkpoint| checkpoint.size))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    pub(crate) fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub(crate) fn keyring(&self) -> PathBuf {
        self.path.join("keyring")
    }

    pub(crate) fn sealed(&self) -> PathBuf {
        self.path.join("sealed")
    }

    pub fn keys(&self) -> PathBuf {
        self.path.join("keys")
    }

    pub(crate) fn key_file(&self, name: &str) -> PathBuf {
        self.keys().join(format!("{name}.key"))
    }

    pub(crate) fn chain_keys(&self) -> PathBuf {
        self.path.join("chain")
    }

    /// Empty if they were never rotated.
    pub(crate) fn read_chain_keys(&self) -> Result<Vec<u8>, LogError> {
        Ok(self.read(&self.chain_keys())?.unwrap_or_default())
    }

    pub(crate) fn require_log(&self) -> Result<(), Fault> {
        self.holds_log()?.then_some(()).ok_or_else(|| Fault::NoLog(self.path.clone()))
    }

    /// Also true while a restore has the log only partly in place.
    pub fn has_log(&self) -> bool {
        self.checkpoint().exists() || self.store().exists() || self.replacement_plan().exists()
    }

    /// Changes whenever the log has grown or been opened.
    pub fn checkpoint_time(&self) -> Option<std::time::SystemTime> {
        self.checkpoint().metadata().and_then(|file| file.modified()).ok()
    }

    /// The path of a running server's socket. A long one goes through the open directory, which
    /// must stay open while the path is in use.
    pub fn socket(&self) -> (PathBuf, Option<File>) {
        let direct = self.path.join("talon.sock");
        let too_long = direct.as_os_str().len() > SOCKET_PATH_BYTES_MAX;
        let dir = too_long.then(|| File::open(&self.path).ok()).flatten();
        let short = |dir: &File| format!("/proc/self/fd/{}/talon.sock", dir.as_raw_fd()).into();
        (dir.as_ref().map_or(direct, short), dir)
    }

    /// `None` while another process holds it. A writer holds it alone, and makes the directory.
    pub fn try_lock(&self, to_write: bool) -> Result<Option<Lock>, Fault> {
        if to_write {
            create_private_dir(&self.path)?;
        }
        let dir = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(Lock(None))),
            dir => dir.map_err(LogError::io(&self.path))?,
        };
        match if to_write { dir.try_lock() } else { dir.try_lock_shared() } {
            Ok(()) => Ok(Some(Lock(Some(dir)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(LogError::io(&self.path)(error).into()),
        }
    }

    /// Beside the store if that can be written, where a copy of a table is only a link.
    pub(crate) fn scratch(&self) -> Result<Scratch, LogError> {
        let made = match TempDir::with_prefix_in(SCRATCH_PREFIX, &self.path) {
            // A full disk is no reason to go elsewhere: the whole store would be copied there,
            // and that place may be memory.
            Err(error) if error.kind() != ErrorKind::StorageFull => TempDir::new(),
            made => made,
        };
        Scratch::locking(made.map_err(LogError::io(&self.path))?)
    }

    /// For files that will be renamed into the data directory.
    pub(crate) fn scratch_inside(&self) -> Result<Scratch, LogError> {
        let made = TempDir::with_prefix_in(SCRATCH_PREFIX, &self.path);
        Scratch::locking(made.map_err(LogError::io(&self.path))?)
    }

    /// Errors are dropped, since what stays behind only takes space, and is tried again next time.
    pub(crate) fn remove_abandoned_scratch(&self) {
        for found in fs::read_dir(&self.path).into_iter().flatten().flatten() {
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
