//! The layout of the data directory, and who may use it when.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use secrecy::ExposeSecret;
use talon_config::{Installation, Sources};
use talon_domain::custody::Repair;
use talon_domain::ids::Digest;
use talon_domain::time::Timestamp;
use talon_log::{Checkpoint, Database, DiskReserve, LogError, create_private_dir, write_durably};
use tempfile::TempDir;

use super::files::database::DatabaseFiles;
use super::files::directory::{DirectoryFiles, read_if_present};
use super::files::store::FileStore;
use crate::error::Fault;
use crate::support::random;

const SCRATCH_PREFIX: &str = ".scratch-";
/// This is what `sockaddr_un` holds on every Unix.
const SOCKET_PATH_BYTES_MAX: usize = 103;
/// A command assumes this reserve if it cannot read the configuration. It is the setting's default.
pub(crate) const ASSUMED_RESERVE_BYTES: u64 = 256 * 1024 * 1024;

/// A kind of sealed content. Each has a folder of its own.
#[derive(Clone, Copy)]
pub(crate) enum SealedKind {
    Secrets,
    Settings,
    /// The content of operations and of runs.
    Operations,
    /// The values behind the pseudonyms in the replies to operations.
    Pseudonyms,
    /// The names behind opaque ids, and the identity provider's tokens for people.
    People,
    /// The admin key that all nodes of a shared log take.
    AdminKey,
    /// What one node remembers of its own configuration files.
    Node,
}

impl SealedKind {
    /// The kinds that are the installation's and no node's own, and so go wherever the log goes.
    pub(crate) const KEPT_WITH_THE_LOG: [Self; 5] =
        [Self::Secrets, Self::Settings, Self::Operations, Self::Pseudonyms, Self::People];

    fn folder(self) -> &'static str {
        match self {
            Self::Secrets => "secrets",
            Self::Settings => "settings",
            Self::Operations => "operations",
            Self::Pseudonyms => "pseudonyms",
            Self::People => "people",
            Self::AdminKey => "admin",
            Self::Node => "node",
        }
    }
}

/// An installation's data directory. Making one touches no file.
#[derive(Clone)]
pub struct DataDir {
    path: PathBuf,
    files: Arc<dyn FileStore>,
    database: Option<Database>,
}

