//! Content that must be kept but stays out of the chain: one encrypted file each, so that removing
//! the file erases it.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use arc_swap::ArcSwap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use talon_domain::{Digest, to_cbor};
use talon_log::{LogError, create_private_dir, write_durably};

use crate::data_dir::read_if_present;
use crate::{Fault, random};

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

/// The newest first. It seals, and any may open.
pub(crate) type SealKeys = Arc<ArcSwap<Vec<Cipher>>>;

/// One kind of sealed content, in a directory of its own.
#[derive(Clone)]
pub(crate) struct Shelf {
    pub(crate) dir: PathBuf,
    pub(crate) keys: SealKeys,
}

impl Shelf {
    fn path(&self, id: Digest) -> PathBuf {
        self.dir.join(id.to_string())
    }

    /// Durable when it returns, and so before the event that names it.
    pub(crate) fn put(&self, id: Digest, content: &[u8]) -> Result<(), LogError> {
        create_private_dir(&self.dir)?;
        write_durably(&self.path(id), &self.keys.load()[0].seal(&id.0, content))
    }

    pub(crate) fn find(&self, id: Digest) -> Result<Option<Vec<u8>>, Fault> {
        let path = self.path(id);
        read_if_present(&path)?
            .map(|sealed| {
                self.keys
                    .load()
                    .iter()
                    .find_map(|it| it.open(&id.0, &sealed))
                    .ok_or(Fault::Sealed(path))
            })
            .transpose()
    }

    pub(crate) fn get(&self, id: Digest) -> Result<Vec<u8>, Fault> {
        Ok(self
            .find(id)?
            .ok_or_else(|| LogError::io(&self.path(id))(ErrorKind::NotFound.into()))?)
    }

    pub(crate) fn within(&self, name: &str) -> Self {
        Self { dir: self.dir.join(name), keys: self.keys.clone() }
    }

    /// Here and in the shelves within. One that is erased meanwhile is left out.
    pub(crate) fn files(&self) -> impl Iterator<Item = Result<(PathBuf, Digest), LogError>> + '_ {
        let found = walkdir::WalkDir::new(&self.dir).into_iter();
        found.filter_map(|found| match found.map_err(std::io::Error::from) {
            Ok(it) => it.file_name().to_str()?.parse().ok().map(|id| Ok((it.into_path(), id))),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => Some(Err(LogError::io(&self.dir)(error))),
        })
    }

    /// Puts every file under the newest key. It makes no directory, so it brings nothing erased back.
    pub(crate) fn reseal(&self) -> Result<(), Fault> {
        for file in self.files() {
            let (path, id) = file?;
            let shelf = Self {
                dir: path.parent().map(Path::to_owned).unwrap_or_default(),
                keys: self.keys.clone(),
            };
            let Some(content) = shelf.find(id)? else { continue };
            match write_durably(&path, &self.keys.load()[0].seal(&id.0, &content)) {
                Err(_) if !shelf.dir.exists() => {}
                written => written?,
            }
        }
        Ok(())
    }

    pub(crate) fn erase(&self) -> Result<(), LogError> {
        let parent = self.dir.parent().unwrap_or(&self.dir);
        match fs::remove_dir_all(&self.dir).and_then(|()| fs::File::open(parent)?.sync_all()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            erased => erased.map_err(LogError::io(&self.dir)),
        }
    }

    /// Erases all else, which includes what a crash left between a write and its event.
    pub(crate) fn keep_only(&self, wanted: impl Fn(Digest) -> bool) -> Result<(), LogError> {
        let erase = || {
            for file in fs::read_dir(&self.dir)? {
                let file = file?;
                if !file.file_name().to_string_lossy().parse().is_ok_and(&wanted) {
                    fs::remove_file(file.path())?;
                }
            }
            fs::File::open(&self.dir)?.sync_all()
        };
        erase().map_err(LogError::io(&self.dir))
    }
}
