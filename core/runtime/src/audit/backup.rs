//! Writes the log as an archive. A backup is an archive with the keyring and the sealed files.

use std::io::Write;
use std::path::Path;

use talon_log::{ArchiveWriter, LogError};

use crate::data_dir::read_if_present;
use crate::{Fault, Talon};

impl Talon {
    /// Fixes what the archive holds. What it returns writes that, and waits for the disk.
    pub async fn archive<W: Write>(
        &self,
        is_backup: bool,
    ) -> Result<impl FnOnce(W) -> Result<(), Fault> + Send + use<W>, Fault> {
        // Nothing may replace a key, a secret or the settings between the view and their files.
        let (_keys, _files, vault) =
            (self.held_keys.lock().await, self.files.lock().await, self.vault.lock().await);
        let ((reader, signer), chain_keys) =
            (self.signed_view().await?, self.dir.read_chain_keys()?);
        let mut replaceable = Vec::new();
        if is_backup {
            let sealed =
                vault.files().chain(self.sealed_settings.files()).map(|it| it.map(|it| it.0));
            for path in sealed.chain([Ok(self.dir.keyring())]) {
                let path = path?;
                replaceable.extend(read_if_present(&path)?.map(|bytes| (path, bytes)));
            }
        }
        let (dir, operations) = (self.dir.clone(), is_backup.then(|| self.contents.shelf.clone()));
        let (keyring, seal_keys) = (self.keyring.clone(), self.keyring.stored().seal.len());
        Ok(move |output: W| {
            let note = reader.log().head()?.checkpoint(&signer);
            let mut archive = ArchiveWriter::start(output, &note, &chain_keys)?;
            reader.records().try_for_each(|record| archive.record(&record?))?;
            let mut add = |path: &Path, bytes: &[u8]| {
                archive
                    .file(&path.strip_prefix(dir.path()).unwrap_or(path).to_string_lossy(), bytes)
            };
            replaceable.iter().try_for_each(|(path, bytes)| add(path, bytes))?;
            for file in operations.iter().flat_map(|it| it.files()) {
                let (path, _) = file?;
                read_if_present(&path)?.iter().try_for_each(|bytes| add(&path, bytes))?;
            }
            if is_backup && keyring.stored().seal.len() != seal_keys {
                return Err(LogError::NoArchive(
                    "the keys were rotated during the backup; make it again",
                )
                .into());
            }
            Ok(archive.end()?)
        })
    }
}
