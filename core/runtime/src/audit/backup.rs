//! Writes the log as an archive. A backup is an archive with the keyring and the sealed files.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use talon_domain::{Key, VaultEntry};
use talon_engine::State;
use talon_log::{ArchiveWriter, LogError};

use crate::blocking;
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
        let (reader, signer) = self.signed_view().await?;
        let (dir, shelves) = (self.dir.clone(), [vault.clone(), self.sealed_settings.clone()]);
        let settings = self.engine.generation().map(|it| shelves[1].path(it.settings()));
        let view = reader.clone();
        let (chain_keys, replaceable) = blocking(move || {
            let mut files = BTreeMap::new();
            let sealed = shelves.iter().flat_map(|it| it.files()).map(|it| it.map(|it| it.0));
            for path in sealed.chain([Ok(dir.keyring())]).take_while(|_| is_backup) {
                let path = path?;
                files.extend(dir.read(&path)?.map(|bytes| (path, bytes)));
            }
            // No lock of this node's holds another back.
            let mut named = Vec::from_iter(settings);
            for entry in view.fold::<State>().under(Key::<VaultEntry>::all()) {
                named.push(shelves[0].path(entry?.secret.sealed));
            }
            let lacks_a_file = named.iter().any(|path| !files.contains_key(path));
            if is_backup && dir.database.is_some() && lacks_a_file {
                return Err(Fault::refused(
                    "a secret or the policy changed during the backup; make it again",
                ));
            }
            Ok((dir.read_chain_keys()?, files))
        })
        .await?;
        let (dir, operations) = (self.dir.clone(), is_backup.then(|| self.contents.shelf.clone()));

        Ok(move |output: W| {
            let note = reader.log().head()?.checkpoint(&signer);
            let mut archive = ArchiveWriter::start(output, &note, &chain_keys)?;
            reader.records().try_for_each(|record| archive.record(&record?))?;
            let mut add = |path: &Path, bytes: &[u8]| archive.file(&dir.name_of(path), bytes);
            replaceable.iter().try_for_each(|(path, bytes)| add(path, bytes))?;
            for file in operations.iter().flat_map(|it| it.files()) {
                let (path, _) = file?;
                dir.read(&path)?.iter().try_for_each(|bytes| add(&path, bytes))?;
            }
            if is_backup && dir.read(&dir.keyring())?.as_ref() != replaceable.get(&dir.keyring()) {
                return Err(LogError::NoArchive(
                    "the keys were rotated during the backup; make it again",
                )
                .into());
            }
            Ok(archive.end()?)
        })
    }
}
