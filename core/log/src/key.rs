//! The keys of the HMAC chain.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac as _};
use sha2::Sha256;
use talon_domain::ids::{KeyId, Mac};

/// One version of the chain's key.
#[derive(Clone)]
pub(crate) struct ChainKey {
    hmac: Hmac<Sha256>,
    pub(crate) id: KeyId,
}

impl ChainKey {
    fn new(key: &[u8]) -> Self {
        let hmac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
        let fingerprint = hmac.clone().chain_update(b"talon key id").finalize().into_bytes();
        Self { id: KeyId(std::array::from_fn(|at| fingerprint[at])), hmac }
    }

    fn hmac_over(&self, previous: &Mac, bytes: &[u8]) -> Hmac<Sha256> {
        self.hmac.clone().chain_update(previous.0).chain_update(bytes)
    }

    pub(crate) fn verifies(&self, previous: &Mac, bytes: &[u8], mac: &Mac) -> bool {
        self.hmac_over(previous, bytes).verify_slice(&mac.0).is_ok()
    }
}

/// Every key that has signed a chain. The newest signs new records, and the others verify their own.
#[derive(Clone)]
pub struct SigningKey(Arc<[ChainKey]>);

impl SigningKey {
    /// Makes the first key of a chain from secret bytes of any length.
    pub fn new(key: &[u8]) -> Self {
        Self([ChainKey::new(key)].into())
    }

    /// Gives these keys and one more, which becomes the one that signs.
    pub fn followed_by(&self, key: &[u8]) -> Self {
        Self(self.0.iter().cloned().chain([ChainKey::new(key)]).collect())
    }

    /// How many keys there are. It is at least 1, and each rotation adds one.
    pub fn versions(&self) -> usize {
        self.0.len()
    }

    /// The id of the newest key. It is written in each record, and reveals nothing of the key.
    pub fn id(&self) -> KeyId {
        self.newest().id
    }

    pub(crate) fn oldest_first(&self) -> &[ChainKey] {
        &self.0
    }

    fn newest(&self) -> &ChainKey {
        &self.0[self.0.len() - 1]
    }

    pub(crate) fn sign(&self, previous: &Mac, bytes: &[u8]) -> Mac {
        Mac(self.newest().hmac_over(previous, bytes).finalize().into_bytes().into())
    }
}
