//! Verifies the log and starts its engine. This is the one place in a running Talon that asks whether the
//! log is shared: the services are handed what follows from that.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_config::{Installation, Sources};
use talon_domain::ids::LogId;
use talon_engine::{Engine, Hosted, Setup, Shared};
use talon_log::{CheckpointSigner, Database, Head, LogError, SigningKey, Store};

use crate::cluster::node::ClusterNode;
use crate::cluster::sole::SoleProcess;
use crate::cluster::traits::Leadership;
use crate::error::Fault;
use crate::ledger::service::{Ledger, StoreGuard};
use crate::policy::rollout::Rollout;
use crate::policy::shared_rollout::SharedRollout;
use crate::policy::sole_rollout::SoleRollout;
use crate::storage::admin_key::AdminKey;
use crate::storage::data_dir::{DataDir, Lock};
use crate::storage::keyring::Keyring;
use crate::storage::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::storage::mode::Mode;
use crate::storage::snapshot::{Snapshot, VerifiedLog};
use crate::support::metrics::Metrics;
use crate::support::{locked, now, random};

/// All that it takes to open an installation.
pub struct Startup {
    /// Where the configuration files are.
    pub sources: Sources,
    /// Where the log and the keys are.
    pub installation: Installation,
    /// The key by which operators are known. A node of a shared log may take the first node's instead.
    pub admin_key: AdminKey,
    pub mode: Mode,
    /// The data directory's lock. It is held until Talon is dropped, except in [`Mode::Read`], which
    /// releases it once it has its private copy.
    pub lock: Lock,
    /// The folds that the engine keeps up to date beside its own state.
    pub projections: &'static [Hosted],
}

/// The keys of an installation, ready for use.
pub(super) struct InstallationKeys {
    pub(super) operator_key: Arc<Mutex<OperatorKey>>,
    pub(super) keyring: Arc<Keyring>,
    pub(super) admin_key: AdminKey,
}

/// A running engine, with the implementations that suit its kind of log.
pub(super) struct OpenLog {
    pub(super) dir: DataDir,
    pub(super) keys: InstallationKeys,
    pub(super) ledger: Arc<Ledger>,
    pub(super) leadership: Arc<dyn Leadership>,
    pub(super) rollout: Box<dyn Rollout>,
}

/// A store whose recent records have passed, and which no engine has open yet.
struct CheckedStore {
    path: PathBuf,
    checkpoint_path: PathBuf,
    /// There is none if the store has no records.
    head: Option<Head>,
    guard: StoreGuard,
}

/// What both kinds of log are opened from.
struct Opening<'a> {
    dir: DataDir,
    keys: InstallationKeys,
    chain_key: SigningKey,
    store: CheckedStore,
    projections: &'static [Hosted],
    metrics: &'a Metrics,
}

/// Refuses a damaged log. It waits for the disk.
pub(super) fn open_log(startup: Startup, metrics: &Metrics) -> Result<OpenLog, Fault> {
    let Startup { installation, admin_key, mode, lock, projections, .. } = startup;
    let dir = DataDir::of(&installation)?;
    let has_log = dir.holds_log()?;
    let operator_key = OperatorKey::find(&installation, if_absent(has_log, mode))?;
    let chain_key = operator_key.chain_in(&dir)?;
    let keyring = Arc::new(open_keyring(&installation, &dir, has_log, mode)?);
    let store = check_store(&dir, &chain_key, &keyring, mode, lock)?;
    let keys =
        InstallationKeys { operator_key: Arc::new(Mutex::new(operator_key)), keyring, admin_key };
    let database = dir.database().cloned();
    let opening = Opening { dir, keys, chain_key, store, projections, metrics };
    match database {
        None => opening.start_sole_process(),
        Some(database) => opening.start_node(database, &installation, mode),
    }
}

/// A key is never made anew for data that is already under it.
fn if_absent(is_in_use: bool, mode: Mode) -> IfAbsent {
    match mode {
        _ if is_in_use => IfAbsent::Fail,
        Mode::Read => IfAbsent::Invent,
        Mode::Serve | Mode::Write => IfAbsent::Create,
    }
}

fn open_keyring(
    installation: &Installation,
    dir: &DataDir,
    has_log: bool,
    mode: Mode,
) -> Result<Keyring, Fault> {
    let is_secrets_key_in_use = has_log || dir.files().read(&dir.keyring())?.is_some();
    let secrets_key = secrets_key(installation, if_absent(is_secrets_key_in_use, mode))?;
    Keyring::open(dir, &secrets_key, if_absent(has_log, mode))
}

