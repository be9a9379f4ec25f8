//! Checkpoints and verification.

use std::sync::{Arc, Mutex};

use talon_domain::access::Administrator;
use talon_domain::command::Command;
use talon_domain::custody::CustodyCommand;
use talon_domain::ids::ErasureId;

use super::verification::BackgroundVerification;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::health::disk::Disk;
use crate::ledger::service::Ledger;
use crate::offline::verifier::Verifier;
use crate::people::names::Names;
use crate::permits::rules::{AdminPermit, AuditPermit, SignedExportPermit};
use crate::policy::live::LivePolicy;
use crate::secrets::Secrets;
use crate::storage::contents::Contents;
use crate::storage::data_dir::DataDir;
use crate::storage::keyring::Keyring;
use crate::storage::keys::OperatorKey;
use crate::storage::pseudonyms::PseudonymStore;
use crate::support::{blocking, locked};
use crate::upkeep::eraser::Eraser;
use crate::views::SignedView;
use crate::witnesses::service::Witnesses;

/// Which of the operator's two keys Talon keeps in files, and can therefore replace by itself.
#[derive(Clone, Copy)]
pub(crate) struct KeyFiles {
    pub(crate) signing: bool,
    pub(crate) secrets: bool,
}

/// The service for the log as evidence.
pub struct Audit {
    pub(super) ledger: Arc<Ledger>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) eraser: Arc<Eraser>,
    pub(super) disk: Arc<Disk>,
    pub(super) dir: DataDir,
    pub(super) contents: Contents,
    pub(super) pseudonyms: PseudonymStore,
    pub(super) names: Arc<Names>,
    pub(super) witnesses: Arc<Witnesses>,
    pub(super) keyring: Arc<Keyring>,
    /// The writer of a shared log reads it too, when another node has rotated the chain's keys.
    pub(super) operator_key: Arc<Mutex<OperatorKey>>,
    pub(super) key_files: KeyFiles,
    /// The lock is held during a rotation, and while a backup takes the files that one changes.
    pub(super) rotating: tokio::sync::Mutex<()>,
    /// The lock is held during an erasure, so that this process does not take it for an interrupted one.
    pub(super) erasing: tokio::sync::Mutex<()>,
    /// The interrupted erasures that this process has finished, and that no caller has been told of.
    pub(super) resumed_erasures: Mutex<Vec<ErasureId>>,
    pub(super) verification: Mutex<BackgroundVerification>,
}

impl Audit {
    pub(crate) fn new(
        foundation: &Foundation,
        dir: DataDir,
        operator_key: Arc<Mutex<OperatorKey>>,
        key_files: KeyFiles,
        eraser: Arc<Eraser>,
        disk: Arc<Disk>,
        witnesses: Arc<Witnesses>,
    ) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            secrets: foundation.secrets.clone(),
            eraser,
            disk,
            dir,
            contents: foundation.contents.clone(),
            pseudonyms: foundation.pseudonyms.clone(),
            names: foundation.names.clone(),
            witnesses,
            keyring: foundation.keyring.clone(),
            operator_key,
            key_files,
            rotating: Default::default(),
            erasing: Default::default(),
            resumed_erasures: Mutex::default(),
            verification: Mutex::default(),
        }
    }

    /// Gives the log at one moment, with what signs for it.
    pub async fn signed_view(&self, _: &AuditPermit) -> Result<SignedView, Fault> {
        self.view_to_sign().await
    }

    /// Gives the same for an export, which must keep to the permit's scope.
    pub async fn view_for_export(&self, _: &SignedExportPermit) -> Result<SignedView, Fault> {
        self.view_to_sign().await
    }

    pub(crate) async fn view_to_sign(&self) -> Result<SignedView, Fault> {
        // A command on an empty directory has a log of its own, whose keys die with it.
        let dir = self.dir.clone();
        blocking(move || dir.require_log()).await?;
        let reader = self.ledger.view().await?;
        Ok(SignedView { reader, signer: self.ledger.engine().signer() })
    }

    /// Signs a checkpoint of the log's head, which holds every answered event.
    pub async fn checkpoint(&self, permit: &AuditPermit) -> Result<String, Fault> {
        let SignedView { signer, .. } = self.signed_view(permit).await?;
        Ok(self.ledger.engine().durable_head().checkpoint(&signer))
    }

    /// The checkpoints that witnesses have last cosigned, the newest first. Any later view continues them. It
    /// fails if there is none.
    pub async fn cosigned_checkpoints(&self, _: &SignedExportPermit) -> Result<Vec<String>, Fault> {
        self.witnesses.cosigned_checkpoints().await
    }

    /// Logs a repair that `talon log repair` has left word of, and finishes any erasure that was interrupted.
    pub(crate) async fn settle_interrupted(&self) -> Result<(), Fault> {
        let dir = self.dir.clone();
        if let Some(repair) = blocking(move || dir.unlogged_repair()).await? {
            let command = Command::Custody(CustodyCommand::RecordRepair(repair));
            self.ledger.submit_by(Administrator::AdminKey, command).await?;
            let dir = self.dir.local();
            blocking(move || dir.files().remove(&dir.repair_note())).await?;
        }
        self.finish_open_erasures().await
    }

    /// Gives what verifies the log on disk, at least as far as it has been answered by now.
    pub fn verifier(&self, _: &AdminPermit) -> Verifier {
        self.new_verifier()
    }

    pub(crate) fn new_verifier(&self) -> Verifier {
        let key = locked(&self.operator_key).clone();
        let durable = self.ledger.engine().durable_seq();
        Verifier::of_serving(self.dir.clone(), key, durable, self.disk.reserve_for_copies())
    }

    /// Gives the sealed content of every operation and run, for an export that includes it.
    pub fn contents(&self, _: &AdminPermit) -> Contents {
        self.contents.clone()
    }

    pub(crate) fn all_contents(&self) -> &Contents {
        &self.contents
    }
}
