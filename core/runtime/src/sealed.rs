//! Content that must be kept but stays out of the chain: one encrypted file each, so that removing
//! the file erases it.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use talon_domain::{Digest, to_cbor};
use talon_log::LogError;

use crate::keyring::Keyring;
use crate::{DataDir, Fault, random};

const FORMAT_VERSION: u8 = 1;
const NONCE_BYTES: usize = 12;

/// AES-256-GCM. The label binds a box to its place, so that two cannot be swapped.
#[derive(Clone)]
pub(crate) struct Cipher(Aes256Gcm);

impl Cipher {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(Aes256Gcm::new(key.into()))
    }

    pub(crate) fn seal(&self, label: &[u8], content: &[u8]) -> Vec<u8> {
        let nonce = random::<NONCE_BYTES>();
        let sealed = self.0.encrypt(&nonce.into(), Payload { msg: content, aad: label });
        [&[FORMAT_VERSION][..], &nonce, &sealed.expect("the content is far below 64 GiB")].concat()
    }

    pub(crate) fn open(&self, label: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) =
            sealed.strip_prefix(&[FORMAT_VERSION])?.split_first_chunk::<NONCE_BYTES>()?;
        self.0.decrypt(nonce.into(), Payload { msg, aad: label }).ok()
    }

    /// Keys, in a box for each cipher. There are two only while an operator's key is replaced.
    pub(crate) fn wrap(ciphers: &[&Self], label: &[u8], keys: &impl Serialize) -> Vec<u8> {
        to_cbor(
            &ciphers
                .iter()
                .map(|it| ByteBuf::from(it.seal(label, &to_cbor(keys))))
                .collect::<Vec<_>>(),
        )
    }

    pub(crate) fn unwrap<T: DeserializeOwned>(&self, label: &[u8], wrapped: &[u8]) -> Option<T> {
        let boxes: Vec<ByteBuf> = ciborium::from_reader(wrapped).ok()?;
        ciborium::from_reader(&boxes.iter().find_map(|it| self.open(label, it))?[..]).ok()
    }
}

/// Another node may be about to log the event that names what it has just sealed.
pub(crate) const UNNAMED_YET: Duration = Duration::from_secs(600);

/// The bytes of a file that has just been made.
pub(crate) struct Created(Vec<u8>);

/// One kind of sealed content, in a directory of its own.
#[derive(Clone)]
pub(crate) struct Shelf {
    pub(crate) home: DataDir,
    pub(crate) dir: PathBuf,
    pub(crate) keyring: Arc<Keyring>,
}

impl Shelf {
    /// The id on a shelf that holds one thing.
    pub(crate) const ONLY: Digest = Digest([0; 16]);

    pub(crate) fn path(&self, id: Digest) -> PathBuf {
        self.dir.join(id.to_string())
    }

    /// Durable when it returns, and so before the event that names it.
    pub(crate) fn put(&self, id: Digest, content: &[u8]) -> Result<(), LogError> {
        self.home.write(&self.path(id), self.keyring.seal(id, content))
    }

    /// As `put`. If there was no such file, gives what [`take_back`](Self::take_back) needs.
    ///
    /// A file that is there is written again with a new nonce. That keeps another node, which may just
    /// have made it, from taking it back.
    pub(crate) fn put_revocably(
        &self,
        id: Digest,
        content: &[u8],
    ) -> Result<Option<Created>, LogError> {
        let (path, sealed) = (self.path(id), self.keyring.seal(id, content));
        let is_new = match &self.home.database {
            Some(_) => self.home.swap(&path, None, sealed.clone())?,
            None => !path.exists(),
        };
        if !is_new || self.home.database.is_none() {
            self.home.write(&path, sealed.clone())?;
        }
        Ok(is_new.then_some(Created(sealed)))
    }

    /// Removes a file that no event has come to name, unless another node has written it since.
    pub(crate) fn take_back(&self, id: Digest, Created(sealed): Created) -> Result<(), LogError> {
        let path = self.path(id);
        if let Some(database) = &self.home.database {
            return database.remove_unchanged_file(self.home.name_of(&path), sealed);
        }
        self.home.remove(&path, Duration::ZERO)?;
        // This fails, as it should, if the directory holds anything else.
        std::fs::remove_dir(&self.dir).ok();
        Ok(())
    }

    /// Unless another node has put something there. Gives what is there then.
    pub(crate) fn put_first(&self, id: Digest, content: &[u8]) -> Result<Vec<u8>, Fault> {
        self.home.swap(&self.path(id), None, self.keyring.seal(id, content))?;
        self.get(id)
    }

    pub(crate) fn find(&self, id: Digest) -> Result<Option<Vec<u8>>, Fault> {
        let path = self.path(id);
        self.home
            .read(&path)?
            .map(|sealed| self.keyring.unseal(id, &sealed)?.ok_or(Fault::Sealed(path)))
            .transpose()
    }

    pub(crate) fn get(&self, id: Digest) -> Result<Vec<u8>, Fault> {
        Ok(self
            .find(id)?
            .ok_or_else(|| LogError::io(&self.path(id))(ErrorKind::NotFound.into()))?)
    }

    pub(crate) fn within(&self, name: &str) -> Self {
        Self { dir: self.dir.join(name), ..self.clone() }
    }

    /// Here and in the shelves within. One that is erased meanwhile is left out.
    pub(crate) fn files(
        &self,
    ) -> impl Iterator<Item = Result<(PathBuf, Digest), LogError>> + use<> {
        self.home
            .files(&self.dir)
            .filter_map(|it| it.map(|(path, _)| Some((path.clone(), id_of(&path)?))).transpose())
    }

    /// Puts every file under the newest key.
    pub(crate) fn reseal(&self) -> Result<(), Fault> {
        for file in self.files() {
            let (path, id) = file?;
            let Some(old) = self.home.read(&path)? else { continue };
            let content =
                self.keyring.unseal(id, &old)?.ok_or_else(|| Fault::Sealed(path.clone()))?;
            self.home.swap(&path, Some(old), self.keyring.seal(id, &content))?;
        }
        Ok(())
    }

    pub(crate) fn erase(&self) -> Result<(), LogError> {
        self.home.remove(&self.dir, Duration::ZERO)
    }

    /// Erases all else, which includes what a crash left between a write and its event.
    pub(crate) fn keep_only(&self, wanted: impl Fn(Digest) -> bool) -> Result<(), LogError> {
        for file in self.home.files(&self.dir) {
            let (path, _) = file?;
            if !id_of(&path).is_some_and(&wanted) {
                self.home.remove(&path, UNNAMED_YET)?;
            }
        }
        Ok(())
    }
}

fn id_of(path: &Path) -> Option<Digest> {
    path.file_name()?.to_str()?.parse().ok()
}
