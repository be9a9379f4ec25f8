//! Turns a configuration into a generation, logs it, and only then lets requests see it.

use std::sync::{Arc, Mutex};

use arc_swap::ArcSwapOption;
use talon_config::{Config, Problem, Settings, Sources};
use talon_domain::access::Administrator;
use talon_domain::command::Command;
use talon_domain::event::{Place, Rejection};
use talon_domain::ids::Digest;
use talon_domain::policy::{Generation, Policy};

use super::active::Active;
use crate::detection::slow_detectors::ModelPlaces;
use crate::error::Fault;
use crate::ledger::service::Ledger;
use crate::storage::data_dir::{DataDir, SealedKind};
use crate::storage::keyring::{DigestOf, Keyring};
use crate::storage::mode::Mode;
use crate::storage::sealed::SealedStore;
use crate::support::{blocking, locked};

const PLACE_BYTES_MAX: usize = 512;

/// What the last reading of the configuration files found.
#[derive(Debug, Clone, Default)]
pub struct FileStatus {
    /// If there are any, the policy in force is older than the files.
    pub errors: Vec<Problem>,
    /// What the operator should know, though it does not keep the files from loading.
    pub warnings: Vec<Problem>,
}

/// Gives the bytes of the settings that are sealed with a generation, and leaves the settings as they were.
pub(super) type EncodeSettings = fn(&mut Settings) -> Vec<u8>;

/// A generation that is not in force yet.
pub(super) struct Prepared {
    pub(super) active: Arc<Active>,
    settings_to_seal: Vec<u8>,
}

/// Its caller makes one change at a time.
pub(crate) struct Publisher {
    pub(super) ledger: Arc<Ledger>,
    pub(super) keyring: Arc<Keyring>,
    pub(super) dir: DataDir,
    pub(super) sources: Sources,
    pub(super) mode: Mode,
    pub(super) sealed_settings: SealedStore,
    active: ArcSwapOption<Active>,
    file_status: Mutex<FileStatus>,
}

impl Publisher {
    pub(crate) fn new(
        ledger: Arc<Ledger>,
        keyring: Arc<Keyring>,
        dir: DataDir,
        sources: Sources,
        mode: Mode,
    ) -> Self {
        Self {
            sealed_settings: SealedStore::new(&dir, SealedKind::Settings, &keyring),
            ledger,
            keyring,
            dir,
            sources,
            mode,
            active: ArcSwapOption::empty(),
            file_status: Mutex::default(),
        }
    }

    pub(super) fn in_force(&self) -> Option<Arc<Active>> {
        self.active.load_full()
    }

    pub(super) fn id_in_force(&self) -> Option<Digest> {
        self.active.load().as_ref().map(|active| active.generation.id())
    }

    /// The latest generation that this node's copy of the log has.
    pub(super) fn logged(&self) -> Option<Arc<Generation>> {
        self.ledger.engine().generation()
    }

    /// Gives a policy from the files what MCP servers have said and operators have accepted. It comes from the
    /// log even if that generation is not in force, or moving the files would accept every waiting change.
    pub(super) fn keep_pins(&self, policy: &mut Policy) {
        let in_force = self.in_force().map(|active| active.generation.clone());
        if let Some(earlier) = in_force.or_else(|| self.logged()) {
            policy.keep_pins(earlier.policy());
        }
    }

    /// Lets requests see a generation that the log has already.
    pub(super) fn put_in_force(&self, active: Arc<Active>) {
        self.active.store(Some(active));
    }

    pub(super) fn file_status(&self) -> FileStatus {
        locked(&self.file_status).clone()
    }

    pub(super) fn set_file_status(&self, status: FileStatus) {
        *locked(&self.file_status) = status;
    }

    pub(super) fn model_places(&self) -> ModelPlaces {
        ModelPlaces { sources: self.sources.clone(), data_dir: self.dir.path().to_owned() }
    }