/// The lock on a data directory, which is released when this is dropped.
///
/// It is held on the directory itself, so that a reader creates no file. A reader of a directory that
/// does not exist holds nothing.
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
        Self { path: path.to_owned(), files: Arc::new(DirectoryFiles), database: None }
    }

    /// The directory together with the installation's database, if it has one.
    pub(crate) fn with_database(installation: &Installation) -> Result<Self, LogError> {
        let path = installation.data_dir.clone();
        let Some(url) = &installation.postgres_url else { return Ok(Self::new(&path)) };
        let node_name = Digest(random()).to_string();
        let database = Database::open(url.expose_secret(), node_name)?;
        let files = DatabaseFiles { database: database.clone(), data_dir: path.clone() };
        Ok(Self { path, files: Arc::new(files), database: Some(database) })
    }

    /// The same, but it refuses to take a copy for a log of its own or the other way round, which would
    /// fork the log. It also refuses a directory that is only partly restored or moved.
    pub(crate) fn of(installation: &Installation) -> Result<Self, Fault> {
        let dir = Self::with_database(installation)?;
        dir.require_whole()?;
        let path = dir.path.display();
        let is_copy = dir.copy_mark().exists();
        let message = match &dir.database {
            None if is_copy => format!(
                "{path} holds a copy of a log in PostgreSQL; set log.postgres_url or TALON_POSTGRES_URL"
            ),
            Some(_) if dir.has_log() && !is_copy => format!(
                "{path} has a log of its own; run `talon log migrate --to postgres`, or leave log.postgres_url out"
            ),
            _ => return Ok(dir),
        };
        Err(Fault::invalid_request(message))
    }

    /// The reserve of a server that has these files, for a command that works beside it.
    pub fn configured_reserve(sources: &Sources) -> DiskReserve {
        match sources.load().config {
            Ok(config) => DiskReserve::of_server(config.settings.disk_reserve_bytes),
            Err(_) => DiskReserve::of_server(ASSUMED_RESERVE_BYTES),
        }
    }

    /// Where the keyring, the chain's keys and the sealed files are kept.
    pub(crate) fn files(&self) -> &dyn FileStore {
        &*self.files
    }

    /// The database of a shared log. Only opening the log and the offline commands ask for it. A service
    /// is handed a [`FileStore`] and a cluster's traits instead.
    pub(crate) fn database(&self) -> Option<&Database> {
        self.database.as_ref()
    }

    /// The same directory, with all its files on this machine's disk.
    pub(crate) fn local(&self) -> Self {
        Self::new(&self.path)
    }

    /// Fails while a command that changes the directory in several steps has done only some.
    pub(crate) fn require_whole(&self) -> Result<(), Fault> {
        self.require_no_replacement()?;
        self.require_no_move()
    }

    /// This file is there while the store is a copy of a shared log. It holds a name for the directory.
    pub(crate) fn copy_mark(&self) -> PathBuf {
        self.path.join("copy")
    }

    pub(crate) fn mark_as_copy(&self) -> Result<(), LogError> {
        if self.copy_mark().exists() {
            return Ok(());
        }
        write_durably(&self.copy_mark(), Digest(random()).to_string().as_bytes())
    }

    /// Whether there is a log, in the directory or in the database.
    pub(crate) fn holds_log(&self) -> Result<bool, LogError> {
        let Some(database) = &self.database else { return Ok(self.has_log()) };
        let signed_records = self.checkpoint_size()?;
        let head = database.head()?;
        head.in_place()?;
        head.reaches(signed_records)?;
        Ok(head.seq > 0)
    }

    pub(crate) fn require_log(&self) -> Result<(), Fault> {
        if self.holds_log()? { Ok(()) } else { Err(Fault::NoLog(self.path.clone())) }
    }

    /// Whether the directory itself holds a log or a copy of one. That is also so while a restore has
    /// the log only partly in place.
    pub fn has_log(&self) -> bool {
        self.checkpoint().exists() || self.store().exists() || self.replacement_plan().exists()
    }

    /// A node's copy of the wrapped keys, with which its records verify whatever the database loses.
    pub(crate) fn spare_keys(&self) -> Self {
        Self::new(&self.path.join("spare"))
    }

    /// Brings the spare keys up to date. A log of its own has its keys beside it, and needs none.
    pub(crate) fn keep_spare_keys(&self) -> Result<(), LogError> {
        if self.database.is_some() {
            self.copy_keys_to(&self.spare_keys())?;
        }
        Ok(())
    }

    /// Copies the keyring and the chain's keys.
    pub(crate) fn copy_keys_to(&self, other: &Self) -> Result<(), LogError> {
        for path_in in [Self::keyring, Self::chain_keys] {
            if let Some(bytes) = self.files.read(&path_in(self))? {
                other.files.write(&path_in(other), bytes)?;
            }
        }
        Ok(())
    }

    /// Clears the place that a log has left, since an erasure would not reach its files there.
    pub(crate) fn remove_moved_files(&self) -> Result<(), LogError> {
        // The keyring goes first, so that a part of the files cannot be moved on as if it were all.
        self.files.remove(&self.keyring())?;
        self.files.remove(&self.chain_keys())?;
        for kind in SealedKind::KEPT_WITH_THE_LOG {
            self.files.remove(&self.sealed_folder(kind))?;
        }
        Ok(())
    }

    /// The directory, as the configuration names it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A file's path below the directory, as an archive names it.
    pub(crate) fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.path).unwrap_or(path).to_string_lossy().into()
    }

    pub(crate) fn store(&self) -> PathBuf {
        self.path.join("store")
    }

    pub(crate) fn checkpoint(&self) -> PathBuf {
        self.path.join("checkpoint")
    }

    pub(crate) fn cosignatures(&self) -> PathBuf {
        self.path.join("cosignatures")
    }

    /// This file is there from a repair until the log has been opened and has recorded that.
    pub(crate) fn repair_note(&self) -> PathBuf {
        self.path.join("repaired")
    }

    pub(crate) fn unlogged_repair(&self) -> Result<Option<Repair>, LogError> {
        let path = self.repair_note();
        let Some(bytes) = read_if_present(&path)? else { return Ok(None) };
        let repair = ciborium::from_reader(&bytes[..]).map_err(|_| ErrorKind::InvalidData.into());
        repair.map(Some).map_err(LogError::io(&path))
    }

    pub(crate) fn keyring(&self) -> PathBuf {
        self.path.join("keyring")
    }

    pub(crate) fn sealed(&self) -> PathBuf {
        self.path.join("sealed")
    }

    pub(crate) fn sealed_folder(&self, kind: SealedKind) -> PathBuf {
        self.sealed().join(kind.folder())
    }

    /// The folder of the operator's keys that do not come from the environment.
    pub fn keys(&self) -> PathBuf {
        self.path.join("keys")
    }

    pub(crate) fn key_file(&self, name: &str) -> PathBuf {
        self.keys().join(format!("{name}.key"))
    }

    pub(crate) fn chain_keys(&self) -> PathBuf {
        self.path.join("chain")
    }

    /// Gives no bytes if the chain's keys were never rotated.
    pub(crate) fn read_chain_keys(&self) -> Result<Vec<u8>, LogError> {
        Ok(self.files.read(&self.chain_keys())?.unwrap_or_default())
    }

    pub(crate) fn read_checkpoint(&self) -> Result<Option<String>, LogError> {
        let note = read_if_present(&self.checkpoint())?;
        Ok(note.map(|note| String::from_utf8_lossy(&note).into_owned()))
    }

    fn checkpoint_size(&self) -> Result<u64, LogError> {
        Ok(self.read_checkpoint()?.as_deref().map_or(0, Checkpoint::claimed_size))
    }

    /// When the checkpoint was last written. That changes whenever the log has grown or been opened.
    pub fn checkpoint_time(&self) -> Option<SystemTime> {
        self.checkpoint().metadata().and_then(|file| file.modified()).ok()
    }

    /// The path of a running server's socket. A long one goes through the open directory, which
    /// must stay open while the path is in use.
    pub fn socket(&self) -> (PathBuf, Option<File>) {
        let direct = self.path.join("talon.sock");
        if direct.as_os_str().len() > SOCKET_PATH_BYTES_MAX
            && let Ok(dir) = File::open(&self.path)
        {
            let short = format!("/proc/self/fd/{}/talon.sock", dir.as_raw_fd());
            return (short.into(), Some(dir));
        }
        (direct, None)
    }

    /// Takes the lock, or gives `None` while another process holds it. A writer holds it alone, and
    /// makes the directory if there is none.
    pub fn try_lock(&self, to_write: bool) -> Result<Option<Lock>, Fault> {
        if to_write {
            create_private_dir(&self.path)?;
        }
        let dir = match File::open(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Some(Lock(None))),
            dir => dir.map_err(LogError::io(&self.path))?,
        };
        let locked = if to_write { dir.try_lock() } else { dir.try_lock_shared() };
        match locked {
            Ok(()) => Ok(Some(Lock(Some(dir)))),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(LogError::io(&self.path)(error).into()),
        }
    }

    /// Makes a scratch directory. It lies beside the store if that can be written, because there a copy
    /// of a table is only a link.
    pub(crate) fn scratch(&self) -> Result<Scratch, LogError> {
        let made = match TempDir::with_prefix_in(SCRATCH_PREFIX, &self.path) {
            // A full disk is no reason to go elsewhere: the whole store would be copied there,
            // and that place may be memory.
            Err(error) if error.kind() != ErrorKind::StorageFull => TempDir::new(),
            made => made,
        };
        Scratch::locking(made.map_err(LogError::io(&self.path))?)
    }

    /// Makes a scratch directory for files that will be renamed into the data directory.
    pub(crate) fn scratch_inside(&self) -> Result<Scratch, LogError> {
        let made = TempDir::with_prefix_in(SCRATCH_PREFIX, &self.path);
        Scratch::locking(made.map_err(LogError::io(&self.path))?)
    }

    /// Errors are dropped, since what stays behind only takes space, and is tried again next time.
    pub(crate) fn remove_abandoned_scratch(&self) {
        let Ok(entries) = fs::read_dir(&self.path) else { return };
        for entry in entries.flatten() {
            let is_scratch = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
            if is_scratch && File::open(entry.path()).is_ok_and(|dir| dir.try_lock().is_ok()) {
                fs::remove_dir_all(entry.path()).ok();
            }
        }
    }
}

/// Writes a time for the name of a file, so that such names sort in order.
pub(crate) fn time_for_file_name(at: Timestamp) -> String {
    jiff::Timestamp::from(at).strftime("%Y%m%dT%H%M%S%.6fZ").to_string()
}
