//! Content that must be kept but stays out of the chain: one encrypted file each, so that removing
//! the file erases it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use talon_domain::ids::Digest;
use talon_engine::SubmitError;
use talon_log::LogError;

use super::data_dir::{DataDir, SealedKind};
use super::files::store::FileListing;
use super::keyring::Keyring;
use crate::error::Fault;

const UPDATE_TRIES_MAX: usize = 32;

/// What is to become of a file.
pub(crate) enum Update {
    Keep,
    Write(Vec<u8>),
    Erase,
}

/// The bytes of a file that has just been made.
pub(crate) struct CreatedFile(Vec<u8>);

pub(crate) struct SealedFile {
    pub(crate) id: Digest,
    pub(crate) path: PathBuf,
}

/// One folder of sealed files, each named by an id.
#[derive(Clone)]
pub(crate) struct SealedStore {
    dir: DataDir,
    folder: PathBuf,
    keyring: Arc<Keyring>,
}

impl SealedStore {
    /// The id in a store that holds only one file.
    pub(crate) const ONLY: Digest = Digest([0; 16]);

    pub(crate) fn new(dir: &DataDir, kind: SealedKind, keyring: &Arc<Keyring>) -> Self {
        Self { dir: dir.clone(), folder: dir.sealed_folder(kind), keyring: keyring.clone() }
    }

    /// The store in a folder below this one.
    pub(crate) fn within(&self, name: &str) -> Self {
        Self { folder: self.folder.join(name), ..self.clone() }
    }

    pub(crate) fn path(&self, id: Digest) -> PathBuf {
        self.folder.join(id.to_string())
    }

    /// The fault for a file of this store that opens, and holds something else than it should.
    pub(crate) fn wrong_content(&self) -> Fault {
        Fault::Sealed(self.folder.clone())
    }

    /// The file is durable when this returns, and so before the event that names it.
    pub(crate) fn put(&self, id: Digest, content: &[u8]) -> Result<(), LogError> {
        self.dir.files().write(&self.path(id), self.keyring.seal(id, content))
    }

    /// As `put`. If there was no such file, it gives what [`take_back`](Self::take_back) needs.
    ///
    /// A file that is there is written again with a new nonce. That keeps another node, which may just
    /// have made it, from taking it back.
    pub(crate) fn put_revocably(
        &self,
        id: Digest,
        content: &[u8],
    ) -> Result<Option<CreatedFile>, LogError> {
        let sealed = self.keyring.seal(id, content);
        let is_new = self.dir.files().create_or_replace(&self.path(id), sealed.clone())?;
        Ok(is_new.then_some(CreatedFile(sealed)))
    }

    /// Removes a file that no event has come to name, unless another node has written it since.
    pub(crate) fn take_back(&self, id: Digest, created: CreatedFile) -> Result<(), LogError> {
        self.dir.files().take_back(&self.path(id), created.0)
    }

    /// Seals the content unless another node has been first, and gives what is there then.
    pub(crate) fn put_first(&self, id: Digest, content: &[u8]) -> Result<Vec<u8>, Fault> {
        self.dir.files().swap(&self.path(id), None, self.keyring.seal(id, content))?;
        self.get(id)
    }

    /// Reads a file and writes what `change` makes of it, again if another node has written it meanwhile.
    /// Within this process, the caller must make one change to a file at a time.
    pub(crate) fn update(
        &self,
        id: Digest,
        change: impl Fn(Option<Vec<u8>>) -> Result<Update, Fault>,
    ) -> Result<(), Fault> {
        let files = self.dir.files();
        let path = self.path(id);
        for _ in 0..UPDATE_TRIES_MAX {
            let old = files.read(&path)?;
            let content = old.as_ref().map(|sealed| self.unseal(id, &path, sealed)).transpose()?;
            let content = match change(content)? {
                Update::Keep => return Ok(()),
                Update::Erase => return Ok(self.erase(id)?),
                Update::Write(content) => content,
            };
            let has_no_other_writer = files.grace().is_none();
            if has_no_other_writer {
                return Ok(self.put(id, &content)?);
            }
            if files.swap(&path, old, self.keyring.seal(id, &content))? {
                return Ok(());
            }
        }
        Err(SubmitError::Overloaded.into())
    }

