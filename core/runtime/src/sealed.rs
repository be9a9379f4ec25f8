//! Content that must be kept but stays out of the chain: one encrypted file each, so that removing
//! the file erases it.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use talon_domain::Digest;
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
}

/// One kind of sealed content, in a directory of its own.
#[derive(Clone)]
pub(crate) struct Shelf {
    pub(crate) dir: PathBuf,
    pub(crate) cipher: Cipher,
}

impl Shelf {
    fn path(&self, id: Digest) -> PathBuf {
        self.dir.join(id.to_string())
    }

    /// Durable when it returns, and so before the event that names it.
    pub(crate) fn put(&self, id: Digest, content: &[u8]) -> Result<(), LogError> {
        create_private_dir(&self.dir)?;
        write_durably(&self.path(id), &self.cipher.seal(&id.0, content))
    }

    pub(crate) fn find(&self, id: Digest) -> Result<Option<Vec<u8>>, Fault> {
        let path = self.path(id);
        read_if_present(&path)?
            .map(|sealed| self.cipher.open(&id.0, &sealed).ok_or(Fault::Sealed(path)))
            .transpose()
    }

    pub(crate) fn get(&self, id: Digest) -> Result<Vec<u8>, Fault> {
        Ok(self
            .find(id)?
            .ok_or_else(|| LogError::io(&self.path(id))(ErrorKind::NotFound.into()))?)
    }

    pub(crate) fn within(&self, name: &str) -> Self {
        Self { dir: self.dir.join(name), cipher: self.cipher.clone() }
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
