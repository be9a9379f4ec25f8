//! The encryption of everything that Talon keeps outside its log.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, KeyInit, Payload};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_bytes::ByteBuf;
use talon_domain::encoding::to_cbor;

use crate::support::random;

const FORMAT_VERSION: u8 = 1;
const NONCE_BYTES: usize = 12;

/// AES-256-GCM under one key. A label binds what is sealed to its place, so that two files cannot be
/// swapped.
#[derive(Clone)]
pub(crate) struct Cipher(Aes256Gcm);

impl Cipher {
    pub(crate) fn new(key: &[u8; 32]) -> Self {
        Self(Aes256Gcm::new(key.into()))
    }

    pub(crate) fn seal(&self, label: &[u8], content: &[u8]) -> Vec<u8> {
        let nonce = random::<NONCE_BYTES>();
        let encrypted = self.0.encrypt(&nonce.into(), Payload { msg: content, aad: label });
        let encrypted = encrypted.expect("the content is far below 64 GiB");
        [&[FORMAT_VERSION][..], &nonce, &encrypted].concat()
    }

    /// Gives `None` for bytes that were changed, or sealed under another key or label.
    pub(crate) fn open(&self, label: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let after_version = sealed.strip_prefix(&[FORMAT_VERSION])?;
        let (nonce, encrypted) = after_version.split_first_chunk::<NONCE_BYTES>()?;
        self.0.decrypt(nonce.into(), Payload { msg: encrypted, aad: label }).ok()
    }

    /// Seals keys once for each cipher, so that any of them opens the result. There are two only while
    /// an operator's key is replaced.
    pub(crate) fn wrap(ciphers: &[&Self], label: &[u8], keys: &impl Serialize) -> Vec<u8> {
        let encoded = to_cbor(keys);
        let copies: Vec<ByteBuf> =
            ciphers.iter().map(|cipher| cipher.seal(label, &encoded).into()).collect();
        to_cbor(&copies)
    }

    /// Opens what [`wrap`](Self::wrap) made, if this was one of its ciphers.
    pub(crate) fn unwrap<T: DeserializeOwned>(&self, label: &[u8], wrapped: &[u8]) -> Option<T> {
        let copies: Vec<ByteBuf> = ciborium::from_reader(wrapped).ok()?;
        let encoded = copies.iter().find_map(|copy| self.open(label, copy))?;
        ciborium::from_reader(&encoded[..]).ok()
    }
}
