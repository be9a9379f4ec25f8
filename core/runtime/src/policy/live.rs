//! Keeps the policy in force up to the files and to the log, and hands it to the other services.

use std::sync::Arc;
use std::time::Duration;

use talon_config::{Config, Loaded, OpenShell, Problem, Watched};
use talon_domain::access::Administrator;
use talon_domain::command::Refusal;
use talon_domain::ids::{AgentName, Owner};
use talon_domain::policy::{Generation, Policy};
use talon_engine::RowCache;

use super::active::Active;
use super::publisher::{FileStatus, Publisher};
use super::rollout::{FoundFiles, ReloadCause, Rollout};
use crate::error::Fault;
use crate::storage::mode::Mode;
use crate::storage::sealed::SealedStore;
use crate::support::{blocking, to_the_end};

/// An editor may save in several steps. Half a file can be a valid, weaker policy.
const SETTLE_TIME: Duration = Duration::from_millis(100);
/// How often work is done again for a new generation. Each try follows a reload or a change of binding,
/// so a few are plenty.
pub(crate) const TRIES_MAX: usize = 8;

/// What is known of the configuration files.
struct Files {
    rollout: Box<dyn Rollout>,
    found: FoundFiles,
    watched: Watched,
    /// This is of the files as they were before the last load. `None` asks for another load.
    fingerprint: Option<blake3::Hash>,
    listener: ListenerSettings,
}

/// The middleware's settings that only a restart changes.
enum ListenerSettings {
    NotStarted,
    StartedWith(Option<Box<OpenShell>>),
}

/// A row of the state, and the policy that was in force when it was looked up.
pub(crate) struct LookedUp<T> {
    pub(crate) active: Arc<Active>,
    pub(crate) found: T,
}

pub(crate) struct LivePolicy {
    publisher: Publisher,
    /// The lock is held from reading the files until their generation is in force.
    files: tokio::sync::Mutex<Files>,
}

impl LivePolicy {
    /// Starts with the policy that the log has. The files have yet to be read.
    pub(crate) async fn start(
        publisher: Publisher,
        mut rollout: Box<dyn Rollout>,
    ) -> Result<Self, Fault> {
        let found = rollout.start(&publisher).await?;
        let files = Files {
            rollout,
            found,
            watched: Watched::default(),
            fingerprint: None,
            listener: ListenerSettings::NotStarted,
        };
        Ok(Self { publisher, files: files.into() })
    }

    /// Fails for a server that has nothing to serve by, now that its files have been read.
    pub(super) async fn check_started(&self) -> Result<(), Fault> {
        let files = self.files.lock().await;
        if self.serves() && !files.rollout.can_serve(&self.publisher) {
            return Err(Fault::Config(self.file_status().errors));
        }
        Ok(())
    }

    pub(crate) fn serves(&self) -> bool {
        self.publisher.mode == Mode::Serve
    }

    /// The policy in force as this node knows it. That is enough for any command that names its
    /// generation, since the writer checks it. A server always has one, and a command has none if the
    /// files never loaded.
    pub(crate) fn active(&self) -> Result<Arc<Active>, Fault> {
        self.publisher.in_force().ok_or_else(|| Fault::Config(self.file_status().errors))
    }

    /// An agent with its tenant, or the refusal for a name that no agent has.
    pub(crate) fn owner(&self, agent: &AgentName) -> Result<Owner, Fault> {
        let owner = self.active()?.generation.owner(agent);
        Ok(owner.ok_or_else(|| Refusal::AgentNotFound(agent.clone()))?)
    }

    pub(crate) fn file_status(&self) -> FileStatus {
        self.publisher.file_status()
    }

    /// Brings the policy here up to what any other node has logged. With no such nodes it does not wait
    /// for the writer, so that an operator gets in even while that is stuck.
    pub(crate) async fn catch_up(&self) {
        let ledger = &self.publisher.ledger;
        // If the log cannot be read, whatever is tried next says so.
        if ledger.peers().may_exist() && ledger.reach_head().await.is_ok() {
            self.follow_log().await;
        }
    }