    /// Gives `None` if there is no such file.
    pub(crate) fn find(&self, id: Digest) -> Result<Option<Vec<u8>>, Fault> {
        let path = self.path(id);
        match self.dir.files().read(&path)? {
            Some(sealed) => self.unseal(id, &path, &sealed).map(Some),
            None => Ok(None),
        }
    }

    /// Reads a file that holds one value in CBOR.
    pub(crate) fn find_value<T: DeserializeOwned>(&self, id: Digest) -> Result<Option<T>, Fault> {
        self.decode(self.find(id)?)
    }

    /// Decodes the content of such a file, if there is one.
    pub(crate) fn decode<T: DeserializeOwned>(
        &self,
        content: Option<Vec<u8>>,
    ) -> Result<Option<T>, Fault> {
        let Some(content) = content else { return Ok(None) };
        ciborium::from_reader(&content[..]).map_err(|_| self.wrong_content())
    }

    pub(crate) fn get(&self, id: Digest) -> Result<Vec<u8>, Fault> {
        match self.find(id)? {
            Some(content) => Ok(content),
            None => Err(LogError::io(&self.path(id))(ErrorKind::NotFound.into()).into()),
        }
    }

    fn unseal(&self, id: Digest, path: &Path, sealed: &[u8]) -> Result<Vec<u8>, Fault> {
        self.keyring.unseal(id, sealed)?.ok_or_else(|| Fault::Sealed(path.into()))
    }

    /// Lists all that is here and in the folders below, including a temporary file that a crash has left.
    /// The files of one folder come together.
    pub(crate) fn everything(&self) -> FileListing {
        self.dir.files().list(&self.folder)
    }

    /// Lists the sealed files among those. One that is erased meanwhile is left out.
    pub(crate) fn files(&self) -> impl Iterator<Item = Result<SealedFile, LogError>> + use<> {
        self.everything().filter_map(|listed| match listed {
            Ok(file) => {
                let id = id_of(&file.path)?;
                Some(Ok(SealedFile { id, path: file.path }))
            }
            Err(error) => Some(Err(error)),
        })
    }

    /// Whether the content of any file directly in this folder passes a test.
    pub(crate) fn any_content(&self, test: impl Fn(&[u8]) -> bool) -> Result<bool, Fault> {
        for file in self.files() {
            if self.find(file?.id)?.is_some_and(|content| test(&content)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Puts every file under the newest key.
    pub(crate) fn reseal(&self) -> Result<(), Fault> {
        let files = self.dir.files();
        for file in self.files() {
            let SealedFile { id, path, .. } = file?;
            let Some(old) = files.read(&path)? else { continue };
            let content = self.unseal(id, &path, &old)?;
            // A file that has been replaced or erased since it was read stays so.
            files.swap(&path, Some(old), self.keyring.seal(id, &content))?;
        }
        Ok(())
    }

    pub(crate) fn erase(&self, id: Digest) -> Result<(), LogError> {
        self.dir.files().remove(&self.path(id))
    }

    pub(crate) fn erase_all(&self) -> Result<(), LogError> {
        self.dir.files().remove(&self.folder)
    }

    /// Erases the files that no event names, such as what a crash left between a write and its event.
    /// On a shared log it spares the newest, whose events other nodes may be about to log.
    pub(crate) fn keep_only(&self, is_named: impl Fn(Digest) -> bool) -> Result<(), LogError> {
        for file in self.everything() {
            let path = file?.path;
            if !id_of(&path).is_some_and(&is_named) {
                self.dir.files().remove_unnamed(&path)?;
            }
        }
        Ok(())
    }
}

fn id_of(path: &Path) -> Option<Digest> {
    path.file_name()?.to_str()?.parse().ok()
}
