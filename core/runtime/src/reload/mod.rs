//! Brings the policy in force up to the files, as one logged generation or one logged rejection.

mod rollout;

use std::sync::Arc;
use std::time::Duration;

use talon_config::{Config, Loaded, OpenShell, Problem, Settings, Watched};
use talon_domain::Digest;
use talon_domain::{Command, Generation, Place, Policy, Refusal, Rejection};
use talon_engine::{Committed, SubmitError};

use crate::keyring::Purpose;
use crate::{Active, Fault, Mode, Talon, blocking, joined, locked};

/// An editor may save in several steps. Half a file can be a valid, weaker policy.
const SETTLE_TIME: Duration = Duration::from_millis(100);
/// Each try follows a reload or a change of binding, so a few are plenty.
pub(crate) const INSPECTIONS_MAX: usize = 8;
const PLACE_BYTES_MAX: usize = 512;

/// A generation that is not in force yet, and its settings as they are to be sealed.
type Prepared = (Arc<Active>, Vec<u8>);

/// What the last reading of the files found.
#[derive(Debug, Clone, Default)]
pub struct FileStatus {
    /// If there are any, the policy in force is older than the files.
    pub errors: Vec<Problem>,
    pub warnings: Vec<Problem>,
}

/// Whether an operator asked for a reload. A node then puts its files in force even if they have not changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Asked {
    Yes,
    No,
}

#[derive(Default)]
pub(crate) struct Files {
    watched: Watched,
    /// Of the files as they were before the last load. `None` asks for another load.
    fingerprint: Option<blake3::Hash>,
    /// The settings that the server started its listener with.
    listening: Option<Option<OpenShell>>,
    /// The policy in force is from other files, which a command must not replace.
    elsewhere: bool,
    /// For a shared log.
    node: rollout::Node,
}

impl Talon {
    pub fn file_status(&self) -> FileStatus {
        locked(&self.file_status).clone()
    }

    pub(crate) async fn first_load(self: &Arc<Self>) -> Result<(), Fault> {
        if self.is_shared() {
            return self.join().await;
        }
        let last_good = self.engine.generation().and_then(|generation| {
            let sealed = self.sealed_settings.get(generation.settings()).ok()?;
            let settings: Settings = ciborium::from_reader(&sealed[..]).ok()?;
            Active::new(generation, settings, None).ok()
        });
        let (own, serves) = (&self.sources.config_file, self.mode == Mode::Serve);
        let logged_file = last_good.as_ref().map(|it| &it.settings.config_file);
        let other = logged_file.filter(|it| *it != own).cloned();
        // A server must not take another configuration's policy for its own.
        self.active.store(last_good.filter(|_| !serves || other.is_none()).map(Arc::new));
        match other {
            Some(other) if serves && !own.exists() => {
                let (other, how) = (other.display(), "start there, or give --config");
                let message = format!("no such file, and this log's policy is from {other}; {how}");
                return Err(Problem::in_file(own, message).into());
            }
            // A command means the installation as it stands, unless its files have moved here.
            Some(other) if !serves && (other.exists() || !own.exists()) => {
                self.files.lock().await.elsewhere = true;
            }
            _ => self.reload(Asked::No).await?,
        }
        if serves { self.active().map(drop) } else { Ok(()) }
    }

    /// Broken files are no fault: they are recorded, and show in [`file_status`](Self::file_status).
    pub async fn reload(self: &Arc<Self>, asked: Asked) -> Result<(), Fault> {
        let talon = self.clone();
        joined(tokio::spawn(
            async move { talon.load(&mut *talon.files.lock().await, asked).await },
        ))
        .await?;
        self.refresh_pins().await;
        Ok(())
    }

    /// Puts a changed policy in force with no change to the files, which stay as broken as they were.
    pub(crate) async fn amend_policy(
        self: &Arc<Self>,
        change: impl FnOnce(&Policy) -> Option<Policy>,
    ) -> Result<(), Fault> {
        let (_files, active) = (self.files.lock().await, self.active()?);
        let Some(policy) = change(active.generation.policy()) else { return Ok(()) };
        let amended = self.prepare(Config { policy, settings: active.settings.clone() }).await?;
        match self.activate(amended, Some(active.generation.id())).await {
            Err(Fault::Submit(SubmitError::Refused(Refusal::InspectAgain { .. }))) => return Ok(()),
            activated => activated?,
        }
        self.reject(&self.file_status().errors).await
    }

