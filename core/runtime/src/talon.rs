//! An open installation.

use crate::Metrics;
use crate::cluster;
use crate::sign_in::SignedOut;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, Weak};

use arc_swap::ArcSwapOption;
use talon_config::{Installation, Sources};
use talon_domain::{Label, LogId};
use talon_engine::{Engine, Hosted, Setup};
use talon_log::{Depth, Head, Store};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::actions::Pins;
use crate::admission::Admission;
use crate::audit::HeldKeys;
use crate::calls::Calls;
use crate::http::Clients;
use crate::identity::Flood;
use crate::keyring::Keyring;
use crate::keys::{IfAbsent, OperatorKey, secrets_key};
use crate::reload::Files;
use crate::runs::Drivers;
use crate::sealed::Shelf;
use crate::sealing::Sealing;
use crate::verify::Snapshot;
use crate::{
    Active, AdminKey, Contents, DataDir, Descriptors, Fault, FileStatus, Lock, Verifier, blocking,
    locked, now, random,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Serve,
    /// One command that appends to the log.
    Write,
    /// One command that works on a private copy, and leaves the data directory as it is.
    Read,
}

pub struct Talon {
    /// For work that must go on in a task of its own after its caller has gone.
    pub(crate) this: Weak<Self>,
    pub(crate) engine: Engine,
    pub(crate) admission: Admission,
    pub(crate) sealing: Sealing,
    pub(crate) mode: Mode,
    pub(crate) sources: Sources,
    pub(crate) admin_key: AdminKey,
    pub(crate) keyring: Arc<Keyring>,
    pub(crate) sealed_settings: Shelf,
    pub(crate) contents: Contents,
    pub(crate) once_only: Clients,
    /// Attempts between their claim and their outcome.
    pub(crate) in_flight: TaskTracker,
    /// Ends the calls that outlast the drain.
    pub(crate) stopping: CancellationToken,
    pub(crate) webhook_errors: Mutex<BTreeMap<Label, String>>,
    /// Held from sealing a secret until the replaced one is erased.
    pub(crate) vault: tokio::sync::Mutex<Shelf>,
    pub(crate) active: ArcSwapOption<Active>,
    /// Held from reading the files until their generation is published.
    pub(crate) files: tokio::sync::Mutex<Files>,
    pub(crate) file_status: Mutex<FileStatus>,
    pub(crate) flood: Flood,
    pub(crate) disk_free_bytes: AtomicU64,
    pub(crate) metrics: Metrics,
    pub(crate) signed_out: SignedOut,
    pub(crate) calls: Calls,
    pub(crate) pins: Pins,
    pub(crate) drivers: Drivers,
    pub(crate) dir: DataDir,
    pub(crate) operator_key: Arc<Mutex<OperatorKey>>,
    /// Held during a rotation, and while a backup takes the files that one changes.
    pub(crate) held_keys: tokio::sync::Mutex<HeldKeys>,
    /// After the engine, so that they outlive it.
    _held: (Option<Lock>, Option<Snapshot>),
}

impl Talon {
    /// Refuses a damaged log, and loads the files. If they are broken, the last good generation
    /// stays in force; a server that has none fails.
    pub async fn open(
        sources: Sources,
        installation: Installation,
        admin_key: AdminKey,
        (mode, lock): (Mode, Lock),
        projections: &'static [Hosted],
    ) -> Result<Arc<Self>, Fault> {
        let open =
            move || Self::open_log(sources, &installation, admin_key, (mode, lock), projections);
        let opened = blocking(open).await?;
        let talon = Arc::new_cyclic(|this| Self { this: this.clone(), ..opened });
        talon.first_load().await?;
        talon.measure_disk();
        if mode != Mode::Read && talon.active().is_ok() {
            if !talon.is_shared() {
                talon.settle_interrupted_attempts().await?;
                talon.settle_interrupted_calls().await?;
            }
            talon.invalidate_approvals().await?;
        }
        Ok(talon)
    }