/// The check works on a private copy, since opening the store itself could repair damage away. A command
/// that only reads goes on to use that copy.
fn check_store(
    dir: &DataDir,
    chain_key: &SigningKey,
    keyring: &Keyring,
    mode: Mode,
    lock: Lock,
) -> Result<CheckedStore, Fault> {
    if mode != Mode::Read {
        dir.remove_abandoned_scratch();
    }
    let snapshot = Snapshot::of(dir)?;
    // A reader has its copy now, so a server need not wait for it.
    let lock = (mode != Mode::Read).then_some(lock);
    let mut head = None;
    if let Some(VerifiedLog { verified, .. }) = snapshot.verify_recent(chain_key)? {
        keyring.check_against(verified.head.log(), &verified.verifier_key)?;
        head = Some(verified.head);
    }
    Ok(match lock {
        Some(lock) => CheckedStore {
            path: dir.store(),
            checkpoint_path: dir.checkpoint(),
            head,
            guard: StoreGuard::Locked { _lock: lock },
        },
        None => CheckedStore {
            path: snapshot.copy.path(),
            checkpoint_path: snapshot.scratch.path().join("checkpoint"),
            head,
            guard: StoreGuard::PrivateCopy { _snapshot: Box::new(snapshot) },
        },
    })
}

impl Opening<'_> {
    fn start_sole_process(self) -> Result<OpenLog, Fault> {
        let engine = self.start_engine(LogId(random()), None)?;
        let process = Arc::new(SoleProcess);
        Ok(OpenLog {
            dir: self.dir,
            keys: self.keys,
            ledger: Arc::new(Ledger::new(engine, process.clone(), self.store.guard, self.metrics)),
            leadership: process,
            rollout: Box::new(SoleRollout),
        })
    }

    fn start_node(
        mut self,
        database: Database,
        installation: &Installation,
        mode: Mode,
    ) -> Result<OpenLog, Fault> {
        let takes_part = mode != Mode::Read;
        let log_id = match database.first_record(&self.chain_key)? {
            Some(first) => first.log,
            None => LogId(random()),
        };
        if takes_part {
            self.dir.mark_as_copy()?;
        }
        if mode == Mode::Serve && installation.admin_key.is_none() {
            let InstallationKeys { admin_key, keyring, .. } = &mut self.keys;
            *admin_key = admin_key.clone().agreed_with_other_nodes(&self.dir, keyring)?;
        }
        let key_reader = KeyReader {
            dir: self.dir.clone(),
            operator_key: self.keys.operator_key.clone(),
            keyring: self.keys.keyring.clone(),
            takes_part,
        };
        let keys = Box::new(move |log| key_reader.read_again(log));
        let shared = Shared { database: database.clone(), keys, takes_part };
        let engine = self.start_engine(log_id, Some(shared))?;
        if takes_part {
            self.dir.keep_spare_keys()?;
            // A move into the database that was cut short at its very end leaves these behind.
            self.dir.local().remove_moved_files()?;
        }
        let node = Arc::new(ClusterNode { database });
        Ok(OpenLog {
            dir: self.dir,
            keys: self.keys,
            ledger: Arc::new(Ledger::new(engine, node.clone(), self.store.guard, self.metrics)),
            leadership: node,
            rollout: Box::new(SharedRollout::default()),
        })
    }

    /// `id_if_empty` is the id of the log that an empty store begins or copies.
    fn start_engine(&self, id_if_empty: LogId, shared: Option<Shared>) -> Result<Engine, Fault> {
        let head = self.store.head.clone().unwrap_or_else(|| Head::empty(id_if_empty));
        let sync_seconds = self.metrics.sync_seconds.clone();
        Ok(Engine::start(Setup {
            store: Store::open(&self.store.path)?,
            key: self.chain_key.clone(),
            signer: self.keys.keyring.signer(head.log()),
            head,
            checkpoint_path: self.store.checkpoint_path.clone(),
            projections: self.projections,
            clock: Box::new(now),
            on_commit: Box::new(move |took: Duration| sync_seconds.observe(took.as_secs_f64())),
            shared,
        })?)
    }
}

/// Lets a node's writer read the keys again, since another node may have rotated them.
struct KeyReader {
    dir: DataDir,
    operator_key: Arc<Mutex<OperatorKey>>,
    keyring: Arc<Keyring>,
    takes_part: bool,
}

impl KeyReader {
    fn read_again(&self, log: LogId) -> Result<(SigningKey, CheckpointSigner), LogError> {
        let chain_key = match self.read_chain_key() {
            Ok(key) => key,
            Err(Fault::Log(error)) if error.is_database_unavailable() => return Err(error),
            Err(_) => {
                let message = "another node has replaced the signing key or the secrets key; start this one with the new keys";
                return Err(LogError::Database(message.into()));
            }
        };
        if self.takes_part {
            self.dir.keep_spare_keys()?;
        }
        Ok((chain_key, self.keyring.signer(log)))
    }

    fn read_chain_key(&self) -> Result<SigningKey, Fault> {
        self.keyring.refresh()?;
        let operator_key = locked(&self.operator_key).clone();
        operator_key.chain_in(&self.dir)
    }
}