    async fn reject(&self, errors: &[Problem]) -> Result<(), Fault> {
        if !errors.is_empty() && self.mode != Mode::Read {
            self.engine.submit(Command::Reject(self.rejection(errors))).await?;
        }
        Ok(())
    }

    /// Does the work again if the writer finds that its generation has been replaced.
    pub(crate) async fn under_one_generation<T, F: Future<Output = Result<T, Fault>>>(
        &self,
        work: impl Fn(Arc<Active>) -> F,
    ) -> Result<T, Fault> {
        for _ in 1..INSPECTIONS_MAX {
            match work(self.active()?).await {
                Err(Fault::Submit(SubmitError::Refused(Refusal::InspectAgain { .. }))) => {
                    self.reloaded().await
                }
                done => return done,
            }
        }
        work(self.active()?).await
    }

    /// Waits until a reload has published the generation that the writer already has.
    pub(crate) async fn reloaded(&self) {
        if !self.is_shared() {
            return drop(self.files.lock().await);
        }
        if self.is_behind()
            && let Err(fault) = self.adopt_logged(&mut *self.files.lock().await).await
        {
            tracing::error!("cannot take up the policy that another node has logged: {fault}");
        }
    }

    /// Submits a command that names an agent, whose file may be newer than the last reload.
    pub async fn command_agent(self: &Arc<Self>, command: Command) -> Result<Committed, Fault> {
        let reloads = self.active()?.settings.reload_interval.is_some();
        match self.engine.submit(command.clone()).await {
            Err(SubmitError::Refused(Refusal::AgentNotFound(_)))
                if reloads && self.mode == Mode::Serve =>
            {
                self.reload(Asked::No).await?;
                Ok(self.engine.submit(command).await?)
            }
            result => Ok(result?),
        }
    }

    async fn load(self: &Arc<Self>, files: &mut Files, asked: Asked) -> Result<(), Fault> {
        if files.elsewhere
            && (asked == Asked::No || !self.is_shared() || !self.sources.config_file.exists())
        {
            return Ok(());
        }
        let (talon, watched) = (self.clone(), files.watched.clone());
        let (fingerprint, Loaded { config, mut warnings, watched }) =
            blocking(move || (watched.fingerprint(), talon.sources.load())).await;
        (files.watched, files.fingerprint) = (watched, Some(fingerprint));
        let activated = match config {
            Ok(config) if self.is_shared() => {
                self.offer(config, files, asked).await.map(|differs| warnings.extend(differs))
            }
            Ok(mut config) => {
                self.active().iter().for_each(|it| config.policy.keep_pins(it.generation.policy()));
                async { self.activate(self.prepare(config).await?, None).await }.await
            }
            Err(errors) => Err(Fault::Config(errors)),
        };
        let errors = match activated {
            Ok(()) => Vec::new(),
            Err(Fault::Config(errors)) => errors,
            Err(Fault::Submit(SubmitError::Refused(refusal))) => {
                // A command can end this conflict, with no change to the files.
                files.fingerprint = None;
                vec![self.locate(&refusal)]
            }
            Err(fault) => {
                files.fingerprint = None;
                return Err(fault);
            }
        };
        self.reject(&errors).await?;
        let before = self.file_status();
        if self.mode == Mode::Serve {
            warnings.extend(self.needs_restart(files));
            for warning in warnings.iter().filter(|it| !before.warnings.contains(it)) {
                tracing::warn!("{warning}");
            }
            for error in errors.iter().filter(|_| errors != before.errors && self.active().is_ok())
            {
                tracing::error!("{error} (the last good policy stays in force)");
            }
        }
        *locked(&self.file_status) = FileStatus { errors, warnings };
        Ok(())
    }

