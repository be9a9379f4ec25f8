//! The keys that Talon makes for itself, in one file wrapped by the secrets key.

use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Digest, TenantId, to_cbor};
use talon_log::write_durably;

use crate::data_dir::read_if_present;
use crate::keys::IfAbsent;
use crate::sealed::Cipher;
use crate::{DataDir, Fault, random};

const LABEL: &[u8] = b"keyring";

/// Each key has versions, the newest last.
#[derive(Serialize, Deserialize)]
struct Stored {
    checkpoint: Vec<[u8; 32]>,
    digest: Vec<[u8; 32]>,
    seal: Vec<[u8; 32]>,
    assertion: Vec<[u8; 32]>,
    pseudonym: Vec<[u8; 32]>,
}

pub(crate) struct Keyring {
    pub(crate) checkpoint: [u8; 32],
    pub(crate) seal: Cipher,
    pub(crate) assertion: [u8; 32],
    pseudonym: [u8; 32],
    digest: [u8; 32],
}

impl Keyring {
    pub(crate) fn open(
        dir: &DataDir,
        secrets_key: &Cipher,
        if_absent: IfAbsent,
    ) -> Result<Self, Fault> {
        let path = dir.keyring();
        let stored = match (read_if_present(&path)?, if_absent) {
            (Some(wrapped), _) => {
                let bytes = secrets_key.open(LABEL, &wrapped);
                bytes.and_then(|bytes| ciborium::from_reader(&bytes[..]).ok())
            }
            (None, IfAbsent::Fail) => {
                let path = path.display();
                return Err(Fault::Key(format!("{path} is missing; restore it from a backup")));
            }
            (None, IfAbsent::Create | IfAbsent::Invent) => {
                let [checkpoint, digest, seal, assertion, pseudonym] =
                    [(); 5].map(|()| vec![random()]);
                let stored = Stored { checkpoint, digest, seal, assertion, pseudonym };
                if if_absent == IfAbsent::Create {
                    write_durably(&path, &secrets_key.seal(LABEL, &to_cbor(&stored)))?;
                }
                Some(stored)
            }
        };
        let newest = |Stored { checkpoint, digest, seal, assertion, pseudonym }| {
            let seal = Cipher::new(seal.last()?);
            Some(Self {
                checkpoint: *checkpoint.last()?,
                digest: *digest.last()?,
                seal,
                assertion: *assertion.last()?,
                pseudonym: *pseudonym.last()?,
            })
        };
        stored.and_then(newest).ok_or(Fault::Sealed(path))
    }

    /// One for each agent, so that a provider cannot link one person across them.
    pub(crate) fn pseudonym_key(&self, tenant: &TenantId, agent: &AgentName) -> [u8; 32] {
        blake3::keyed_hash(&self.pseudonym, &to_cbor(&(tenant, agent))).into()
    }

    /// The purpose keeps a digest of one kind from being compared with one of another.
    pub(crate) fn digest(&self, purpose: Purpose, bytes: &[u8]) -> Digest {
        let mut key = self.digest;
        key[0] ^= purpose as u8;
        Digest::truncated(blake3::keyed_hash(&key, bytes))
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Body = 1,
    Secret = 2,
    Settings = 3,
    PolicySalt = 4,
    Rejection = 5,
    OperationSalt = 6,
}