    /// Looks up rows of the state under the latest generation of any node. That takes one turn of the
    /// writer, unless the turn finds a new generation.
    pub(crate) async fn look_up<T: Send + 'static>(
        &self,
        look: impl Fn(&Generation, &mut RowCache) -> T + Clone + Send + 'static,
    ) -> Result<LookedUp<T>, Fault> {
        if self.publisher.id_in_force().is_none() {
            self.catch_up().await;
        }
        let mut tries = 0;
        loop {
            let active = self.active()?;
            let generation = active.generation.clone();
            let look = look.clone();
            let found =
                self.publisher.ledger.look_up(move |state| look(&generation, state)).await?;
            self.follow_log().await;
            tries += 1;
            if self.publisher.id_in_force() == Some(active.generation.id()) || tries == TRIES_MAX {
                return Ok(LookedUp { active, found });
            }
        }
    }

    /// Does the work again if the writer finds that its generation has been replaced.
    pub(crate) async fn under_one_generation<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        work: impl Fn(Arc<Active>) -> F,
    ) -> Result<T, Fault> {
        for _ in 1..TRIES_MAX {
            match work(self.active()?).await {
                Err(fault) if fault.is_generation_change() => self.follow_log().await,
                done => return done,
            }
        }
        work(self.active()?).await
    }

    /// Returns once the generation that this node's writer has is in force for requests too.
    pub(crate) async fn follow_log(&self) {
        let logged = self.publisher.logged().map(|generation| generation.id());
        if self.publisher.mode != Mode::Read && logged != self.publisher.id_in_force() {
            // Boxed, so that the many requests that never come here do not carry room for it.
            Box::pin(self.take_up_logged()).await;
        }
    }

    async fn take_up_logged(&self) {
        // A reload of this process's own has put its generation in force by the time the lock is free.
        let mut files = self.files.lock().await;
        let before = self.publisher.id_in_force();
        if let Err(fault) = files.rollout.follow_log(&self.publisher).await {
            tracing::error!("cannot take up the policy that another node has logged: {fault}");
        }
        if self.publisher.id_in_force() != before {
            // The files are compared with the new generation at the next look.
            files.fingerprint = None;
        }
    }

    /// Puts a changed policy in force with no change to the files, which stay as broken as they were.
    /// The change is made again if another node has replaced the generation meanwhile.
    pub(super) async fn amend(
        &self,
        by: Administrator,
        change: impl Fn(&Active) -> Option<Policy>,
    ) -> Result<(), Fault> {
        self.under_one_generation(|_| self.amend_once(by, &change)).await
    }

    async fn amend_once(
        &self,
        by: Administrator,
        change: impl Fn(&Active) -> Option<Policy>,
    ) -> Result<(), Fault> {
        let files = self.files.lock().await;
        let active = self.active()?;
        let Some(policy) = change(&active) else { return Ok(()) };
        let config = Config { policy, settings: active.settings.clone() };
        let amended = self.publisher.prepare(config, files.rollout.settings_encoder()).await?;
        self.publisher.activate(amended, Some(active.generation.id()), by).await?;
        self.publisher.record_rejection(&self.file_status().errors, Administrator::Files).await
    }

    /// Reads the files, and logs their generation or their rejection. Broken files are no fault.
    pub(super) async fn load(self: &Arc<Self>, cause: ReloadCause) -> Result<(), Fault> {
        let policy = self.clone();
        to_the_end(async move {
            let mut files = policy.files.lock().await;
            policy.load_locked(&mut files, cause).await
        })
        .await
    }

    async fn load_locked(&self, files: &mut Files, cause: ReloadCause) -> Result<(), Fault> {
        let takes_any_files =
            cause.is_an_operator() && files.rollout.reloads_other_files(&self.publisher);
        if files.found == FoundFiles::Others && !takes_any_files {
            return Ok(());
        }
        let Loaded { config, warnings, watched, .. } = self.read(files).await;
        files.watched = watched;
        let mut status = FileStatus { errors: Vec::new(), warnings };
        let offered = match config {
            Ok(config) => files.rollout.offer(&self.publisher, config, cause).await,
            Err(errors) => Err(Fault::Config(errors)),
        };
        match offered {
            Ok(warning) => status.warnings.extend(warning),
            Err(Fault::Config(errors)) => status.errors = errors,
            Err(fault) => {
                // This can end with no change to the files, so they are tried again at the next look.
                files.fingerprint = None;
                let Some(refusal) = fault.refusal() else { return Err(fault) };
                let message = match refusal {
                    Refusal::Access(shared_key) => shared_key.to_string(),
                    _ => format!("an agent's file binds a subject that is taken: {refusal}"),
                };
                status.errors.push(self.publisher.config_problem(message));
            }
        }
        self.publisher.record_rejection(&status.errors, cause.administrator()).await?;
        if self.serves() {
            status.warnings.extend(self.need_for_a_restart(&mut files.listener));
            self.tell_what_is_new(&status);
        }
        self.publisher.set_file_status(status);
        Ok(())
    }

    /// The fingerprint is taken first, so that a change during the reading asks for another.
    async fn read(&self, files: &mut Files) -> Loaded {
        let watched = files.watched.clone();
        files.fingerprint = Some(blocking(move || watched.fingerprint()).await);
        let sources = self.publisher.sources.clone();
        blocking(move || sources.load()).await
    }

    fn tell_what_is_new(&self, status: &FileStatus) {
        let before = self.file_status();
        for warning in &status.warnings {
            if !before.warnings.contains(warning) {
                tracing::warn!("{warning}");
            }
        }
        // With no policy at all the server does not start, and says why itself.
        if status.errors != before.errors && self.publisher.id_in_force().is_some() {
            for error in &status.errors {
                tracing::error!("{error} (the last good policy stays in force)");
            }
        }
    }

    fn need_for_a_restart(&self, listener: &mut ListenerSettings) -> Option<Problem> {
        let active = self.publisher.in_force()?;
        let wanted = active.settings.openshell.as_ref();
        let ListenerSettings::StartedWith(started) = listener else {
            *listener = ListenerSettings::StartedWith(wanted.cloned().map(Box::new));
            return None;
        };
        let is_the_same = match (started.as_deref(), wanted) {
            (Some(started), Some(wanted)) => listens_alike(started, wanted),
            (started, wanted) => started.is_none() && wanted.is_none(),
        };
        if is_the_same {
            return None;
        }
        let message = "gateway.openshell: restart Talon for the changes to the listener";
        Some(self.publisher.config_problem(message))
    }

    /// Whether the files are not those that were loaded, and have stopped changing.
    pub(super) async fn files_have_changed(&self) -> bool {
        let files = self.files.lock().await;
        let watched = files.watched.clone();
        let loaded = files.fingerprint;
        drop(files);
        blocking(move || {
            let seen = watched.fingerprint();
            if Some(seen) == loaded {
                return false;
            }
            std::thread::sleep(SETTLE_TIME);
            watched.fingerprint() == seen
        })
        .await
    }

    /// Keeps this process from replacing the sealed settings for as long as the result lives.
    pub(crate) async fn hold(&self) -> impl Send + '_ {
        self.files.lock().await
    }

    pub(crate) fn sealed_settings(&self) -> &SealedStore {
        &self.publisher.sealed_settings
    }

    /// Erases the settings of every generation but the latest in the log.
    pub(crate) async fn erase_replaced_settings(&self) -> Result<(), Fault> {
        let _files = self.files.lock().await;
        let kept = self.publisher.logged().map(|generation| generation.settings());
        self.publisher.erase_settings_but(kept).await
    }
}

fn listens_alike(started: &OpenShell, wanted: &OpenShell) -> bool {
    started.listen == wanted.listen
        && started.tls == wanted.tls
        && started.max_payload_bytes == wanted.max_payload_bytes
        && started.request_timeout == wanted.request_timeout
        && started.hooks == wanted.hooks
        && started.http_hooks == wanted.http_hooks
        && started.interceptor.is_some() == wanted.interceptor.is_some()
}