    /// `amends` is the generation that must still be in force.
    async fn activate(
        self: &Arc<Self>,
        (active, settings): Prepared,
        amends: Option<Digest>,
    ) -> Result<(), Fault> {
        if self.mode == Mode::Read {
            self.active.store(Some(active));
            return Ok(());
        }
        let (shelf, to) = (self.sealed_settings.clone(), active.generation.clone());
        let (id, is_sealed) = (
            to.settings(),
            self.active().is_ok_and(|it| it.generation.settings() == to.settings()),
        );
        if !is_sealed || self.is_shared() {
            blocking(move || shelf.put(id, &settings)).await?;
        }
        let command =
            amends.map_or(Command::Activate(to.clone()), |from| Command::Amend { from, to });
        let events = self.engine.submit(command).await?;
        self.active.store(Some(active.clone()));
        if self.mode == Mode::Serve && !events.is_empty() {
            let (generation, agents) = (active.generation.id(), active.settings.profiles.len());
            tracing::info!(%generation, agents, "policy loaded");
        }
        if !events.is_empty() {
            self.invalidate_approvals().await?;
        }
        let (shelf, kept) = (self.sealed_settings.clone(), active.generation.settings());
        Ok(blocking(move || shelf.keep_only(|id| id == kept)).await?)
    }

    async fn prepare(
        self: &Arc<Self>,
        Config { mut policy, mut settings }: Config,
    ) -> Result<Prepared, Fault> {
        let (talon, previous) = (self.clone(), self.active.load_full());
        blocking(move || {
            policy.organization.exemptions = talon.keyring.exemptions(&settings);
            let to_seal = talon.to_seal(&mut settings);
            let (salt, sealed) = (
                talon.keyring.digest(Purpose::PolicySalt, b""),
                talon.keyring.digest(Purpose::Settings, &to_seal),
            );
            let generation = Arc::new(Generation::new(policy, salt, sealed));
            Ok((Arc::new(Active::new(generation, settings, previous.as_deref())?), to_seal))
        })
        .await
    }

    fn needs_restart(&self, files: &mut Files) -> Option<Problem> {
        let fixed =
            |it: OpenShell| (it.listen, it.tls, it.max_payload_bytes, it.request_timeout, it.hooks);
        let wanted = self.active().ok()?.settings.openshell.clone();
        let started_with = files.listening.get_or_insert_with(|| wanted.clone()).clone();
        let message = "gateway.openshell: restart Talon for the changes to the listener";
        let changed = started_with.map(fixed) != wanted.map(fixed);
        changed.then(|| Problem::in_file(&self.sources.config_file, message))
    }

    fn locate(&self, refusal: &Refusal) -> Problem {
        let message = format!("an agent's file binds a subject that is taken: {refusal}");
        Problem::in_file(&self.sources.config_file, message)
    }

    fn rejection(&self, errors: &[Problem]) -> Rejection {
        let base = self.sources.config_file.parent().unwrap_or(&self.sources.config_file);
        let place = |error: &Problem| {
            let mut file =
                error.file.strip_prefix(base).unwrap_or(&error.file).display().to_string();
            file.truncate(file.floor_char_boundary(PLACE_BYTES_MAX));
            Place { file, line: error.line }
        };
        let messages: String = errors.iter().map(Problem::to_string).collect();
        Rejection {
            digest: self.keyring.digest(Purpose::Rejection, messages.as_bytes()),
            places: errors.iter().take(Rejection::PLACES_MAX).map(place).collect(),
        }
    }

    pub(crate) async fn watch_files(self: &Arc<Self>) {
        loop {
            let interval = self.active().ok().and_then(|active| active.settings.reload_interval);
            // With reloading off, a reload by request can still turn it on.
            tokio::time::sleep(interval.unwrap_or(Duration::from_secs(1))).await;
            if interval.is_some()
                && self.files_changed().await
                && let Err(fault) = self.reload(Asked::No).await
            {
                tracing::error!("cannot reload the files: {fault}");
            }
        }
    }

    async fn files_changed(&self) -> bool {
        let files = self.files.lock().await;
        let (watched, loaded) = (files.watched.clone(), files.fingerprint);
        drop(files);
        blocking(move || {
            let seen = watched.fingerprint();
            Some(seen) != loaded && {
                std::thread::sleep(SETTLE_TIME);
                watched.fingerprint() == seen
            }
        })
        .await
    }
}