    pub(super) fn config_problem(&self, message: impl Into<String>) -> Problem {
        Problem::in_file(&self.sources.config_file, message.into())
    }

    pub(super) async fn prepare(
        &self,
        Config { mut policy, mut settings }: Config,
        encode_settings: EncodeSettings,
    ) -> Result<Prepared, Fault> {
        let keyring = self.keyring.clone();
        let previous = self.in_force();
        let places = self.model_places();
        blocking(move || {
            keyring.add_digests(&mut policy, &settings);
            let settings_to_seal = encode_settings(&mut settings);
            let salt = keyring.digest(DigestOf::PolicySalt, b"");
            let settings_id = keyring.digest(DigestOf::Settings, &settings_to_seal);
            let generation = Arc::new(Generation::new(policy, salt, settings_id));
            let active = Active::new(generation, settings, &places, previous.as_deref())?;
            Ok(Prepared { active: Arc::new(active), settings_to_seal })
        })
        .await
    }

    /// Logs a generation and puts it in force. With `amends`, the writer refuses it unless that generation
    /// is still the latest. A command that only reads logs nothing.
    pub(super) async fn activate(
        &self,
        Prepared { active, settings_to_seal }: Prepared,
        amends: Option<Digest>,
        by: Administrator,
    ) -> Result<(), Fault> {
        if self.mode == Mode::Read {
            self.put_in_force(active);
            return Ok(());
        }
        let generation = active.generation.clone();
        self.seal_settings(generation.settings(), settings_to_seal).await?;
        let command = match amends {
            Some(from) => Command::Amend { from, to: generation.clone() },
            None => Command::Activate(generation.clone()),
        };
        let effect = self.ledger.submit_by(by, command).await?;
        self.put_in_force(active.clone());
        if effect.is_recorded() {
            if self.mode == Mode::Serve {
                let agents = active.settings.profiles.len();
                tracing::info!(generation = %generation.id(), agents, "policy loaded");
            }
            self.ledger.lapse_stale_approvals(generation.clone()).await?;
        }
        self.erase_settings_but(Some(generation.settings())).await
    }

    async fn seal_settings(&self, id: Digest, bytes: Vec<u8>) -> Result<(), Fault> {
        let are_in_force = self.in_force().is_some_and(|active| active.generation.settings() == id);
        // Another node may have replaced and erased the settings that are still in force here.
        let only_we_erase = self.dir.files().grace().is_none();
        if are_in_force && only_we_erase {
            return Ok(());
        }
        let store = self.sealed_settings.clone();
        Ok(blocking(move || store.put(id, &bytes)).await?)
    }

    pub(super) async fn erase_settings_but(&self, kept: Option<Digest>) -> Result<(), Fault> {
        let store = self.sealed_settings.clone();
        Ok(blocking(move || store.keep_only(|id| Some(id) == kept)).await?)
    }

    /// Logs where the files are broken, if they are. The messages stay out of the log.
    pub(super) async fn record_rejection(
        &self,
        errors: &[Problem],
        by: Administrator,
    ) -> Result<(), Fault> {
        if errors.is_empty() || self.mode == Mode::Read {
            return Ok(());
        }
        let messages: String = errors.iter().map(Problem::to_string).collect();
        let places = errors.iter().take(Rejection::PLACES_MAX).map(|error| self.place_of(error));
        let rejection = Rejection {
            digest: self.keyring.digest(DigestOf::Rejection, messages.as_bytes()),
            places: places.collect(),
        };
        self.ledger.submit_by(by, Command::Reject(rejection)).await?;
        Ok(())
    }

    fn place_of(&self, error: &Problem) -> Place {
        let config_file = &self.sources.config_file;
        let base = config_file.parent().unwrap_or(config_file);
        let mut file = error.file.strip_prefix(base).unwrap_or(&error.file).display().to_string();
        file.truncate(file.floor_char_boundary(PLACE_BYTES_MAX));
        Place { file, line: error.line }
    }
}
