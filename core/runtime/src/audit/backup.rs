//! Writes the log as an archive. A backup is an archive with the keyring and the sealed files.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

use talon_domain::ids::Digest;
use talon_engine::{Reader, State};
use talon_log::{ArchiveWriter, LogError};

use super::service::Audit;
use crate::error::Fault;
use crate::permits::rules::AdminPermit;
use crate::secrets::sealed_ids_in;
use crate::storage::data_dir::{DataDir, SealedKind};
use crate::storage::sealed::SealedStore;
use crate::support::blocking;
use crate::views::SignedView;

/// What an archive holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArchiveKind {
    /// The records and a checkpoint, which an auditor can verify and replay.
    LogOnly,
    /// Those, and all else that a restore needs but the operator's two keys.
    Backup,
}

/// An archive whose records are fixed, and which has yet to be written.
pub struct PendingArchive {
    view: SignedView,
    dir: DataDir,
    chain_keys: Vec<u8>,
    backup: Option<BackupFiles>,
}

struct BackupFiles {
    /// These are the keyring, the secrets and the settings, as they were at the view's moment.
    replaceable: BTreeMap<PathBuf, Vec<u8>>,
    /// These are the operations' content and the people's names. They can be large, so they are read as
    /// they are written.
    bulk: [SealedStore; 2],
}

impl Audit {
    /// Fixes what an archive holds. Work goes on meanwhile, and none of it is in the archive.
    pub async fn archive(
        &self,
        _: &AdminPermit,
        kind: ArchiveKind,
    ) -> Result<PendingArchive, Fault> {
        self.begin_archive(kind).await
    }

    pub(crate) async fn begin_archive(&self, kind: ArchiveKind) -> Result<PendingArchive, Fault> {
        // Nothing may replace a key, the settings or a secret between the view and their files.
        let _keys = self.rotating.lock().await;
        let _settings = self.policy.hold().await;
        let _secrets = self.secrets.hold().await;
        let view = self.view_to_sign().await?;
        let backup = match kind {
            ArchiveKind::LogOnly => None,
            ArchiveKind::Backup => Some(self.backup_files(view.reader.clone()).await?),
        };
        let dir = self.dir.clone();
        let chain_keys = blocking(move || dir.read_chain_keys()).await?;
        Ok(PendingArchive { view, dir: self.dir.clone(), chain_keys, backup })
    }

    async fn backup_files(&self, reader: Reader) -> Result<BackupFiles, Fault> {
        let files = ReplaceableFiles {
            dir: self.dir.clone(),
            secrets: self.secrets.store().clone(),
            settings: self.policy.sealed_settings().clone(),
            settings_in_force: self.ledger.engine().generation().map(|logged| logged.settings()),
        };
        let replaceable = blocking(move || files.read(&reader)).await?;
        let people = SealedStore::new(&self.dir, SealedKind::People, &self.keyring);
        Ok(BackupFiles { replaceable, bulk: [self.contents.whole_store().clone(), people] })
    }
}

struct ReplaceableFiles {
    dir: DataDir,
    secrets: SealedStore,
    settings: SealedStore,
    settings_in_force: Option<Digest>,
}

impl ReplaceableFiles {
    fn read(&self, reader: &Reader) -> Result<BTreeMap<PathBuf, Vec<u8>>, Fault> {
        let mut paths = Vec::new();
        for file in self.secrets.files().chain(self.settings.files()) {
            paths.push(file?.path);
        }
        paths.push(self.dir.keyring());
        let mut files = BTreeMap::new();
        for path in paths {
            if let Some(bytes) = self.dir.files().read(&path)? {
                files.insert(path, bytes);
            }
        }
        // No lock of this node's holds another back.
        let others_may_write = self.dir.files().grace().is_some();
        if others_may_write && self.named_in(reader)?.iter().any(|path| !files.contains_key(path)) {
            let message = "a secret or the policy changed during the backup; make it again";
            return Err(Fault::invalid_request(message));
        }
        Ok(files)
    }

    fn named_in(&self, reader: &Reader) -> Result<Vec<PathBuf>, Fault> {
        let secrets = sealed_ids_in(reader.fold::<State>())?;
        let mut paths: Vec<_> = secrets.into_iter().map(|id| self.secrets.path(id)).collect();
        paths.extend(self.settings_in_force.map(|id| self.settings.path(id)));
        Ok(paths)
    }
}

impl PendingArchive {
    /// Writes the archive, and waits for the disk. After an error it lacks its end, and no reader takes it
    /// for whole.
    pub fn write_to(self, output: impl Write) -> Result<(), Fault> {
        let SignedView { reader, signer } = &self.view;
        let checkpoint = reader.log().head()?.checkpoint(signer);
        // An archive of the log alone is for other people's programs too, so it keeps the plain format.
        let start = if self.backup.is_some() {
            ArchiveWriter::start_compressed
        } else {
            ArchiveWriter::start
        };
        let mut archive = start(output, &checkpoint, &self.chain_keys)?;
        for record in reader.records() {
            archive.record(&record?)?;
        }
        if let Some(backup) = &self.backup {
            backup.write_to(&mut archive, &self.dir)?;
        }
        Ok(archive.end()?)
    }
}

impl BackupFiles {
    fn write_to(
        &self,
        archive: &mut ArchiveWriter<impl Write>,
        dir: &DataDir,
    ) -> Result<(), Fault> {
        for (path, bytes) in &self.replaceable {
            archive.file(&dir.name_of(path), bytes)?;
        }
        for file in self.bulk.iter().flat_map(SealedStore::files) {
            let path = file?.path;
            if let Some(bytes) = dir.files().read(&path)? {
                archive.file(&dir.name_of(&path), &bytes)?;
            }
        }
        // After a rotation, some of those files are under a key that the backup's keyring lacks.
        if dir.files().read(&dir.keyring())?.as_ref() != self.replaceable.get(&dir.keyring()) {
            let message = "the keys were rotated during the backup; make it again";
            return Err(LogError::NoArchive(message).into());
        }
        Ok(())
    }
}