    fn open_log(
        sources: Sources,
        installation: &Installation,
        mut admin_key: AdminKey,
        (mode, lock): (Mode, Lock),
        projections: &'static [Hosted],
    ) -> Result<Self, Fault> {
        let dir = DataDir::of(installation)?;
        let has_log = dir.holds_log()?;
        let if_absent = |in_use: bool| match (in_use, mode) {
            (true, _) => IfAbsent::Fail,
            (false, Mode::Read) => IfAbsent::Invent,
            (false, Mode::Serve | Mode::Write) => IfAbsent::Create,
        };
        let operator_key = OperatorKey::find(installation, if_absent(has_log))?;
        let signing_key = operator_key.chain_in(&dir)?;
        let secrets_key =
            secrets_key(installation, if_absent(has_log || dir.read(&dir.keyring())?.is_some()))?;
        let keyring = Arc::new(Keyring::open(&dir, &secrets_key, if_absent(has_log))?);

        if mode != Mode::Read {
            dir.remove_abandoned_scratch();
        }
        let snapshot = Snapshot::of(&dir)?;
        let lock = Some(lock).filter(|_| mode != Mode::Read);
        let verified = snapshot.verify(&signing_key, (Depth::Recent, None), None)?.map(|it| it.0);
        let first =
            dir.database.as_ref().map(|it| it.first_record(&signing_key)).transpose()?.flatten();
        let head = verified.as_ref().map_or_else(
            || Head::empty(first.map_or_else(|| LogId(random()), |it| it.log)),
            |it| it.head.clone(),
        );
        if dir.database.is_some() && mode != Mode::Read {
            dir.mark_as_copy()?;
        }
        if dir.database.is_some() && mode == Mode::Serve && installation.admin_key.is_none() {
            admin_key = admin_key.shared_on(&keyring.shelf(&dir, "admin"))?;
        }
        let signer = keyring.signer(head.log());
        verified
            .iter()
            .try_for_each(|it| keyring.check_against(head.log(), &it.verifier_key, &dir))?;

        let snapshot = Some(snapshot).filter(|_| mode == Mode::Read);
        let (store, checkpoint_path) = match &snapshot {
            Some(it) => (Store::open(&it.copy.path())?, it.scratch.path().join("checkpoint")),
            None => (Store::open(&dir.store())?, dir.checkpoint()),
        };
        let (key, clock) = (signing_key, Box::new(now));
        let metrics = Metrics::default();
        let syncs = metrics.sync_seconds.clone();
        let on_commit =
            Box::new(move |took: std::time::Duration| syncs.observe(took.as_secs_f64()));
        let operator_key = Arc::new(Mutex::new(operator_key));
        let shared = cluster::shared(&dir, (operator_key.clone(), keyring.clone()), mode);
        let engine = Engine::start(Setup {
            store,
            key,
            head,
            signer,
            checkpoint_path,
            projections,
            clock,
            on_commit,
            shared,
        })?;
        if dir.database.is_some() && mode != Mode::Read {
            dir.copy_keys_to(&dir.spare_keys())?;
            DataDir::new(dir.path()).remove_moved_files()?;
        }
        let shelf = |name| keyring.shelf(&dir, name);
        let held_keys =
            HeldKeys::new(installation, locked(&operator_key).clone(), secrets_key).into();
        Ok(Self {
            this: Weak::new(),
            engine,
            admission: Admission::new(Descriptors::of_this_process()),
            sealing: Sealing::default(),
            mode,
            sources,
            admin_key,
            sealed_settings: shelf("settings"),
            contents: Contents::new(&dir, keyring.clone()),
            once_only: Clients::once_only(),
            in_flight: TaskTracker::new(),
            stopping: CancellationToken::new(),
            webhook_errors: Mutex::default(),
            vault: shelf("secrets").into(),
            keyring,
            active: ArcSwapOption::empty(),
            files: Files::default().into(),
            file_status: Mutex::default(),
            flood: Flood::default(),
            disk_free_bytes: u64::MAX.into(),
            metrics,
            signed_out: SignedOut::default(),
            calls: Calls::default(),
            pins: Pins::default(),
            drivers: Drivers::default(),
            dir,
            operator_key,
            held_keys,
            _held: (lock, snapshot),
        })
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// What is wrong with this server, in words.
    pub fn attention(&self) -> Vec<String> {
        self.file_status()
            .errors
            .iter()
            .map(|it| format!("{it} (the last good policy stays in force)"))
            .chain(self.disk_warning().map(|it| it.to_string()))
            .collect()
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    pub fn admin_key(&self) -> &AdminKey {
        &self.admin_key
    }

    /// A server always has a policy. A command has none if the files never loaded.
    pub fn active(&self) -> Result<Arc<Active>, Fault> {
        self.active.load_full().ok_or_else(|| Fault::Config(self.file_status().errors))
    }

    pub fn verifier(&self) -> Verifier {
        Verifier::of_serving(
            self.dir.clone(),
            locked(&self.operator_key).clone(),
            self.engine.durable_seq(),
            self.disk_reserve(),
        )
    }

    /// A server's work between requests. It never ends by itself.
    pub async fn run_timers(self: &Arc<Self>) {
        tokio::join!(
            self.watch_files(),
            self.watch_disk(),
            self.refresh_keys(),
            self.watch_sources(),
            self.report_floods(),
            self.take_part()
        );
    }

    /// The part of that which only one node does at a time.
    pub(crate) async fn do_duties(self: &Arc<Self>) {
        tokio::join!(
            self.drive_runs(),
            self.keep_deadlines(),
            self.settle_overdue_calls(),
            self.erase_orphans(),
            self.publish_checkpoints(),
            self.deliver_webhooks()
        );
    }

    /// Ends the model calls that are still open. Each is settled, and its caller gets an error.
    pub fn interrupt_calls(&self) {
        self.stopping.cancel();
    }

    /// Waits for the outcomes of attempts in flight. Fails if the engine had stopped on a fault.
    pub async fn close(self: Arc<Self>) -> Result<(), Fault> {
        self.interrupt_calls();
        self.in_flight.close();
        self.calls.unsettled.close();
        self.drivers.tasks.close();
        tokio::select! {
            _ = async { tokio::join!(self.in_flight.wait(), self.calls.unsettled.wait(), self.drivers.tasks.wait()) } => {}
            () = self.engine.failed() => {}
        }
        self.report_flood().await;
        Ok(blocking(move || self.engine.stop()).await?)
    }
}
